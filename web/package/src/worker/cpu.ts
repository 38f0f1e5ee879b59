/** How many threads a worker's CPU kernels get, and what it says when they are fewer than asked. */

import { messageOf } from "../errors.js";
import type { FromWorker } from "../protocol.js";
import { CpuModule } from "./cpu-module.js";

/** Beyond this, the work that one thread must do alone leaves little for more threads to gain. */
const MAX_DEFAULT_THREADS = 16;
/** A load waits this long for threads that neither start nor fail. */
const START_MS = 10_000;

const NOT_ISOLATED =
  "this page is not cross-origin isolated; for more, serve it and its scripts with the headers " +
  "Cross-Origin-Opener-Policy: same-origin and Cross-Origin-Embedder-Policy: require-corp";

/** The platform's support for threads. */
export interface Cores {
  /** The threads to use if the caller names no number. */
  spare(): number;
  /** Whether threads may share memory. */
  canShare: boolean;
}

export class Cpu {
  module: CpuModule | undefined;
  readonly #cores: Cores;
  readonly #post: (message: FromWorker) => void;
  /** Why there are fewer threads than there could be. */
  #obstacle: string | undefined;
  #hasHelpers = false;
  /** Called when the page reports on a helper thread, with `failure` if it did not start. */
  onStarted: (failure?: string) => void = () => undefined;

  constructor(cores: Cores, post: (message: FromWorker) => void) {
    [this.#cores, this.#post] = [cores, post];
  }

  /** Opens the best module that works here. If `isPlan`, its threads are counted but not started. */
  async open(asked: number | undefined, isPlan: boolean): Promise<void> {
    const threads = asked ?? Math.max(1, Math.min(this.#cores.spare(), MAX_DEFAULT_THREADS));
    if (!this.#cores.canShare) {
      if (asked !== 1) this.#obstacle = NOT_ISOLATED;
    } else if (threads > 1) {
      try {
        this.module = await CpuModule.open(true);
        if (this.module && isPlan) this.module.threads = threads;
        else if (this.module) await this.#start(this.module, threads - 1);
      } catch (error) {
        this.#obstacle = `threads cannot be started here: ${messageOf(error)}`;
      }
    }
    // The main wasm module has the same kernels, so a load goes on if the CPU module fails.
    this.module ??= await CpuModule.open(false).catch(() => undefined);
  }

  /** Ends the helpers, for a model that a GPU runs. */
  dismiss(): void {
    if (this.#hasHelpers) this.module?.dismiss();
    this.#hasHelpers = false;
  }

  /** Tells the page why threads are missing, if any are. */
  explain(): void {
    if (this.#obstacle === undefined) return;
    const threads = this.module?.threads ?? 1;
    const count = threads === 1 ? "one thread" : `${threads} threads`;
    const message = `the CPU answers on ${count}, because ${this.#obstacle}`;
    this.#post({ type: "notice", notice: { code: "fewer_threads", message } });
  }

  async #start(module: CpuModule, helpers: number): Promise<void> {
    this.#post(module.callFor(helpers));
    this.#hasHelpers = true;
    let [waiting, timer] = [helpers, undefined as ReturnType<typeof setTimeout> | undefined];
    await new Promise<void>((resolve, reject) => {
      timer = setTimeout(reject, START_MS, new Error("a thread took too long"));
      this.onStarted = (failure) => {
        if (failure === undefined) module.threads++;
        else this.#obstacle = `a thread could not be started: ${failure}`;
        if (--waiting === 0) resolve();
      };
    }).finally(() => {
      clearTimeout(timer);
    });
  }
}
