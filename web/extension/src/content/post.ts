/** A post on the page, and what is known of its text. A picture counts as a post. */

import type { Scored, Verdict } from "../core/verdict.js";
import type { Subject } from "../protocol.js";
import { Cover, type CoverActions } from "./cover.js";
import type { Found } from "./finder.js";
import { restyle } from "./restyle.js";

/** Posts with one text share this, so a recycled node takes on the state of its new text. */
export interface Memo extends Scored {
  key: string;
  text: string;
  isPicture: boolean;
  /** Whether it is a picture whose pixels cannot be had. */
  unreadable: boolean;
  revealed: boolean;
  /** Whether it is shown while it waits: it has waited too long, or the engine has failed. */
  released: boolean;
  /** When its wait began. */
  veiledAt?: number;
  /** Whether the review list has been told. */
  reported: boolean;
  /** By question, whether the user has said that the rule applies. It lasts until that is stored. */
  said: Partial<Record<string, boolean>>;
  /** The questions whose scores are from an earlier lesson. They stand until new ones arrive. */
  stale: Set<string>;
}

/** A tidied text has no line break, so none has a picture's key. */
export function keyOf(found: Found): string {
  return "address" in found ? `${found.text}\n${found.address}` : found.text;
}

export function newMemo(found: Found): Memo {
  const what = { key: keyOf(found), text: found.text, isPicture: "address" in found };
  const flags = { unreadable: false, revealed: false, released: false, reported: false };
  return { ...what, ...flags, hash: "", scores: {}, said: {}, stale: new Set() };
}

export function subjectOf({ text, hash, isPicture }: Memo): Subject {
  return isPicture ? { text, pictureHash: hash } : { text };
}

export class Post {
  /** Whether it has been near the viewport. Until then nothing is drawn on it. */
  seen = false;
  verdict: Verdict | undefined;
  #cover: Cover | undefined;
  #unveil: (() => void)[] = [];

  constructor(
    public found: Found,
    public memo: Memo,
  ) {}

  get parts(): readonly [{ element: Element }, ...{ element: Element }[]] {
    return this.found.parts;
  }

  /** Whether it is this post that was found again, perhaps in new text nodes. */
  isSame(found: Found): boolean {
    const { parts } = found;
    return (
      keyOf(found) === this.memo.key &&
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
    if (verdict) (this.#cover ??= new Cover(actions)).show(this.found, verdict, this.memo.revealed);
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
      const style = this.memo.isPicture ? "blurred" : "veiled";
      this.#unveil = this.parts.map(({ element }) => restyle(element, style));
    }
  }
}
