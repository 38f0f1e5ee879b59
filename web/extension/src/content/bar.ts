/** A strip over the page, with a sentence and perhaps some buttons. */

import { make, onPress, sealedHost } from "./shadow.js";

/** How long a sentence without buttons stays. */
const NOTICE_MS = 5000;
/** The room that the bar needs below a click, in pixels. */
const ROOM = 130;

export type Offers = [label: string, action: () => void][];

export class Bar {
  readonly #strip = make("span", "bar");
  readonly host = sealedHost(this.#strip);
  #timer: ReturnType<typeof setTimeout> | undefined;

  /** `announce` tells screen readers. */
  constructor(private readonly announce: (words: string) => void) {}

  /** `near` is the height of a click in the viewport. In a tall frame the top is often out of sight. */
  show(words: string, offers: Offers = [], near?: number): void {
    const sentence = make("span", "sentence");
    sentence.dataset.text = words;
    const buttons = offers.map(([label, action]) => {
      const button = make("button", "offer");
      button.dataset.text = button.ariaLabel = label;
      onPress(button, action);
      return button;
    });
    this.#strip.replaceChildren(sentence, ...buttons);
    const top = near === undefined ? 8 : near + (near + ROOM > innerHeight ? -ROOM : 30);
    this.#strip.style.top = `${Math.max(8, top)}px`;
    document.documentElement.append(this.host);
    if (near !== undefined) buttons[0]?.focus({ preventScroll: true });
    this.announce(words);
    clearTimeout(this.#timer);
    if (!offers.length) this.#timer = setTimeout(this.hide.bind(this), NOTICE_MS);
  }

  hide(): void {
    clearTimeout(this.#timer);
    this.host.remove();
  }
}
