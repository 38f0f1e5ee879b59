/** Feeds waiting requests to the engine: by priority, and as many to a pass as fit. */

import type { JobHost } from "../../wasm/decider_wasm.js";
import { toFailure, type Failure } from "../errors.js";
import type { Asking } from "../protocol.js";
import type { Model } from "./model.js";

type Request = Asking & { id: number };

/** Work that needs the engine to itself. `proceed` says whether it is still wanted. */
interface Alone {
  type: "alone";
  id: number;
  priority: number;
  work(host: JobHost): Promise<unknown>;
}

export type Outcome = { json: string } | { failure: Failure };

export class Queue {
  readonly #model: Model;
  readonly #settle: (id: number, outcome: Outcome) => void;
  /** Highest priority first, and oldest first among equals. */
  #waiting: (Request | Alone)[] = [];
  #running: (Request | Alone)[] = [];
  #busy = false;
  /** Present while the tower is loaded for the request with this id. */
  #towerLoad: { id: number; stop: AbortController } | undefined;
  readonly #host: JobHost = { proceed: () => hearMessages().then(() => this.#running.length > 0) };

  constructor(model: Model, settle: (id: number, outcome: Outcome) => void) {
    this.#model = model;
    this.#settle = settle;
  }

  add(item: Request | Alone): void {
    this.#waiting.splice(
      this.#waiting.findLastIndex((other) => other.priority >= item.priority) + 1,
      0,
      item,
    );
    if (!this.#busy) void this.#drain();
  }

  cancel(id: number): void {
    this.#waiting = this.#waiting.filter((item) => item.id !== id);
    this.#running = this.#running.filter((item) => item.id !== id);
    if (this.#towerLoad?.id === id) this.#towerLoad.stop.abort();
  }

  async #drain(): Promise<void> {
    this.#busy = true;
    await hearMessages();
    while (this.#waiting.length) {
      const { job, needsTower } = this.#offer();
      const [next] = this.#waiting;
      if (job.length) await this.#answer(job);
      else if (needsTower) await this.#loadTower(needsTower);
      else if (next?.type === "alone") await this.#runAlone(next);
      await hearMessages();
    }
    this.#busy = false;
  }

  /** Takes the requests of the next job. One that needs the tower ends it, and goes on waiting. */
  #offer(): { job: Request[]; needsTower?: Request } {
    const [{ engine }, job] = [this.#model, [] as Request[]];
    for (let item = this.#waiting[0]; item && item.type !== "alone"; item = this.#waiting[0]) {
      try {
        if (item.type === "countTokens") {
          this.#settle(item.id, { json: engine.countTokens(item.body, item.parts) });
        } else if (!engine.offer(item.body, item.parts)) break;
        else if (engine.lacksVision()) {
          engine.withdraw();
          for (const { body, parts } of job) engine.offer(body, parts);
          return { job, needsTower: item };
        } else job.push(item);
      } catch (error) {
        this.#fail(item, error);
      }
      this.#waiting.shift();
    }
    return { job };
  }

  async #answer(job: Request[]): Promise<void> {
    this.#running = job;
    try {
      const outcomes = JSON.parse(await this.#model.engine.answer(this.#host)) as Outcome[];
      for (const [at, outcome] of outcomes.entries()) this.#settle(job[at]?.id ?? 0, outcome);
    } catch (error) {
      for (const request of job) this.#fail(request, error);
    }
  }

  async #loadTower(request: Request): Promise<void> {
    const { stop } = (this.#towerLoad = { id: request.id, stop: new AbortController() });
    try {
      await this.#model.loadVision(stop.signal);
    } catch (error) {
      this.cancel(request.id);
      this.#fail(request, error);
    }
    this.#towerLoad = undefined;
  }

  async #runAlone(item: Alone): Promise<void> {
    this.#running = this.#waiting.splice(0, 1);
    try {
      this.#settle(item.id, { json: JSON.stringify(await item.work(this.#host)) });
    } catch (error) {
      this.#fail(item, error);
    }
  }

  #fail({ id }: { id: number }, error: unknown): void {
    this.#settle(id, { failure: this.#model.advised(toFailure(error)) });
  }
}

/**
 * Lets the messages that have arrived be handled: the CPU kernels never wait, so nothing else
 * would. A timer could add 4 ms.
 */
function hearMessages(): Promise<void> {
  const { port1, port2 } = new MessageChannel();
  return new Promise((resolve) => {
    port1.onmessage = () => {
      port1.close();
      resolve();
    };
    port2.postMessage(null);
  });
}
