/** Feeds waiting requests to the engine: by priority, and as many to a pass as fit. */

import type { Engine, JobHost } from "../../wasm/decider_wasm.js";
import type { Failure } from "../errors.js";
import type { ToWorker } from "../protocol.js";

type Item =
  | (ToWorker & { type: "systemOne" | "countTokens" })
  /** Work that needs the engine to itself. `proceed` says whether it is still wanted. */
  | { type: "alone"; id: number; priority: number; work(host: JobHost): Promise<string> };

export type Outcome = { json: string } | { failure: Failure };

export class Queue {
  readonly #engine: Engine;
  readonly #settle: (id: number, outcome: Outcome) => void;
  readonly #toFailure: (error: unknown) => Failure;
  /** Highest priority first, and oldest first among equals. */
  #waiting: Item[] = [];
  #running: Item[] = [];
  #busy = false;

  constructor(
    engine: Engine,
    settle: (id: number, outcome: Outcome) => void,
    toFailure: (error: unknown) => Failure,
  ) {
    this.#engine = engine;
    this.#settle = settle;
    this.#toFailure = toFailure;
  }

  add(item: Item): void {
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
  }

  async #drain(): Promise<void> {
    this.#busy = true;
    await hearMessages();
    while (this.#waiting.length) {
      const job = (this.#running = this.#offer());
      if (job.length) await this.#run(job);
      await hearMessages();
    }
    this.#busy = false;
  }

  #offer(): Item[] {
    const job: Item[] = [];
    for (let item = this.#waiting[0]; item; item = this.#waiting[0]) {
      try {
        if (item.type === "alone") return job.length ? job : this.#waiting.splice(0, 1);
        if (item.type === "countTokens")
          this.#settle(item.id, { json: this.#engine.countTokens(item.body) });
        else if (this.#engine.offer(item.body)) job.push(item);
        else break;
      } catch (error) {
        this.#settle(item.id, { failure: this.#toFailure(error) });
      }
      this.#waiting.shift();
    }
    return job;
  }

  async #run(job: Item[]): Promise<void> {
    const proceed = () => hearMessages().then(() => this.#running.length > 0);
    const answer = async (): Promise<Outcome[]> =>
      job[0]?.type === "alone"
        ? [{ json: await job[0].work({ proceed }) }]
        : (JSON.parse(await this.#engine.answer({ proceed })) as Outcome[]);
    const outcomes = await answer().catch((error: unknown) =>
      job.map(() => ({ failure: this.#toFailure(error) })),
    );
    for (const [index, outcome] of outcomes.entries()) this.#settle(job[index]?.id ?? 0, outcome);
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
