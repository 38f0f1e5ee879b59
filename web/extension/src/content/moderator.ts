/** Moderates one document, from when its site is switched on until it is switched off. */

import type { Client } from "../client.js";
import type { Standing } from "../core/site-rules.js";
import { mutedMatcher } from "../core/text.js";
import { strictest, verdictsOf, type ActiveRule, type Verdict } from "../core/verdict.js";
import type { View } from "../protocol.js";
import { parentOf } from "./elements.js";
import { Feedback, type FeedbackHost } from "./feedback.js";
import { Finder, type Found } from "./finder.js";
import { tell } from "./notes.js";
import { keyOf, newMemo, Post, subjectOf, type Memo } from "./post.js";
import { Queue, type QueueHost } from "./queue.js";
import { Slicer } from "./slicer.js";
import { Tally } from "./tally.js";

/** Posts within half a screen of the viewport are judged ahead of time. */
const NEAR = "50% 0px";
const BRIEF_VEIL_MS = 5000;
/** Beyond this the oldest texts are forgotten here. Their scores stay in the background's cache. */
const MAX_MEMOS = 5000;

export class Moderator implements QueueHost, FeedbackHost {
  readonly #slicer = new Slicer();
  readonly #finder = new Finder(this.#slicer, this.#replacePosts.bind(this));
  readonly #viewport = new IntersectionObserver(
    (entries) => {
      this.#slicer.add(this.#moved(entries));
    },
    { rootMargin: NEAR },
  );
  readonly #tally = new Tally(() => this.#posts().filter(({ verdict }) => verdict).length);
  readonly feedback = new Feedback(this, this.#tally.announce.bind(this.#tally));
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
  #standings: Map<string | undefined, Standing>;

  constructor(client: Client, view: View) {
    this.#queue = new Queue(client, this);
    this.#view = view;
    this.#findMuted = mutedMatcher(view.mutedWords);
    this.#standings = standingsOf(view);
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
    this.#finder.setExample(view.example);
    this.#finder.start(hasPictureRules(view));
  }

  get view(): View {
    return this.#view;
  }

  /** Acts on the scores in hand. Only a new rule, lesson or model needs the engine. */
  setView(view: View): void {
    if (this.#listening.signal.aborted) return;
    const isOtherModel = view.model !== this.#view.model;
    const isAsBefore = ({ question, lesson }: ActiveRule) =>
      this.#view.rules.some((old) => old.question === question && old.lesson === lesson);
    const changed = view.rules.filter((rule) => !isAsBefore(rule));
    if (isOtherModel || changed.length) {
      this.#queue.cancelAll();
      for (const memo of [...this.#memos.values(), ...this.#posts().map(({ memo }) => memo)]) {
        if (isOtherModel) memo.scores = {};
        for (const { question } of changed) memo.stale.add(question);
      }
    }
    this.#view = view;
    this.#findMuted = mutedMatcher(view.mutedWords);
    this.#standings = standingsOf(view);
    this.#finder.setExample(view.example);
    this.#finder.setFindsPictures(hasPictureRules(view));
    this.#redraw(this.#posts());
    this.#queue.update();
  }

  /** Leaves the page as it would be without the extension. */
  stop(): void {
    this.#listening.abort();
    this.#finder.stop();
    this.feedback.stop();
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

  nearPosts(): Post[] {
    const near = new Set([...this.#near].flatMap((element) => this.#byPart.get(element) ?? []));
    return [...near].filter(({ found }) => !this.#standings.has(found.author));
  }

  postAt(element: Element): Post | undefined {
    for (let at: Element | null = element; at; at = parentOf(at)) {
      const post = this.#byPart.get(at);
      if (post) return post;
    }
    return undefined;
  }

  missingQuestions({ scores, stale, isPicture, unreadable }: Memo): string[] {
    const asked = unreadable ? [] : this.#view.rules.filter((rule) => rule.pictures === isPicture);
    const questions = asked.map(({ question }) => question);
    return questions.filter((question) => !(question in scores) || stale.has(question));
  }

  redrawText(memo: Memo): void {
    this.#redraw(this.#posts().filter((post) => post.memo === memo));
  }

  onScored(memo: Memo): void {
    // A rule that is added later does not veil what the user is reading.
    memo.released = true;
    this.redrawText(memo);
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

  #redraw(posts: Post[]): void {
    this.#slicer.add(each(posts, this.#draw.bind(this)));
  }

  #draw(post: Post): void {
    const { memo, parts, seen } = post;
    if (!seen || this.#byPart.get(parts[0].element) !== post) return;
    const { author = "" } = post.found;
    const standing = this.#standings.get(author);
    const verdict = standing ? verdictOfAuthor(author, standing) : this.#verdictOf(memo);
    post.draw(verdict, !standing && this.#isVeiled(memo), {
      toggle: () => {
        memo.revealed = !memo.revealed;
        this.redrawText(memo);
      },
      wrong: this.feedback.wrong.bind(this.feedback, memo),
      setStanding: (chosen) => {
        memo.revealed = false;
        // A recycled node keeps its cover, so the author is read at the click.
        if (post.found.author) this.feedback.setStanding(post.found.author, chosen);
      },
    });
    this.#tally.changed();
    if (!verdict || standing || memo.reported) return;
    memo.reported = true;
    if (verdict.action !== "badge") this.#tally.covered();
    void tell({ type: "covered", ...subjectOf(memo), verdict, model: this.#view.model });
  }

  #verdictOf(memo: Memo): Verdict | undefined {
    const { rules, mutedAction } = this.#view;
    const heeded = rules.map((rule) => {
      const said = memo.said[rule.question];
      return said === undefined ? rule : { ...rule, corrected: { [memo.hash]: said } };
    });
    const word = memo.isPicture ? undefined : this.#findMuted(memo.text);
    const muted = word === undefined ? [] : [{ name: `Muted word “${word}”`, action: mutedAction }];
    return strictest([...verdictsOf(heeded, memo), ...muted]);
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
        this.redrawText(memo);
      }, left);
    }
    return true;
  }
}

function hasPictureRules({ rules }: View): boolean {
  return rules.some(({ pictures }) => pictures);
}

function standingsOf({ authors }: View): Map<string, Standing> {
  return new Map(authors.map(({ name, standing }) => [name, standing]));
}

function verdictOfAuthor(author: string, standing: Standing): Verdict | undefined {
  return standing === "covered"
    ? { name: `By ${author}`, action: "blur", byAuthor: true }
    : undefined;
}

function* each<Item>(items: Item[], step: (item: Item) => void): Generator {
  for (const item of items) {
    step(item);
    yield;
  }
}
