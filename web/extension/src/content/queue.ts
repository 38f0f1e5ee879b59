/** Has the posts near the viewport judged: those in sight first, and none that has scrolled away. */

import type { Client } from "../client.js";
import { pixelsOf } from "./pictures.js";
import type { Memo, Post } from "./post.js";

/** Enough to fill the model's passes. Fewer go out of sight, to be done soon if the user scrolls. */
const IN_FLIGHT = { inSight: 16, outOfSight: 3 };
/** Posts that come together are sent together, and a page that flies past sends nothing. */
const SETTLE_MS = 30;
const RETRY_MS = { first: 2000, longest: 60_000 };

export interface QueueHost {
  /** `model` is the model's id. */
  readonly view: { model: string };
  /** The posts near the viewport that the rules decide on. */
  nearPosts(): Iterable<Post>;
  missingQuestions(memo: Memo): string[];
  onScored(memo: Memo): void;
  onFailure(): void;
}

export class Queue {
  /** Whether the last job failed. Nothing is veiled until one succeeds. */
  failing = false;
  readonly #inFlight = new Map<Memo, AbortController>();
  #timer: ReturnType<typeof setTimeout> | undefined;
  #retryMs = RETRY_MS.first;

  constructor(
    private readonly client: Client,
    private readonly host: QueueHost,
  ) {}

  /** Call it when the posts, the rules or the viewport have changed. */
  update(): void {
    this.#timer ??= setTimeout(this.#send.bind(this), SETTLE_MS);
  }

  cancelAll(): void {
    clearTimeout(this.#timer);
    this.#timer = undefined;
    for (const job of this.#inFlight.values()) job.abort();
    this.#inFlight.clear();
  }

  #send(): void {
    this.#timer = undefined;
    // By text, its first post in sight.
    const wanted = new Map<Memo, { post: Post; depth: number }>();
    for (const post of document.hidden ? [] : this.host.nearPosts()) {
      if (!this.host.missingQuestions(post.memo).length) continue;
      const [depth, first] = [post.depth ?? Infinity, wanted.get(post.memo)];
      if (!first || depth < first.depth) wanted.set(post.memo, { post, depth });
    }
    for (const [memo, job] of this.#inFlight) {
      if (!wanted.has(memo) && this.#inFlight.delete(memo)) job.abort();
    }
    for (const { post, depth } of [...wanted.values()].sort((a, b) => a.depth - b.depth || 0)) {
      const inSight = depth < Infinity;
      if (this.#inFlight.size >= IN_FLIGHT[inSight ? "inSight" : "outOfSight"]) break;
      if (!this.#inFlight.has(post.memo)) void this.#judge(post, Number(inSight));
    }
  }

  async #judge({ memo, found }: Post, priority: number): Promise<void> {
    const [job, { model }] = [new AbortController(), this.host.view];
    const [text, questions] = [memo.text, this.host.missingQuestions(memo)];
    this.#inFlight.set(memo, job);
    const picture = "address" in found ? await pixelsOf(found) : undefined;
    memo.unreadable = memo.isPicture && !picture;
    const scored =
      !memo.unreadable &&
      (await this.client
        .call({ model, text, picture, questions, priority }, job.signal)
        .catch(() => undefined));
    if (job.signal.aborted) return;
    if (scored) {
      [this.failing, this.#retryMs] = [false, RETRY_MS.first];
      Object.assign(memo, { hash: scored.hash, scores: { ...memo.scores, ...scored.scores } });
      for (const question of questions) memo.stale.delete(question);
    } else if (!memo.unreadable) {
      this.#fail();
      return;
    }
    this.#inFlight.delete(memo);
    this.host.onScored(memo);
    this.update();
  }

  #fail(): void {
    this.cancelAll();
    this.failing = true;
    this.#timer = setTimeout(this.#send.bind(this), this.#retryMs);
    this.#retryMs = Math.min(2 * this.#retryMs, RETRY_MS.longest);
    this.host.onFailure();
  }
}
