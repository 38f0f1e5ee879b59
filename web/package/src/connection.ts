import { DeciderError, messageOf, type Failure } from "./errors.js";
import type { Call, FromWorker, Progress, ToWorker } from "./protocol.js";

interface Pending {
  resolve(json: string): void;
  reject(reason: unknown): void;
}

/** A worker whose every call settles: with its result, an abort, or the worker's end. */
export class Connection {
  readonly #worker: Worker;
  readonly #pending = new Map<number, Pending>();
  #lastId = 0;
  #ended: Failure | undefined;

  constructor(onProgress?: (progress: Progress) => void) {
    try {
      // Bundlers recognise exactly this expression.
      this.#worker = new Worker(new URL("./worker.js", import.meta.url), { type: "module" });
    } catch (cause) {
      const message = `a module worker cannot be started here: ${messageOf(cause)}`;
      throw new DeciderError({ code: "worker_failed", message }, { cause });
    }
    this.#worker.onmessage = ({ data }: MessageEvent<FromWorker>) => {
      if (data.type === "progress") onProgress?.(data.progress);
      else if (data.type === "result") this.#pending.get(data.id)?.resolve(data.json);
      else this.#pending.get(data.id)?.reject(new DeciderError(data.failure));
    };
    this.#worker.onerror = (event) => {
      event.preventDefault();
      const cause = event.message || "its script could not be loaded";
      this.end({ code: "worker_failed", message: `the worker stopped: ${cause}` });
    };
  }

  async call(call: Call, signal?: AbortSignal): Promise<string> {
    signal?.throwIfAborted();
    if (this.#ended) throw new DeciderError(this.#ended);
    const id = ++this.#lastId;
    const abort = () => {
      this.#post({ type: "cancel", id });
      this.#pending.get(id)?.reject(signal?.reason);
    };
    signal?.addEventListener("abort", abort);
    try {
      return await new Promise((resolve, reject) => {
        this.#pending.set(id, { resolve, reject });
        this.#post({ ...call, id });
      });
    } finally {
      this.#pending.delete(id);
      signal?.removeEventListener("abort", abort);
    }
  }

  /** Stops the worker, and rejects waiting and later calls with `failure`. */
  end(failure: Failure): void {
    this.#ended ??= failure;
    this.#worker.terminate();
    for (const call of this.#pending.values()) call.reject(new DeciderError(this.#ended));
  }

  #post(message: ToWorker): void {
    this.#worker.postMessage(message);
  }
}
