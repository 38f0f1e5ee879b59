/** Reads the posts that lie directly in one block of a page. */

import { MAX_POST_CHARACTERS, tidy } from "../core/text.js";
import * as is from "./elements.js";

/** A longer run of bare paragraphs is taken for a list of posts. */
const MAX_PARAGRAPHS = 12;
/** A block that holds only links is a post from this many words on, or if it shows an address. */
const MIN_LINKED_WORDS = 5;
/** Enough for a post of the greatest length, even in deeply indented markup. */
const MAX_RAW_CHARACTERS = 10 * MAX_POST_CHARACTERS;

/** An element whose text belongs to a post. */
export interface Part {
  element: Element;
  text: string;
  /** The text's first and last nodes. */
  first: Text;
  last: Text;
  /** Where a cover can be appended with the least effect on selectors such as `:last-child`. */
  anchor: ParentNode;
  /** What lies inside the element but is not the post, such as its replies. */
  others: Element[];
}

/** A post is one element, or a run of paragraphs. */
export interface FoundText {
  parts: [Part, ...Part[]];
  text: string;
  /** The author's name as the page shows it, if that is certain. */
  author?: string;
}

export interface Survey {
  posts: FoundText[];
  /** Of any size, and whether or not they are in a post. */
  images: HTMLImageElement[];
  /** The blocks inside it, which are surveyed by themselves. */
  nested: Element[];
  /** Custom elements that may yet get a shadow root. */
  pending: Element[];
}

export function survey(block: Element): Survey {
  const own = new Reading(block, false);
  if (own.isSpeech) {
    const whole = own.nested.some(is.isProse) && !is.isList(block) ? new Reading(block, true) : own;
    return { ...whole.rest, posts: postOf([whole], block) };
  }
  const result: Survey = { ...own.rest, posts: [], nested: [] };
  const runs: Element[][] = [];
  for (const child of own.nested) {
    const run = runs.at(-1);
    if (!is.isProse(child)) result.nested.push(child);
    else if (run?.at(-1) === child.previousElementSibling) run.push(child);
    else runs.push([child]);
  }
  const listed = runs.length > 0 && is.isList(block);
  for (const run of runs) {
    if (listed || run.length > MAX_PARAGRAPHS) {
      for (const paragraph of run) result.nested.push(paragraph);
      continue;
    }
    const readings = run.map((paragraph) => new Reading(paragraph, true));
    if (!is.isDocument(block)) result.posts.push(...postOf(readings, block));
    result.nested.push(...readings.flatMap(({ nested }) => nested));
    result.images.push(...readings.flatMap(({ images }) => images));
    result.pending.push(...readings.flatMap(({ pending }) => pending));
  }
  return result;
}

function postOf(readings: Reading[], block: Element): FoundText[] {
  const [first, ...rest] = readings.flatMap(({ part }) => part ?? []);
  if (!first || !readings.some(({ isSpeech }) => isSpeech) || !is.isInPost(block)) return [];
  if (is.isProse(block) && is.isDocument(is.parentOf(block) ?? block)) return [];
  const whole = [first, ...rest].map(({ text }) => text).join(" ");
  return [{ parts: [first, ...rest], text: whole.slice(0, MAX_POST_CHARACTERS).trim() }];
}

/** A block's own text: that of its inline descendants and, `withProse`, of its paragraphs. */
class Reading {
  readonly nested: Element[] = [];
  readonly pending: Element[] = [];
  readonly images: HTMLImageElement[] = [];
  readonly part: Part | undefined;
  /** Whether it says something, unlike a row of links or a number. */
  readonly isSpeech: boolean;
  readonly #withProse: boolean;
  readonly #others: Element[] = [];
  #text = "";
  #unlinked = "";
  #ends: Pick<Part, "first" | "last" | "anchor"> | undefined;

  constructor(element: Element, withProse: boolean) {
    this.#withProse = withProse;
    this.#enter(element, element, false);
    const text = tidy(this.#text);
    this.part = this.#ends && { element, text, others: this.#others, ...this.#ends };
    this.isSpeech =
      /\p{L}.*\p{L}|\p{Extended_Pictographic}/su.test(this.#unlinked) ||
      text.split(" ", MIN_LINKED_WORDS).length === MIN_LINKED_WORDS ||
      /https?:\/\/|www\./.test(text);
  }

  get rest(): Omit<Survey, "posts"> {
    return { nested: this.nested, pending: this.pending, images: this.images };
  }

  #enter(element: Element, anchor: ParentNode, linked: boolean): void {
    const { shadowRoot, localName } = element;
    if (shadowRoot) this.#walk(shadowRoot, shadowRoot, linked);
    else if (localName.includes("-")) this.pending.push(element);
    // Beside a shadow root, a new child shows only if there is a slot for it.
    this.#walk(element, shadowRoot ?? anchor, linked || is.isLink(element));
  }

  #walk(parent: Node, anchor: ParentNode, linked: boolean): void {
    for (let node = parent.firstChild; node; node = node.nextSibling) {
      if (node instanceof Text) this.#add(node, anchor, linked);
      else if (!(node instanceof Element) || is.ours.has(node)) continue;
      else if (is.isSkipped(node)) {
        // A name within a line is covered with it, or the cover would be drawn over the name.
        if (is.isEditor(node) || is.isBlock(node)) this.#others.push(node);
      } else if (node.localName === "br") this.#text += " ";
      else if (node instanceof HTMLImageElement) this.images.push(node);
      else if (!is.isBlock(node)) this.#enter(node, anchor, linked);
      else if (this.#withProse && is.isProse(node)) {
        this.#text += " ";
        this.#enter(node, node, linked);
        this.#text += " ";
      } else {
        this.#text += " ";
        this.nested.push(node);
        this.#others.push(node);
      }
    }
  }

  #add(node: Text, anchor: ParentNode, linked: boolean): void {
    const data = node.data.slice(0, Math.max(0, MAX_RAW_CHARACTERS - this.#text.length));
    this.#text += data;
    if (!linked) this.#unlinked += data;
    if (/\S/.test(node.data)) this.#ends = { first: this.#ends?.first ?? node, last: node, anchor };
  }
}
