/** Lets the user point at something on the page, while the page itself hears none of the clicks. */

import type { Bar, Offers } from "./bar.js";
import { ours, parentOf } from "./elements.js";
import { restyle } from "./restyle.js";

/** What a click has found: a sentence, the elements to outline, and what can be done with them. */
export interface Finding {
  words: string;
  elements?: readonly Element[];
  offers?: Offers;
}

/** Outlining is not sliced, so it is kept short. */
const MAX_OUTLINED = 200;
const PRESSES = ["pointerdown", "pointerup", "mousedown", "mouseup", "click"] as const;

export class Pointing {
  readonly #listening = new AbortController();
  #undo: (() => void)[] = [];

  /** `done` is called when the user has taken an offer or given up. */
  constructor(
    private readonly bar: Bar,
    private readonly done: () => void,
    prompt: string,
    find: (pointed: Element) => Finding,
  ) {
    const options = { capture: true, signal: this.#listening.signal };
    const onPress = (event: MouseEvent) => {
      const [target] = event.composedPath();
      if (!event.isTrusted || target === bar.host || !(target instanceof Element)) return;
      event.preventDefault();
      event.stopImmediatePropagation();
      const pointed = ours.has(target) ? parentOf(target) : target;
      if (event.type === "click" && pointed) this.#show(find(pointed), event.clientY);
    };
    for (const type of PRESSES) addEventListener(type, onPress, options);
    const onKey = ({ key }: KeyboardEvent) => {
      if (key === "Escape") this.#finish();
    };
    addEventListener("keydown", onKey, options);
    this.#show({ words: prompt });
  }

  stop(): void {
    if (this.#listening.signal.aborted) return;
    this.#listening.abort();
    this.#outline([]);
    this.bar.hide();
  }

  #show({ words, elements = [], offers = [] }: Finding, near?: number): void {
    this.#outline(elements);
    const all: Offers = [...offers, ["Cancel", () => undefined]];
    const finishing = all.map(([label, action]): Offers[number] => [
      label,
      () => {
        this.#finish();
        action();
      },
    ]);
    this.bar.show(words, finishing, near);
  }

  #finish(): void {
    this.stop();
    this.done();
  }

  #outline(elements: readonly Element[]): void {
    for (const undo of this.#undo) undo();
    this.#undo = elements.slice(0, MAX_OUTLINED).map((element) => restyle(element, "outlined"));
  }
}
