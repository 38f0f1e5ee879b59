/** Tells the toolbar and screen readers how many posts are marked. */

import { tell } from "./notes.js";
import { make, sealedHost } from "./shadow.js";

const COUNT_MS = 200;
/** A busy chat must not drown out the page. */
const ANNOUNCE_MS = 5000;

export class Tally {
  readonly #status = Object.assign(make("span", "status"), { role: "status" });
  readonly #host = sealedHost(this.#status);
  readonly #count: () => number;
  #told = 0;
  #unannounced = 0;
  #counting = false;
  #announceTimer: ReturnType<typeof setTimeout> | undefined;

  constructor(count: () => number) {
    this.#count = count;
  }

  changed(): void {
    if (this.#counting) return;
    this.#counting = true;
    setTimeout(() => {
      this.#counting = false;
      const count = this.#count();
      if (count !== this.#told) void tell({ type: "count", count: (this.#told = count) });
    }, COUNT_MS);
  }

  /** After a return from the browser's history, the badge is blank. */
  repeat(): void {
    this.#told = 0;
    this.changed();
  }

  covered(): void {
    this.#unannounced++;
    this.#attach();
    this.#announceTimer ??= setTimeout(() => {
      const posts = this.#unannounced === 1 ? "1 post" : `${this.#unannounced} posts`;
      [this.#announceTimer, this.#unannounced] = [undefined, 0];
      this.announce(`Decider covered ${posts}.`);
    }, ANNOUNCE_MS);
  }

  announce(words: string): void {
    this.#attach();
    this.#status.textContent = words;
  }

  stop(): void {
    clearTimeout(this.#announceTimer);
    this.#host.remove();
    this.changed();
  }

  /** A live region is heard only if it was there before its words. */
  #attach(): void {
    if (!this.#host.isConnected) document.documentElement.append(this.#host);
  }
}
