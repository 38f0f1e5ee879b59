/** Keeps track of a page's posts as they come, change and go. */

import * as is from "./elements.js";
import { picturesAmong, type FoundPicture } from "./pictures.js";
import { survey, type FoundText } from "./reader.js";
import type { Slicer } from "./slicer.js";

const OBSERVED = {
  subtree: true,
  childList: true,
  characterData: true,
  attributeFilter: ["contenteditable", "role"],
};
/** No event tells of a shadow root that is attached late. */
const SHADOW_POLL_MS = 1000;
/** In a list this short, a new item may be what shows the others to be posts. */
const SHORT_LIST = 3;

export type Found = FoundText | FoundPicture;

/** `found` gives all the posts that a block now holds directly, in place of those it held. */
export type OnFound = (block: Element, found: Found[]) => void;

export class Finder {
  readonly #slicer: Slicer;
  readonly #onFound: OnFound;
  readonly #observer: MutationObserver;
  readonly #poll: ReturnType<typeof setInterval>;
  /** The blocks that hold posts. */
  readonly #holders = new Set<Element>();
  /** The blocks that have been surveyed by themselves, unlike the paragraphs of a post. */
  readonly #surveyed = new WeakSet<Element>();
  readonly #pending = new Set<Element>();
  readonly #roots = new WeakSet<ShadowRoot>();
  #records: MutationRecord[] = [];
  #behind = false;
  #findsPictures = false;
  #example: string | undefined;
  readonly #listening = new AbortController();

  constructor(slicer: Slicer, onFound: OnFound) {
    this.#slicer = slicer;
    this.#onFound = onFound;
    this.#observer = new MutationObserver((records) => {
      // A hidden tab's timers are too slow to keep up with a busy page.
      if (document.hidden) {
        this.#behind = true;
        return;
      }
      const waiting = this.#records.length > 0;
      this.#records = this.#records.concat(records);
      if (!waiting) slicer.add(this.#digest());
    });
    this.#poll = setInterval(() => {
      if (this.#pending.size && !document.hidden) slicer.add(this.#lookForRoots());
    }, SHADOW_POLL_MS);
  }

  start(findsPictures: boolean): void {
    this.#findsPictures = findsPictures;
    this.#observe(document);
    this.#scanPage();
  }

  /** Reads the page again, if that is a change. */
  setFindsPictures(findsPictures: boolean): void {
    if (findsPictures === this.#findsPictures) return;
    this.#findsPictures = findsPictures;
    this.#scanPage();
  }

  /** Follows an example from `exampleFrom`, or none. Reads the page again, if that is a change. */
  setExample(example: string | undefined): void {
    if (example === this.#example) return;
    this.#example = example;
  }

  /** Reads the page again, if it changed while it was hidden. */
  catchUp(): void {
    if (!this.#behind || document.hidden) return;
    this.#behind = false;
    this.#slicer.add(this.#prune(true));
    this.#scanPage();
  }

  stop(): void {
    this.#observer.disconnect();
    this.#listening.abort();
    clearInterval(this.#poll);
  }

  #observe(root: Document | ShadowRoot): void {
    this.#observer.observe(root, OBSERVED);
    const onLoad = ({ target }: Event) => {
      if (!this.#findsPictures || !(target instanceof HTMLImageElement)) return;
      const block = this.#blockOf(target);
      if (document.hidden) this.#behind = true;
      else if (block) this.#slicer.add(this.#refresh(block, new Set()));
    };
    // The event neither bubbles nor leaves a shadow root.
    root.addEventListener("load", onLoad, { capture: true, signal: this.#listening.signal });
  }

  #scanPage(): void {
    if (!is.isOffLimits(document.documentElement)) {
      this.#slicer.add(this.#scan(document.documentElement));
    }
  }

  /** Surveys a block and all the blocks in it. */
  *#scan(root: Element): Generator {
    const stack = [root];
    for (let block = stack.pop(); block; block = stack.pop()) {
      // The page runs between steps, and may have made an editor of it.
      if (!block.isConnected || is.isEditor(block)) continue;
      for (const nested of this.#visit(block).reverse()) stack.push(nested);
      yield;
    }
  }

  /** Returns the blocks in it. */
  #visit(block: Element): Element[] {
    const { shadowRoot } = block;
    if (shadowRoot && !this.#roots.has(shadowRoot)) {
      this.#roots.add(shadowRoot);
      this.#observe(shadowRoot);
    }
    const { posts, images, nested, pending } = survey(block);
    this.#surveyed.add(block);
    for (const element of pending) this.#pending.add(element);
    // A paragraph that stood alone may now be part of a post.
    for (const { parts } of posts) {
      for (const { element } of parts) if (element !== block) this.#forget(element);
    }
    const found = [...posts, ...(this.#findsPictures ? picturesAmong(images) : [])];
    if (found.length) this.#holders.add(block);
    if (found.length || this.#holders.delete(block)) this.#onFound(block, found);
    return nested;
  }

  #forget(block: Element): void {
    this.#surveyed.delete(block);
    if (this.#holders.delete(block)) this.#onFound(block, []);
  }

  /** Surveys again the blocks that have changed, and what is new in them. */
  *#digest(): Generator {
    const changed = new Set<Element>();
    const added = new Set<Node>();
    let [removed, edited] = [false, false];
    for (const { type, target, addedNodes, removedNodes } of this.#records.splice(0)) {
      // A cover that is removed counts as a change, since it may be the page that removed it.
      if (addedNodes[0] && is.ours.has(addedNodes[0]) && addedNodes.length === 1) continue;
      addedNodes.forEach((node) => added.add(node));
      removed ||= removedNodes.length > 0;
      if (type === "attributes") edited = Boolean(added.add(target));
      const block = this.#blockOf(type === "childList" ? target : (target.parentNode ?? target));
      if (block) changed.add(block);
      yield;
    }
    if (removed || edited) yield* this.#prune(edited);
    for (const block of changed) yield* this.#refresh(block, added);
  }

  /** Forgets the posts that have left the page and, if asked, those that are now in an editor. */
  *#prune(editors: boolean): Generator {
    for (const block of [...this.#holders]) {
      if (!block.isConnected || (editors && is.isOffLimits(block))) this.#forget(block);
      yield;
    }
  }

  *#refresh(block: Element, added: Set<Node>): Generator {
    if (!block.isConnected || is.isOffLimits(block)) return;
    const nested = this.#visit(block);
    const isNew = (element: Element) => {
      for (let at: Element | null = element; at && at !== block; at = is.parentOf(at)) {
        if (added.has(at)) return true;
      }
      return !this.#surveyed.has(element);
    };
    const hasNewTwin = (element: Element) =>
      nested.length <= SHORT_LIST &&
      nested.some((other) => added.has(other) && is.areAlike(element, other));
    yield;
    for (const child of nested) if (isNew(child) || hasNewTwin(child)) yield* this.#scan(child);
  }

  /** The block whose survey reads this node's children. */
  #blockOf(node: Node): Element | null {
    if (node === document) return document.documentElement;
    let at = node instanceof ShadowRoot ? node.host : node instanceof Element ? node : null;
    while (at && !this.#surveyed.has(at)) {
      if (is.isEditor(at)) return null;
      at = is.parentOf(at);
    }
    return at;
  }

  *#lookForRoots(): Generator {
    for (const element of [...this.#pending]) {
      const { shadowRoot, isConnected } = element;
      if (shadowRoot || !isConnected || element.matches(":defined")) this.#pending.delete(element);
      const block = shadowRoot && this.#blockOf(element.parentNode ?? element);
      if (block) yield* this.#refresh(block, new Set([element]));
      yield;
    }
  }
}
