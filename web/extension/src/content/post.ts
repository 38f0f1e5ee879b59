/** A post on the page, and what is known of its text. */

import type { Scored, Verdict } from "../core/verdict.js";
import { Cover, type CoverActions } from "./cover.js";
import type { Found } from "./reader.js";
import { restyle } from "./restyle.js";

/** Posts with one text share this, so a recycled node takes on the state of its new text. */
export interface Memo extends Scored {
  text: string;
  revealed: boolean;
  /** Whether it is shown while it waits: it has waited too long, or the engine has failed. */
  released: boolean;
  /** When its wait began. */
  veiledAt?: number;
  /** Whether the review list has been told. */
  reported: boolean;
  /** The questions that the user has said, on this page, do not apply. */
  dismissed: string[];
}

export function newMemo(text: string): Memo {
  const flags = { revealed: false, released: false, reported: false };
  return { text, hash: "", scores: {}, dismissed: [], ...flags };
}

export class Post {
  /** Whether it has been near the viewport. Until then nothing is drawn on it. */
  seen = false;
  verdict: Verdict | undefined;
  #cover: Cover | undefined;
  #unveil: (() => void)[] = [];

  constructor(
    public parts: Found["parts"],
    public memo: Memo,
  ) {}

  /** Whether it is this post that was found again, perhaps in new text nodes. */
  isSame({ parts, text }: Found): boolean {
    return (
      text === this.memo.text &&
      parts.length === this.parts.length &&
      parts.every(({ element }, at) => element === this.parts[at]?.element)
    );
  }

  /** How far it is from the viewport's top, or undefined if it is out of sight. */
  get depth(): number | undefined {
    const boxes = this.parts.map(({ element }) => element.getBoundingClientRect());
    return boxes.find(({ top, bottom }) => bottom > 0 && top < innerHeight)?.top;
  }

  draw(verdict: Verdict | undefined, veiled: boolean, actions: CoverActions): void {
    this.verdict = verdict;
    if (verdict) (this.#cover ??= new Cover(actions)).show(this.parts, verdict, this.memo.revealed);
    else this.#uncover();
    this.#veil(veiled && !verdict);
  }

  erase(): void {
    this.verdict = undefined;
    this.#uncover();
    this.#veil(false);
  }

  #uncover(): void {
    this.#cover?.remove();
    this.#cover = undefined;
  }

  #veil(on: boolean): void {
    if (!on) for (const undo of this.#unveil.splice(0)) undo();
    else if (!this.#unveil.length) {
      this.#unveil = this.parts.map(({ element }) => restyle(element, "veiled"));
    }
  }
}
