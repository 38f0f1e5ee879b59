import { Connection } from "./connection.js";
import { DeciderError, type Failure } from "./errors.js";
import type { Description, DeviceChoice, DeviceInfo, ModelInfo, Progress } from "./protocol.js";
import { serialize } from "./serialize.js";
import type { Questions, SystemOneRequest, SystemOneResponse } from "./wire.js";

export interface CallOptions {
  /** Rejects the call with the signal's reason, and stops its work after the current pass. */
  signal?: AbortSignal;
}

export interface LoadOptions extends CallOptions {
  /** By default `"auto"`. */
  device?: DeviceChoice;
  /** Refuse a prompt that does not fit the model's window, instead of cutting it. */
  strictWindow?: boolean;
  onProgress?: (progress: Progress) => void;
}

const DISPOSED: Failure = { code: "disposed", message: "this Decider was disposed" };

/** A model in a worker of its own. */
export class Decider {
  readonly model: ModelInfo;
  readonly device: DeviceInfo;
  readonly #connection: Connection;

  private constructor(connection: Connection, { model, device }: Description) {
    this.#connection = connection;
    this.model = model;
    this.device = device;
  }

  /** Loads the folder at `url`, as written by `decider-wgpu convert`. */
  static async load(url: string | URL, options: LoadOptions = {}): Promise<Decider> {
    const { device, strictWindow, onProgress, signal } = options;
    const connection = new Connection(onProgress);
    try {
      const call = { type: "load", url: manifestUrl(url), device, strictWindow } as const;
      const description = await connection.call(call, signal);
      return new Decider(connection, JSON.parse(description) as Description);
    } catch (error) {
      connection.end(DISPOSED);
      throw error;
    }
  }

  /**
   * Answers every question about the state. Calls may overlap; they run in order.
   * JSON text is passed on as it is, which keeps spellings that JavaScript loses, such as `1.0`.
   */
  async systemOne<const Asked extends Questions = Questions>(
    request: SystemOneRequest<Asked> | string,
    { signal }: CallOptions = {},
  ): Promise<SystemOneResponse<Asked>> {
    const started = performance.now();
    const body = typeof request === "string" ? request : serialize(request);
    const json = await this.#connection.call({ type: "systemOne", body }, signal);
    const latency_ms = Math.round((performance.now() - started) * 100) / 100;
    return { ...(JSON.parse(json) as SystemOneResponse<Asked>), latency_ms };
  }

  /** Frees the model and its worker. Waiting and later calls are rejected. */
  dispose(): void {
    this.#connection.end(DISPOSED);
  }
}

/** Resolved here, because in the worker a relative URL would start from the worker's script. */
function manifestUrl(folder: string | URL): string {
  const base = typeof document === "undefined" ? location.href : document.baseURI;
  if (!URL.canParse(folder, base)) {
    throw new DeciderError({ code: "invalid_option", message: `${String(folder)} is not a URL` });
  }
  const url = new URL(folder, base);
  url.pathname = url.pathname.replace(/\/?$|\/manifest\.json$/, "/manifest.json");
  return url.href;
}
