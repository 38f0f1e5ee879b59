import { errorOf, messageOf, type Failure } from "./errors.js";
import { host } from "./host.js";
import { PendingCalls } from "./pending.js";
import type { Call, CallProgress, FromWorker } from "./protocol.js";
import type { WorkerPort } from "./spawn.js";
import { Threads } from "./threads.js";
import type { LoadOptions } from "./types.js";

export const DISPOSED: Failure = { code: "disposed", message: "this Decider was disposed" };

/**
 * The most workers that one load starts. A GPU kernel that crashes a worker is recorded in storage
 * and skipped by the next, so this limit matters only if storage fails.
 */
const MAX_WORKERS = 6;

export interface Listeners extends Pick<LoadOptions, "onProgress" | "onNotice"> {
  onStep?: (step: string) => void;
}

/** Listens to one call. The call's type decides which kind of `CallProgress` it is given. */
export type OnCallProgress = ((progress: never) => void) | undefined;

/** A worker whose every call settles: with its result, an abort, or the worker's end. */
export class Connection {
  readonly #port: WorkerPort;
  readonly #pending = new PendingCalls<string>();
  /** The progress listeners of running calls, by call id. */
  readonly #watchers = new Map<number, (progress: CallProgress) => void>();
  readonly #threads = new Threads(
    (message) => {
      this.#port.post(message);
    },
    (reason) => {
      this.end({ code: "worker_failed", message: `a thread stopped: ${reason}` });
    },
  );
  #ended: Failure | undefined;
  #isTuning = false;

  constructor({ onProgress, onNotice, onStep }: Listeners = {}) {
    const receive = (message: FromWorker) => {
      if (this.#ended) return;
      if (message.type === "progress") onProgress?.(message.progress);
      else if (message.type === "notice" && onNotice) onNotice(message.notice);
      else if (message.type === "notice") console.warn(`decider-wgpu: ${message.notice.message}`);
      else if (message.type === "tuning") this.#isTuning = message.running;
      else if (message.type === "step") onStep?.(message.step);
      else if (message.type === "callProgress") this.#watchers.get(message.id)?.(message.progress);
      else if (message.type === "ended") {
        const { culprit, failure } = message;
        if (culprit) this.#pending.reject(culprit.id, errorOf(culprit.failure));
        this.end(failure);
      } else if (message.type === "result") this.#pending.resolve(message.id, message.json);
      else if (message.type === "failure")
        this.#pending.reject(message.id, errorOf(message.failure));
      else if (message.type === "startThreads") this.#threads.start(message);
    };
    try {
      this.#port = host.spawn(receive, (reason) => {
        this.end({ code: "worker_failed", message: `the worker stopped: ${reason}` });
      });
    } catch (cause) {
      const message = `a module worker cannot be started here: ${messageOf(cause)}`;
      throw errorOf({ code: "worker_failed", message }, { cause });
    }
  }

  /** Runs `work` on a new worker, and then ends the worker. */
  static async during<T>(
    work: (connection: Connection) => Promise<T>,
    listeners?: Listeners,
  ): Promise<T> {
    return Connection.open(async (connection) => {
      const result = await work(connection);
      connection.end(DISPOSED);
      return result;
    }, listeners);
  }

  /**
   * Runs `work` on a new worker, which is kept unless `work` fails. If a trial of a GPU kernel
   * crashes the worker, `work` starts again on another, which skips that kernel.
   */
  static async open<T>(
    work: (connection: Connection) => Promise<T>,
    listeners?: Listeners,
  ): Promise<T> {
    for (let workers = 1; ; workers++) {
      const connection = new Connection(listeners);
      try {
        return await work(connection);
      } catch (error) {
        const wasKilled = connection.#isTuning && (connection.#ended ?? DISPOSED) !== DISPOSED;
        connection.end(DISPOSED);
        if (!wasKilled || workers === MAX_WORKERS) throw error;
      }
    }
  }

  get ended(): boolean {
    return this.#ended !== undefined;
  }

  async call<Result>(
    call: Call,
    signal?: AbortSignal,
    onProgress?: OnCallProgress,
  ): Promise<Result> {
    signal?.throwIfAborted();
    if (this.#ended) throw errorOf(this.#ended);
    let own = 0;
    const send = (id: number) => {
      if (onProgress) this.#watchers.set((own = id), onProgress as (one: CallProgress) => void);
      this.#port.setBusy(true);
      this.#port.post({ ...call, id });
    };
    const cancel = (id: number) => {
      this.#port.post({ type: "cancel", id });
    };
    try {
      return JSON.parse(await this.#pending.add(send, cancel, signal)) as Result;
    } finally {
      this.#watchers.delete(own);
      this.#port.setBusy(this.#pending.size > 0);
    }
  }

  /** Stops the worker and its threads, and rejects waiting and later calls with `failure`. */
  end(failure: Failure): void {
    this.#ended ??= failure;
    this.#port.terminate();
    this.#threads.endAll();
    this.#pending.rejectAll(errorOf(this.#ended));
  }
}
