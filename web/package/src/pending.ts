interface Settlers<Result> {
  resolve(result: Result): void;
  reject(reason: unknown): void;
}

/** Calls that wait for another thread's reply, by id. A reply to a call that has settled is ignored. */
export class PendingCalls<Result> {
  readonly #calls = new Map<number, Settlers<Result>>();
  #lastId = 0;

  get size(): number {
    return this.#calls.size;
  }

  /** Sends a call and waits for its reply. An abort rejects at once, and calls `cancel` with its id. */
  async add(
    send: (id: number) => void,
    cancel: (id: number) => void,
    signal?: AbortSignal,
  ): Promise<Result> {
    signal?.throwIfAborted();
    const id = ++this.#lastId;
    const abort = () => {
      this.reject(id, signal?.reason);
      cancel(id);
    };
    signal?.addEventListener("abort", abort);
    try {
      return await new Promise((resolve, reject) => {
        this.#calls.set(id, { resolve, reject });
        send(id);
      });
    } finally {
      this.#calls.delete(id);
      signal?.removeEventListener("abort", abort);
    }
  }

  resolve(id: number, result: Result): void {
    this.#calls.get(id)?.resolve(result);
  }

  reject(id: number, reason: unknown): void {
    this.#calls.get(id)?.reject(reason);
  }

  rejectAll(reason: unknown): void {
    for (const call of this.#calls.values()) call.reject(reason);
  }
}
