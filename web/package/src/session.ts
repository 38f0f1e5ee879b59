import { Connection, DISPOSED, type Listeners } from "./connection.js";
import { errorOf } from "./errors.js";
import type { Call, Description, Settings } from "./protocol.js";
import { unlessAborted } from "./signals.js";

/** A loaded model. When its worker or its device has ended, the next call loads it again. */
export class Session {
  description: Description;
  readonly #settings: Settings;
  readonly #listeners: Listeners;
  #connection: Connection;
  /** Present while the model is being loaded again. */
  #reloading: Promise<void> | undefined;
  #disposed = false;

  private constructor(
    connection: Connection,
    description: Description,
    settings: Settings,
    listeners: Listeners,
  ) {
    this.#connection = connection;
    this.description = description;
    this.#settings = { ...settings, cache: settings.cache === "off" ? "off" : "use" };
    this.#listeners = listeners;
  }

  static async open(
    settings: Settings,
    listeners: Listeners,
    signal?: AbortSignal,
  ): Promise<Session> {
    const connection = new Connection(listeners);
    try {
      const description = await connection.call<Description>({ type: "load", settings }, signal);
      return new Session(connection, description, settings, listeners);
    } catch (error) {
      connection.end(DISPOSED);
      throw error;
    }
  }

  async call<Result>(call: Call, signal?: AbortSignal): Promise<Result> {
    signal?.throwIfAborted();
    if (this.#connection.ended && !this.#disposed) {
      this.#reloading ??= this.#reload().finally(() => (this.#reloading = undefined));
    }
    if (this.#reloading) await unlessAborted(this.#reloading, signal);
    if (this.#disposed) throw errorOf(DISPOSED);
    return this.#connection.call(call, signal);
  }

  dispose(): void {
    this.#disposed = true;
    this.#connection.end(DISPOSED);
  }

  async #reload(): Promise<void> {
    const connection = (this.#connection = new Connection(this.#listeners));
    try {
      const loaded = await connection.call<Description>({ type: "load", settings: this.#settings });
      if (loaded.model.id !== this.description.model.id) {
        const message = "another model is now at this one's address; load it anew to use it";
        throw errorOf({ code: "invalid_model", message });
      }
      this.description = loaded;
    } catch (error) {
      connection.end(DISPOSED);
      throw error;
    }
  }
}
