/**
 * Keeps track of a page's posts as they come, change and go. Each pass brings the page's outline up
 * to date, surveys its pieces of text, chooses those that are posts, and reads the ones that are new.
 */

import { authorAt, Chooser } from "./choice.js";
import * as is from "./elements.js";
import { matcherOf } from "./example.js";
import { Outliner } from "./outliner.js";
import { pictureOf, isPostPicture, type FoundPicture } from "./pictures.js";
import { read, type FoundText } from "./reader.js";
import type { Slicer } from "./slicer.js";
import { survey } from "./survey.js";

const OBSERVED = {
  subtree: true,
  childList: true,
  characterData: true,
  attributeFilter: ["contenteditable", "role"],
};
/** No event tells of a shadow root that is attached late. */
const SHADOW_POLL_MS = 1000;
/** After a long pass the finder rests, so that a large page that never stops changing stays cheap. */
const REST = { afterMs: 8, factor: 3, longestMs: 300 };

export type Found = FoundText | FoundPicture;

/** `found` gives all the posts that an element now stands for, in place of those it stood for. */
export type OnFound = (block: Element, found: Found[]) => void;

/** A post as it was last reported. It is read again when its `sources` or its author change. */
interface Report {
  block: Element;
  sources: readonly object[];
  author: string | undefined;
}

export class Finder {
  readonly #slicer: Slicer;
  readonly #onFound: OnFound;
  readonly #observer: MutationObserver;
  readonly #poll: ReturnType<typeof setInterval>;
  readonly #listening = new AbortController();
  readonly #chooser = new Chooser();
  /** Custom elements that may yet get a shadow root. */
  readonly #pending = new Set<Element>();
  readonly #roots = new WeakSet<ShadowRoot>();
  /** Undefined when the whole page must be read again. */
  #outliner: Outliner | undefined;
  /** By the first of their sources. */
  #reports = new Map<object, Report>();
  /** What has changed or is new since the last pass began. */
  readonly #changed = new Set<Node>();
  readonly #added = new Set<Node>();
  #state: "new" | "idle" | "busy" | "stopped" = "new";
  #isBehind = false;
  #findsPictures = false;
  #example: string | undefined;

  constructor(slicer: Slicer, onFound: OnFound) {
    this.#slicer = slicer;
    this.#onFound = onFound;
    this.#observer = new MutationObserver((records) => {
      const news = records.filter(isNews);
      if (!news.length) return;
      // A hidden tab's timers are too slow to keep up with a busy page.
      if (document.hidden) this.#outliner = undefined;
      for (const { type, target, addedNodes } of this.#outliner ? news : []) {
        this.#changed.add(target);
        if (type === "attributes") this.#added.add(target);
        addedNodes.forEach((node) => this.#added.add(node));
      }
      this.#update();
    });
    this.#poll = setInterval(() => {
      if (this.#pending.size && !document.hidden) slicer.add(this.#lookForRoots());
    }, SHADOW_POLL_MS);
  }

  start(findsPictures: boolean): void {
    this.#findsPictures = findsPictures;
    this.#observe(document);
    this.#state = "idle";
    this.#begin();
  }

  /** Reads the page again, if that is a change. */
  setFindsPictures(findsPictures: boolean): void {
    if (findsPictures === this.#findsPictures) return;
    this.#findsPictures = findsPictures;
    this.#begin();
  }

  /** Follows an example from `exampleFrom`, or none. Reads the page again, if that is a change. */
  setExample(example: string | undefined): void {
    if (example === this.#example) return;
    this.#example = example;
    this.#outliner = undefined;
    this.#begin();
  }

  /** Reads the page again, if it changed while it was hidden. */
  catchUp(): void {
    if (this.#isBehind) this.#update();
  }

  stop(): void {
    this.#state = "stopped";
    this.#observer.disconnect();
    this.#listening.abort();
    clearInterval(this.#poll);
  }

  #observe(root: Document | ShadowRoot): void {
    this.#observer.observe(root, OBSERVED);
    const onLoad = ({ target }: Event) => {
      if (!this.#findsPictures || !(target instanceof HTMLImageElement)) return;
      this.#changed.add(target);
      this.#update();
    };
    // The event neither bubbles nor leaves a shadow root.
    root.addEventListener("load", onLoad, { capture: true, signal: this.#listening.signal });
  }

  #update(): void {
    this.#isBehind = true;
    if (!document.hidden) this.#begin();
  }

  /** Begins a pass over the page, or has one follow the pass that is under way. */
  #begin(): void {
    this.#isBehind = this.#state !== "idle";
    if (this.#isBehind) return;
    this.#state = "busy";
    this.#slicer.add(this.#passAndRest());
  }

  *#passAndRest(): Generator {
    const began = performance.now();
    const finish = () => {
      if (this.#state !== "busy") return;
      this.#state = "idle";
      this.catchUp();
    };
    try {
      yield* this.#pass();
    } finally {
      const took = performance.now() - began;
      if (took < REST.afterMs) finish();
      else setTimeout(finish, Math.min(REST.factor * took, REST.longestMs));
    }
  }

  *#pass(): Generator {
    const outliner = (this.#outliner ??= new Outliner({
      isExample: matcherOf(this.#example),
      onHost: this.#watch.bind(this),
    }));
    const [changed, added] = [[...this.#changed], [...this.#added]];
    this.#changed.clear();
    this.#added.clear();
    for (const node of added) outliner.added(node);
    for (const node of changed) {
      outliner.changed(node);
      yield;
    }
    const page = document.firstElementChild;
    const root = page && !is.isInEditor(page) ? yield* outliner.outline(page) : null;
    const { candidates = [], pictures = [] } = root ? yield* survey(root, this.#findsPictures) : {};
    const posts = yield* this.#chooser.choose(candidates);

    const reports = new Map<object, Report>();
    const report = (
      sources: [object, ...object[]],
      author: string | undefined,
      find: () => Found | undefined,
    ) => {
      const last = this.#reports.get(sources[0]);
      const isSame = last?.sources.length === sources.length && last.author === author;
      if (isSame && sources.every((source, at) => source === last.sources[at])) {
        reports.set(sources[0], last);
        return;
      }
      const found = find();
      if (!found) return;
      const block = found.parts[0].element;
      reports.set(sources[0], { block, sources, author });
      this.#onFound(block, [author === undefined ? found : { ...found, author }]);
    };
    for (const { pieces, author } of posts) {
      report(pieces, author, () => read(pieces));
      yield;
    }
    for (const { node, parent, place } of pictures) {
      // The parent is a source because a picture's cover is in it, and the page may remove that.
      if (isPostPicture(place, posts.length > 0)) {
        report([node, parent], authorAt(place), () => pictureOf(node.element));
      }
      yield;
    }
    const blocks = new Set([...reports.values()].map(({ block }) => block));
    for (const { block } of this.#reports.values()) {
      if (blocks.has(block)) continue;
      this.#onFound(block, []);
      yield;
    }
    this.#reports = reports;
  }

  #watch(host: Element): void {
    const { shadowRoot } = host;
    if (!shadowRoot) this.#pending.add(host);
    else if (!this.#roots.has(shadowRoot)) {
      this.#roots.add(shadowRoot);
      this.#observe(shadowRoot);
    }
  }

  *#lookForRoots(): Generator {
    for (const element of [...this.#pending]) {
      const { shadowRoot, isConnected } = element;
      if (shadowRoot || !isConnected || element.matches(":defined")) this.#pending.delete(element);
      if (shadowRoot) {
        this.#changed.add(element);
        this.#update();
      }
      yield;
    }
  }
}

/** A cover that is removed counts as a change, since it may be the page that removed it. */
function isNews({ addedNodes, removedNodes }: MutationRecord): boolean {
  const [added] = addedNodes;
  return !(added && is.ours.has(added) && addedNodes.length === 1 && !removedNodes.length);
}
