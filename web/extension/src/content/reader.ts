/** Reads a post's text, and finds the elements that must be hidden to cover all of it. */

import { MAX_POST_CHARACTERS, plain, tidy } from "../core/text.js";
import * as is from "./elements.js";
import type { Piece } from "./pieces.js";

/** Enough for a post of the greatest length, even in deeply indented markup. */
const MAX_RAW_CHARACTERS = 10 * MAX_POST_CHARACTERS;
/** No emoji or script needs so many invisible characters in a row. */
const PADDING = /\p{Default_Ignorable_Code_Point}{9,}/gu;
const MAX_PARAGRAPHS = 12;

/** An element whose text belongs to a post. It has a box, so it can be watched and blurred. */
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

/** A post is one element, or several that follow one another. */
export interface FoundText {
  parts: [Part, ...Part[]];
  text: string;
  /** The author's name as the page shows it, if that is certain. */
  author?: string;
}

export function read(pieces: readonly Piece[]): FoundText | undefined {
  const parts = pieces.flatMap(({ node, members, isWhole }) => {
    // The page has run since the pieces were found, and may have made an editor of them.
    if (!node.element.isConnected || is.isInEditor(node.element)) return [];
    // Each of a few paragraphs gets a cover of its own, which keeps the shape of the post.
    const isParagraphs =
      !node.bare && members.length <= MAX_PARAGRAPHS && members.every(({ tag }) => tag === "p");
    if (!isWhole || isParagraphs)
      return members.flatMap(({ element }) => partsOf(element, new Set()));
    const apart = new Set(node.children.map(({ element }) => element));
    for (const { element } of members) apart.delete(element);
    return partsOf(node.element, apart);
  });
  const [first, ...rest] = new Map(parts.map((part) => [part.element, part])).values();
  if (!first) return undefined;
  const whole = [first, ...rest].map(({ text }) => text).join(" ");
  // Invisible padding must not push words past the limit.
  const counted = whole.length > MAX_POST_CHARACTERS ? plain(whole) : whole;
  return { parts: [first, ...rest], text: counted.slice(0, MAX_POST_CHARACTERS).trim() };
}

/** The parts that show an element's text, without the descendants that are `apart`. */
function partsOf(element: Element, apart: Set<Element>): Part[] {
  if (is.isUnread(element) || is.SILENT_TAGS.has(element.localName)) return [];
  const { display } = getComputedStyle(element);
  const parent = is.parentOf(element);
  if (parent && display === "contents") return partsOfBoxless(element, parent, apart);
  const isAlone =
    parent && parent !== document.body && display === "inline" && contentIn(parent).length === 1;
  if (isAlone) return partsOf(parent, apart);
  const { part } = new Reading(element, apart);
  return part ? [part] : [];
}

/** An element with `display: contents` has no box, so its children or its parent stand in for it. */
function partsOfBoxless(element: Element, parent: Element, apart: Set<Element>): Part[] {
  const content = contentIn(element);
  const hasBox = (node: Node): node is Element =>
    node instanceof Element && !/^(inline|contents)/.test(getComputedStyle(node).display);
  if (content.every(hasBox)) {
    return content.flatMap((child) => (apart.has(child) ? [] : partsOf(child, apart)));
  }
  // Siblings of the same sort would have to share the parent, so they are one post with this one.
  const isAlike = (other: Element) =>
    other.localName === element.localName &&
    other.className === element.className &&
    getComputedStyle(other).display === "contents";
  const others = contentIn(parent).filter((node) => node instanceof Element);
  return partsOf(parent, new Set([...apart, ...others.filter((other) => !isAlike(other))]));
}

/** The children that show something. A shadow root with no text only frames what is slotted in. */
function contentIn(element: Element): Node[] {
  return is.childrenOf(element).filter((node) => {
    if (node instanceof Element && node.parentNode === element) return !is.ours.has(node);
    return (
      !(node instanceof Comment) && node.nodeName !== "STYLE" && /\S/.test(node.textContent ?? "")
    );
  });
}

function isBlock(element: Element): boolean {
  if (element.shadowRoot) return true;
  if (!is.isNeutralTag(element.localName)) return !is.INLINE_TAGS.has(element.localName);
  return !/^(inline|contents)/.test(getComputedStyle(element).display);
}

class Reading {
  readonly part: Part | undefined;
  readonly #apart: Set<Element>;
  readonly #others: Element[] = [];
  #text = "";
  #first: Text | undefined;
  #last: Text | undefined;
  /** The block that the last text lies in, and the last paragraph with text. */
  #lastBlock: Element | undefined;
  #lastParagraph: Element | undefined;

  constructor(element: Element, apart: Set<Element>) {
    this.#apart = apart;
    this.#walk(element, element);
    const [first, last] = [this.#first, this.#last];
    if (!first || !last) return;
    const anchor = anchorIn(element, this.#lastParagraph ?? this.#lastBlock ?? element);
    this.part = { element, text: tidy(this.#text), first, last, anchor, others: this.#others };
  }

  #walk(parent: Element, block: Element): void {
    for (const node of is.childrenOf(parent)) {
      if (node instanceof Text) this.#add(node, block);
      else if (!(node instanceof Element) || is.ours.has(node)) continue;
      else if (is.isEditor(node)) this.#others.push(node);
      else if (this.#apart.has(node) || is.isUnread(node) || is.SILENT_TAGS.has(node.localName)) {
        // A name within a line is covered with it, or the cover would be drawn over the name.
        if (!isBlock(node)) continue;
        this.#others.push(node);
        if (this.#apart.has(node)) this.#text += " ";
      } else if (node.localName === "br") this.#text += " ";
      else if (this.#text.length > MAX_RAW_CHARACTERS || !isBlock(node)) this.#walk(node, block);
      else if (node.getAttribute("role") === "button" && !node.firstElementChild) {
        this.#others.push(node);
        this.#text += " ";
      } else {
        this.#text += " ";
        this.#walk(node, node);
        this.#text += " ";
      }
    }
  }

  #add(node: Text, block: Element): void {
    const room = Math.max(0, MAX_RAW_CHARACTERS - this.#text.length);
    const data = node.data.length > room / 2 ? node.data.replace(PADDING, "") : node.data;
    this.#text += data.slice(0, room);
    if (!/\S/.test(node.data)) return;
    this.#first ??= node;
    [this.#last, this.#lastBlock] = [node, block];
    if (block.localName === "p") this.#lastParagraph = block;
  }
}

/** The deepest element on the way to `block` in which a cover still shows, and spans `element`. */
function anchorIn(element: Element, block: Element): ParentNode {
  let anchor = block;
  for (let at: Element | null = block; at && at !== element; at = is.parentOf(at)) {
    const { position, display, transform, filter, contain } = getComputedStyle(at);
    const confines =
      position !== "static" || [transform, filter, contain].some((one) => one !== "none");
    if (confines || display === "none" || at.localName === "details")
      anchor = is.parentOf(at) ?? element;
  }
  // Beside a shadow root, a new child shows only if there is a slot for it.
  return anchor.shadowRoot ?? anchor;
}
