/** Makes a page's outline, and keeps each element's part of it until told of a change there. */

import { tidy } from "../core/text.js";
import * as is from "./elements.js";
import { Outline } from "./outline.js";

const ELEMENTS_PER_STEP = 50;

interface Options {
  isExample?: ((element: Element) => boolean) | undefined;
  /** Hears of each element that has a shadow root, or is custom and so may yet get one. */
  onHost?: (element: Element) => void;
}

export class Outliner {
  readonly #options: Options;
  /** Null stands for an element with nothing to read. */
  readonly #known = new WeakMap<Node, Outline | null>();
  /** These may have changed in any way while they were off the page. */
  readonly #added = new WeakSet<Node>();
  #steps = 0;

  constructor(options: Options = {}) {
    this.#options = options;
  }

  changed(node: Node): void {
    let at =
      node instanceof ShadowRoot ? node.host : node instanceof Element ? node : is.parentOf(node);
    for (; at; at = is.parentOf(at)) this.#known.delete(at);
  }

  added(node: Node): void {
    this.#added.add(node);
  }

  *outline(element: Element, afresh = false): Generator<undefined, Outline | null> {
    afresh = this.#added.delete(element) || afresh;
    const known = afresh ? undefined : this.#known.get(element);
    if (known !== undefined) return known;
    if (++this.#steps % ELEMENTS_PER_STEP === 0) yield;
    const outline = is.isUnread(element) ? null : yield* this.#read(element, afresh);
    this.#known.set(element, outline);
    return outline;
  }

  *#read(element: Element, afresh: boolean): Generator<undefined, Outline | null> {
    if (element.shadowRoot || element.localName.includes("-")) this.#options.onHost?.(element);
    const children: Outline[] = [];
    let text = "";
    for (const node of is.childrenOf(element)) {
      if (node instanceof Text) text += `${node.data} `;
      else if (node instanceof Element) {
        const child = yield* this.outline(node, afresh);
        if (child) children.push(child);
      }
    }
    text = tidy(text);
    if (!text && !children.length && element.localName !== "img") return null;
    return new Outline(element, children, text, this.#options.isExample?.(element) ?? false);
  }
}
