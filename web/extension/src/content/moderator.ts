/** Moderates one document, from when its site is switched on until it is switched off. */

import type { Client } from "../client.js";
import { mutedMatcher } from "../core/text.js";
import { strictest, verdictsOf, type Verdict } from "../core/verdict.js";
import type { Subject, View } from "../protocol.js";
import { Finder, type Found } from "./finder.js";
import { tell } from "./notes.js";
import { keyOf, newMemo, Post, type Memo } from "./post.js";
import { Queue, type QueueHost } from "./queue.js";
import { Slicer } from "./slicer.js";
import { Tally } from "./tally.js";

/** Posts within half a screen of the viewport are judged ahead of time. */
const NEAR = "50% 0px";
const BRIEF_VEIL_MS = 5000;
/** Beyond this the oldest texts are forgotten here. Their scores stay in the background's cache. */
const MAX_MEMOS = 5000;

export class Moderator implements QueueHost {
  readonly #slicer = new Slicer();
  readonly #finder = new Finder(this.#slicer, this.#replacePosts.bind(this));
  readonly #viewport = new IntersectionObserver(
    (entries) => {
      this.#slicer.add(this.#moved(entries));
    },
    { rootMargin: NEAR },
  );
  readonly #tally = new Tally(() => this.#posts().filter(({ verdict }) => verdict).length);
  readonly #listening = new AbortController();
  readonly #queue: Queue;
  readonly #byBlock = new Map<Element, Post[]>();
  readonly #byPart = new Map<Element, Post>();
  /** The parts that are near the viewport. */
  readonly #near = new Set<Element>();
  readonly #memos = new Map<string, Memo>();
  readonly #timed = new WeakSet<Memo>();
  #view: View;
  #findMuted: (text: string) => string | undefined;

  constructor(client: Client, view: View) {
    this.#queue = new Queue(client, this);
    this.#view = view;
    this.#findMuted = mutedMatcher(view.mutedWords);
    const { signal } = this.#listening;
    const onVisibility = () => {
      this.#finder.catchUp();
      this.#queue.update();
    };
    document.addEventListener("visibilitychange", onVisibility, { signal });
    addEventListener("pageshow", this.#tally.repeat.bind(this.#tally), { signal });
    addEventListener("pagehide", () => void tell({ type: "count", count: 0 }), { signal });
    let resizing: ReturnType<typeof setTimeout> | undefined;
    const onResize = () => {
      clearTimeout(resizing);
      resizing = setTimeout(() => {
        this.#redraw(this.#posts().filter(({ verdict }) => verdict));
      }, 100);
    };
    addEventListener("resize", onResize, { signal });
    this.#finder.start(hasPictureRules(view));
  }

  get model(): string | undefined {
    return this.#view.model;
  }

  /** Acts on the scores in hand. Only a new rule or model needs the engine. */
  setView(view: View): void {
    if (view.model !== this.#view.model) {
      this.#queue.cancelAll();
      for (const memo of this.#memos.values()) memo.scores = {};
      for (const { memo } of this.#posts()) memo.scores = {};
    }
    this.#view = view;
    this.#findMuted = mutedMatcher(view.mutedWords);
    this.#finder.setFindsPictures(hasPictureRules(view));
    this.#redraw(this.#posts());
    this.#queue.update();
  }

  /** Leaves the page as it would be without the extension. */
  stop(): void {
    this.#listening.abort();
    this.#finder.stop();
    this.#viewport.disconnect();
    this.#queue.cancelAll();
    const posts = this.#posts();
    for (const collection of [this.#slicer, this.#byBlock, this.#byPart, this.#near])
      collection.clear();
    this.#slicer.add(
      each(posts, (post) => {
        post.erase();
      }),
    );
    this.#tally.stop();
  }

  nearPosts(): Set<Post> {
    return new Set([...this.#near].flatMap((element) => this.#byPart.get(element) ?? []));
  }

  missingQuestions({ scores, isPicture, unreadable }: Memo): string[] {
    const asked = unreadable ? [] : this.#view.rules.filter((rule) => rule.pictures === isPicture);
    return asked.flatMap(({ question }) => (question in scores ? [] : [question]));
  }

  onScored(memo: Memo): void {
    // A rule that is added later does not veil what the user is reading.
    memo.released = true;
    this.#redrawText(memo);
  }

  onFailure(): void {
    const waiting = this.#posts().filter(({ seen, memo }) => seen && !memo.released);
    for (const { memo } of waiting) memo.released = true;
    this.#redraw(waiting);
  }

  #posts(): Post[] {
    return [...this.#byBlock.values()].flat();
  }

  #replacePosts(block: Element, found: Found[]): void {
    const before = this.#byBlock.get(block) ?? [];
    const after = found.map((one) => {
      const post = before.find((old) => old.isSame(one)) ?? new Post(one, this.#memoOf(one));
      post.found = one;
      // Text that changes faster than it is judged, such as a caption, must not wait anew each time.
      const last = this.#byPart.get(one.parts[0].element)?.memo;
      if (last && this.missingQuestions(last).length) post.memo.veiledAt ??= last.veiledAt;
      return post;
    });
    for (const post of after) {
      for (const { element } of post.parts) {
        // A recycled node is known to be near already, and observing it again says nothing new.
        post.seen ||= this.#near.has(element);
        this.#byPart.set(element, post);
        this.#viewport.observe(element);
      }
    }
    for (const post of before.filter((old) => !after.includes(old))) {
      post.erase();
      for (const { element } of post.parts.filter(
        ({ element }) => this.#byPart.get(element) === post,
      )) {
        this.#byPart.delete(element);
        this.#near.delete(element);
        this.#viewport.unobserve(element);
      }
    }
    if (after.length) this.#byBlock.set(block, after);
    else this.#byBlock.delete(block);
    for (const post of after) this.#draw(post);
    this.#tally.changed();
    this.#queue.update();
  }

  #memoOf(found: Found): Memo {
    const memo = this.#memos.get(keyOf(found)) ?? newMemo(found);
    this.#memos.delete(memo.key);
    this.#memos.set(memo.key, memo);
    const [oldest] = this.#memos.keys();
    if (this.#memos.size > MAX_MEMOS && oldest !== undefined) this.#memos.delete(oldest);
    return memo;
  }

  *#moved(entries: IntersectionObserverEntry[]): Generator {
    for (const { target, isIntersecting } of entries) {
      const post = this.#byPart.get(target);
      if (post && isIntersecting) {
        this.#near.add(target);
        post.seen = true;
        this.#draw(post);
      } else this.#near.delete(target);
      yield;
    }
    this.#queue.update();
  }

  #redrawText(memo: Memo): void {
    this.#redraw(this.#posts().filter((post) => post.memo === memo));
  }

  #redraw(posts: Post[]): void {
    this.#slicer.add(each(posts, this.#draw.bind(this)));
  }

  #draw(post: Post): void {
    const { memo, parts, seen } = post;
    if (!seen || this.#byPart.get(parts[0].element) !== post) return;
    const verdict = this.#verdictOf(memo);
    post.draw(verdict, this.#isVeiled(memo), {
      toggle: () => {
        memo.revealed = !memo.revealed;
        this.#redrawText(memo);
      },
      wrong: () => void this.#correct(post),
    });
    this.#tally.changed();
    if (!verdict || memo.reported) return;
    memo.reported = true;
    if (verdict.action !== "badge") this.#tally.covered();
    void tell({ type: "covered", ...subjectOf(memo), verdict, model: this.model });
  }

  #verdictOf(memo: Memo): Verdict | undefined {
    const { rules, mutedAction } = this.#view;
    const standing = rules.filter(({ question }) => !memo.dismissed.includes(question));
    const word = memo.isPicture ? undefined : this.#findMuted(memo.text);
    const muted = word === undefined ? [] : [{ name: `Muted word “${word}”`, action: mutedAction }];
    return strictest([...verdictsOf(standing, memo), ...muted]);
  }

  #isVeiled(memo: Memo): boolean {
    const { veil } = this.#view;
    memo.released ||= this.#queue.failing;
    if (veil === "never" || memo.released || !this.missingQuestions(memo).length) return false;
    if (veil === "briefly" && !this.#timed.has(memo)) {
      const left = (memo.veiledAt ??= performance.now()) + BRIEF_VEIL_MS - performance.now();
      if (left <= 0) return false;
      this.#timed.add(memo);
      setTimeout(() => {
        memo.released = true;
        this.#redrawText(memo);
      }, left);
    }
    return true;
  }

  async #correct({ memo, verdict }: Post): Promise<void> {
    const [judged, model] = [verdict?.judged, this.model];
    if (!judged || !model) return;
    memo.dismissed.push(judged.question);
    this.#redrawText(memo);
    const stored = await tell({ type: "wrong", ...subjectOf(memo), model, ...judged });
    this.#tally.announce(stored ? "Correction stored." : "The correction could not be stored.");
  }
}

function hasPictureRules({ rules }: View): boolean {
  return rules.some(({ pictures }) => pictures);
}

function subjectOf({ text, hash, isPicture }: Memo): Subject {
  return isPicture ? { text, pictureHash: hash } : { text };
}

function* each<Item>(items: Item[], step: (item: Item) => void): Generator {
  for (const item of items) {
    step(item);
    yield;
  }
}
