import { Connection, DISPOSED, type Listeners, type OnCallProgress } from "./connection.js";
import { errorOf } from "./errors.js";
import type { Call, Description, Settings } from "./protocol.js";
import { unlessAborted } from "./signals.js";

/** A loaded model. When its worker or its device has ended, the next call loads it again. */
export class Session {
  /** `open` sets this before it returns. */
  description!: Description;
  readonly #settings: Settings;
  readonly #listeners: Listeners;
  #connection: Connection | undefined;
  /** Present while the model is being loaded again. */
  #reloading: Promise<void> | undefined;
  #disposed = false;

  private constructor(settings: Settings, listeners: Listeners) {
    this.#settings = {
      ...settings,
      cache: settings.cache === "off" ? "off" : "use",
      isReload: true,
    };
    this.#listeners = listeners;
  }

  static async open(
    settings: Settings,
    listeners: Listeners,
    signal?: AbortSignal,
  ): Promise<Session> {
    const session = new Session(settings, listeners);
    await session.#load(settings, { signal });
    return session;
  }

  async call<Result>(
    call: Call,
    signal?: AbortSignal,
    onProgress?: OnCallProgress,
  ): Promise<Result> {
    signal?.throwIfAborted();
    if (this.#connection?.ended && !this.#disposed) {
      this.#reloading ??= this.#load(this.#settings, this.description.model).finally(
        () => (this.#reloading = undefined),
      );
    }
    if (this.#reloading) await unlessAborted(this.#reloading, signal);
    if (this.#disposed || !this.#connection) throw errorOf(DISPOSED);
    return this.#connection.call(call, signal, onProgress);
  }

  /** Applies the fit, and remembers it for any worker that replaces the current one. */
  async useFit(fit: Settings["fit"]): Promise<void> {
    this.description = await this.call({ type: "useFit", fit });
    this.#settings.fit = fit;
  }

  dispose(): void {
    this.#disposed = true;
    this.#connection?.end(DISPOSED);
  }

  /** Loads the model in a new worker. With `id`, it fails if the model is no longer the same. */
  async #load(
    settings: Settings,
    { id, signal }: { id?: string; signal?: AbortSignal },
  ): Promise<void> {
    await Connection.open(async (connection) => {
      this.#connection = connection;
      const loaded = await connection.call<Description>({ type: "load", settings }, signal);
      if (id !== undefined && loaded.model.id !== id) {
        const message = "another model is now at this one's address; load it anew to use it";
        throw errorOf({ code: "invalid_model", message });
      }
      this.description = loaded;
      if (loaded.isStored) persistStorage();
    }, this.#listeners);
  }
}

/** Asks the browser not to evict the model when its disk fills. Only a page may ask, not a worker. */
function persistStorage(): void {
  const { navigator } = globalThis as { navigator?: { storage?: Partial<StorageManager> } };
  // Nothing waits for the answer, which may have to come from the user.
  navigator?.storage?.persist?.().catch(() => undefined);
}
