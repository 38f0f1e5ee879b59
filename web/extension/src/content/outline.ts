/**
 * A summary of each element that holds text or pictures. It depends only on what is inside the
 * element, so a change to the page costs one new summary for each of its ancestors.
 */

import {
  isAuthor,
  isGuess,
  isHeading,
  isHeadline,
  ownByline,
  Rank,
  signingChildren,
  type Byline,
} from "./bylines.js";
import * as is from "./elements.js";
import { Holds } from "./holds.js";
import { Means, namesOf, TEXTS } from "./names.js";
import { hasWords, WRITTEN_LINK } from "./wording.js";

/** Enough of a text to tell a label from a sentence, and one text from another. */
export const SAMPLE_CHARACTERS = 120;

export class Outline {
  readonly tag: string;
  readonly classes: string;
  means: number;
  holds = 0;
  /** The start of the text that lies directly in the element. */
  readonly bare: string;
  readonly hasWords: boolean;
  /** The start of its text: the bare text, and then the children's. */
  sample: string;
  /** How many characters it has in all, and how many of them are not links, labels or trim. */
  length: number;
  speech: number;
  isInline: boolean;
  /** The best byline in it that no post inside it has taken, and how many levels down that is. */
  byline: Byline | undefined;
  bylineDepth = 0;
  /** The children that look like bylines, but are mentions or dates within a sentence. */
  mentions: Set<Outline> | undefined;
  /** The children that are whole posts, and for each whether it is one of several alike. */
  units: Map<Outline, boolean> | undefined;
  /** The children that are bylines, where bylines and bodies alternate with nothing around each pair. */
  alternating: Set<Outline> | undefined;

  constructor(
    readonly element: Element,
    readonly children: Outline[],
    text: string,
    readonly isExample: boolean,
  ) {
    this.tag = element.localName;
    ({ means: this.means, classes: this.classes } = namesOf(element));
    this.sample = this.bare = text.slice(0, SAMPLE_CHARACTERS);
    this.hasWords = hasWords(text);
    this.length = text.length;
    this.speech = this.hasWords ? text.length : 0;
    this.isInline =
      (is.INLINE_TAGS.has(this.tag) || is.isNeutralTag(this.tag)) && !element.shadowRoot;
    for (const child of children) {
      this.length += child.length;
      this.speech += child.isTrim ? 0 : child.speech;
      this.holds |= child.holds;
      this.isInline &&= child.isInline;
      if (child.sample && this.sample.length < SAMPLE_CHARACTERS) {
        this.sample = this.sample ? `${this.sample} ${child.sample}` : child.sample;
      }
    }
    this.#findUnits(signingChildren(this, text.slice(-40)));
    this.#settleByline();
    this.#settleMeanings();
    this.#addOwnHolds();
  }

  /** Whether its text is beside a post's body, unless a name misleads. */
  get isTrim(): boolean {
    const trim = Means.trim | Means.author | Means.name | Means.time | Means.avatar;
    return (this.means & trim) !== 0 && !(this.holds & (Holds.thread | Holds.body | Holds.example));
  }

  get isPost(): boolean {
    const isNamed = (this.means & (Means.post | Means.comment)) !== 0;
    return isNamed && !this.isInline && (this.speech > 0 || (this.holds & Holds.picture) !== 0);
  }

  /** The same for elements that a site makes from one template. */
  get signature(): string {
    return `${this.tag} ${this.means} ${this.classes}`;
  }

  /** Tells the children that are posts from those that are this element's own byline. */
  #findUnits(signed: Outline[]): void {
    if (signed.length < this.children.filter(({ byline }) => byline).length) {
      const kept = new Set(signed);
      this.mentions = new Set(this.children.filter((child) => child.byline && !kept.has(child)));
      const holdsByline = (child: Outline) =>
        child.holds & Holds.byline && !this.mentions?.has(child);
      if (!this.children.some(holdsByline)) this.holds &= ~Holds.byline;
    }
    if (!signed.length) return;
    // Some sites give each comment the class `comments`.
    const isSignedOnce =
      signed.length === 1 && signed[0]?.isInline && this.length > signed[0].length;
    if (this.means & Means.thread && isSignedOnce) this.means ^= Means.thread | Means.comment;
    // Posts of one list have their bylines in the same place, whatever their classes are.
    const shapes = Map.groupBy(
      signed,
      (child) => `${child.tag} ${child.byline?.rank} ${child.bylineDepth}`,
    );
    for (const alike of shapes.values()) {
      const speakers = alike.filter(saysMore).length;
      const isRepeated =
        alike.length > 1 && speakers >= (alike.some(({ isPost }) => isPost) ? 1 : 2);
      for (const child of alike) {
        const isNamed = child.isPost || this.means & Means.thread;
        if (isRepeated || (isNamed && saysMore(child)))
          (this.units ??= new Map()).set(child, isRepeated);
      }
      // A table in a post has rows alike too, so guesses must not break up what is around them.
      if (isGuess(alike[0]?.byline)) {
        if (isRepeated && alike[0]?.tag !== "tr") this.holds |= Holds.series;
        continue;
      }
      if (isRepeated) this.holds |= Holds.thread;
      else if (this.#alternate(alike)) this.alternating = new Set(alike);
      if (alike.some((child) => this.units?.has(child))) this.holds |= Holds.post;
    }
    if (this.alternating) this.holds |= Holds.post | Holds.thread;
    if (this.alternating || this.tag === "body") return;
    // A guess in a comment below an article says nothing of the article.
    const isTitled = this.children.some(
      (one) => one.tag === "h1" || (one.isTrim && one.holds & Holds.title),
    );
    for (const child of signed) {
      if (this.units?.has(child) || (isTitled && isGuess(child.byline))) continue;
      if ((child.byline?.rank ?? 0) > (this.byline?.rank ?? 0)) {
        [this.byline, this.bylineDepth] = [child.byline, child.bylineDepth + 1];
      }
    }
  }

  #alternate([first, second]: Outline[]): boolean {
    if (!first || !second || !isAuthor(first.byline) || first.isPost) return false;
    const between = this.children.slice(
      this.children.indexOf(first) + 1,
      this.children.indexOf(second),
    );
    return between.some(saysMore);
  }

  /** Settles whether the element is a byline itself, or a text in which nothing is one. */
  #settleByline(): void {
    const isWritten =
      this.means & Means.quote ||
      (this.means & Means.formatted && !this.children.some(isOwnByline));
    if (isWritten && !(this.holds & (Holds.thread | Holds.example))) {
      // Whatever looks like a byline or a post in here is something that the author put in.
      this.holds &= Holds.picture;
      [this.byline, this.units] = [undefined, undefined];
      if (this.hasWords || !(this.means & Means.formatted)) this.speech ||= this.length;
    } else this.means &= ~(Means.quote | Means.formatted);

    const found = isWritten ? undefined : ownByline(this, this.byline);
    const own = this.holds & Holds.post && !isGuess(found) ? undefined : found;
    if (own) [this.byline, this.bylineDepth] = [own, 0];
    if (own && !isGuess(own)) this.holds |= Holds.byline;
  }

  /** Drops the meanings that the element's contents belie, and silences links and controls. */
  #settleMeanings(): void {
    const isCard = this.holds & (Holds.byline | Holds.text) || this.byline?.rank === Rank.date;
    if (isCard && !this.isInline) this.means &= ~Means.control;
    if (this.means & (Means.link | Means.control)) {
      this.speech = WRITTEN_LINK.test(this.sample) ? this.length : 0;
      // A guess's length is taken off the speech, of which a link has none.
      if (this.byline?.length) this.byline = { ...this.byline, length: 0 };
    }
    if (is.SILENT_TAGS.has(this.tag)) this.speech = 0;
    // A page's layout is often named after its sidebar or its header.
    const isLayout =
      this.holds & Holds.main || (this.holds & Holds.title && this.holds & Holds.post);
    if (isLayout) this.means &= ~(Means.aside | Means.trim);
  }

  #addOwnHolds(): void {
    const { tag } = this;
    if (this.isPost && this.speech) this.holds |= Holds.post;
    if (this.means & TEXTS && this.length) this.holds |= Holds.text;
    if (this.means & (Means.body | Means.formatted) && this.length) this.holds |= Holds.body;
    if (this.means & (Means.decoy | Means.aside)) this.holds &= ~Holds.body;
    if (isHeading(this)) this.holds |= Holds.heading;
    if (isHeadline(this)) this.holds |= Holds.headline;
    if (tag === "h1") this.holds |= Holds.title;
    if (tag === "main" || this.element.role === "main") this.holds |= Holds.main;
    if (tag === "img") this.holds |= Holds.picture;
    if (this.isExample && this.length) this.holds |= Holds.example;
  }
}

/** Whether an element says something besides its byline. */
function saysMore({ speech, byline, isTrim }: Outline): boolean {
  return speech > (byline?.length ?? 0) && !isTrim;
}

function isOwnByline({ means, isInline, holds }: Outline): boolean {
  return (means & (Means.author | Means.trim)) !== 0 && !isInline && (holds & Holds.byline) !== 0;
}
