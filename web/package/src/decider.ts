import { Connection } from "./connection.js";
import { invalidField, invalidOption } from "./errors.js";
import { fetchFrom } from "./fetch.js";
import type { FitOptions, FitRequest, FitResult, Table } from "./fit.js";
import { host } from "./host.js";
import { formOf, readParts, type Form } from "./images.js";
import type { Asking } from "./protocol.js";
import { serialize } from "./serialize.js";
import { Session } from "./session.js";
import { resolve, settingsOf } from "./settings.js";
import { unlessAborted } from "./signals.js";
import { bytesOf } from "./stored.js";
import { underOwnNames, type Named } from "./surrogates.js";
import type * as types from "./types.js";
import type { Content, Questions, SystemOneRequest, SystemOneResponse } from "./wire.js";

/** How many of `systemOneMany`'s states wait in the worker at a time. */
const STATES_IN_FLIGHT = 64;

/** A model in a worker of its own. */
export class Decider {
  /** Serves the System One API without a server: for the `fetch` option of TypeSafe's SDK. */
  readonly fetch: typeof fetch = (input, init) => {
    const answer = (form: Form, signal: AbortSignal) => this.#answer(form, { signal });
    return fetchFrom({ ...this.#session.description, answer }, input, init);
  };
  readonly #session: Session;
  #fitChange = Promise.resolve();

  private constructor(session: Session) {
    this.#session = session;
  }

  /**
   * Where a page serves the package's `dist/worker.js`, with the rest of the package's folder around
   * it. Only a bundler that leaves workers out, such as esbuild, makes this necessary. Node ignores it.
   */
  static get workerUrl(): URL | undefined {
    return host.workerUrl;
  }

  static set workerUrl(address: string | URL | undefined) {
    host.workerUrl = address === undefined ? undefined : resolve(address);
  }

  /**
   * Loads `"mini"`, `"starter"`, a Hub id (`org/name[@revision]`), or the URL of a folder that
   * `decider-wgpu convert` wrote. Begin a relative URL with `./`, or it may pass for a Hub id.
   */
  static async load(
    model: string | URL = "starter",
    options: types.LoadOptions = {},
  ): Promise<Decider> {
    const settings = settingsOf(model, options);
    for (const name of ["fit", "policy"] as const) {
      if (options[name] != null) settings[name] = await bytesOf(name, options[name]);
    }
    return new Decider(await Session.open(settings, options, options.signal));
  }

  /** What `load` would take, and whether this device can run it. It fetches no weights. */
  static async inspect(
    model: string | URL = "starter",
    options: types.ModelOptions = {},
  ): Promise<types.Inspection> {
    const settings = settingsOf(model, options);
    return Connection.during((worker) =>
      worker.call({ type: "inspect", settings }, options.signal),
    );
  }

  /** The models in this origin's storage, including unfinished downloads. */
  static listCached({ signal }: types.Abortable = {}): Promise<types.CachedModel[]> {
    return Connection.during((worker) => worker.call({ type: "listCached" }, signal));
  }

  /** Deletes the model with this `key` from `listCached`, or all. Returns how many there were. */
  static deleteCached(key?: string, { signal }: types.Abortable = {}): Promise<number> {
    return Connection.during((worker) => worker.call({ type: "deleteCached", key }, signal));
  }

  get model(): types.ModelInfo {
    return this.#session.description.model;
  }

  get device(): types.DeviceInfo {
    return this.#session.description.device;
  }

  /**
   * Answers every question about the state. Calls may overlap, and then share forward passes.
   * JSON text is passed on as it is, which keeps spellings that JavaScript loses, such as `1.0`.
   */
  async systemOne<const Asked extends Questions = Questions>(
    request: SystemOneRequest<Asked> | string,
    options: types.AskOptions = {},
  ): Promise<SystemOneResponse<Asked>> {
    return this.#answer(formOf(request), options);
  }

  /** Asks the same questions about each state. If one fails, the call does, and the rest stop. */
  async systemOneMany<const Asked extends Questions = Questions>(
    request: { readonly states: readonly Content[]; readonly questions: Asked },
    { signal, priority }: types.CallOptions = {},
  ): Promise<SystemOneResponse<Asked>[]> {
    const { states, questions } = request;
    if (!(Array.isArray as (value: unknown) => boolean)(states)) {
      throw invalidField(["states"], "expected an array");
    }
    const pictures = ["images", "assets"].find((field) => Reflect.get(request, field) != null);
    if (pictures) throw invalidField([pictures], "they belong to one state, so use systemOne");
    const responses: SystemOneResponse<Asked>[] = [];
    const waiting = [...states].entries();
    // Each lane has its own signal, because Node warns when one signal has many listeners.
    const lanes = Array.from({ length: STATES_IN_FLIGHT }, () => new AbortController());
    const run = async ({ signal }: AbortController) => {
      for (const [index, state] of waiting) {
        responses[index] = await this.systemOne({ state, questions }, { signal, priority });
      }
    };
    try {
      signal?.throwIfAborted();
      await unlessAborted(Promise.all(lanes.map(run)), signal);
      return responses;
    } finally {
      for (const lane of lanes) lane.abort();
    }
  }

  /** How many tokens a request takes and whether it would be cut, without running the model. */
  async countTokens(
    request: SystemOneRequest | string,
    { signal }: types.Abortable = {},
  ): Promise<types.TokenCount> {
    return this.#ask("countTokens", formOf(request), { signal, priority: Infinity });
  }

  /**
   * Runs the model over the examples, and learns a small correction for each question that it
   * clearly helps. The answers change only once the result's `file` is given to `useFit` or `load`.
   */
  async fit<const Asked extends Questions = Questions>(
    request: FitRequest<Asked>,
    { signal, priority = 0, onProgress }: FitOptions = {},
  ): Promise<FitResult> {
    checkPriority(priority);
    const { body } = serialize(request);
    return this.#session.call({ type: "fit", body, priority }, signal, onProgress);
  }

  /**
   * From now on, corrects the answers with this fit and no other. With no argument, only a fit in
   * the model's folder applies. With null, no fit does.
   */
  async useFit(file?: types.StoredFile | null): Promise<void> {
    // Changes are queued, so that the last call wins even if an earlier file is slower to read.
    const change = async () =>
      this.#session.useFit(file == null ? file : await bytesOf("fit", file));
    await (this.#fitChange = this.#fitChange.then(change, change));
  }

  /** Reads CSV, TSV, JSON Lines or a JSON array as the binary does. A `File`'s name helps to tell which. */
  async readRows(file: types.StoredFile, { signal }: types.Abortable = {}): Promise<Table> {
    const [{ name = "rows" }, bytes] = [
      Object(file) as { name?: string },
      await bytesOf("the file", file),
    ];
    return this.#session.call({ type: "readRows", name, bytes }, signal);
  }

  /**
   * Hashes the stored files again, and checks this device against the answers that were recorded
   * at conversion or published for the model. A failed check is in the report, not an error.
   */
  verify({ signal }: types.Abortable = {}): Promise<types.Verification> {
    return this.#session.call({ type: "verify" }, signal);
  }

  /** Frees the model, its worker and its threads. Waiting and later calls are rejected. */
  dispose(): void {
    this.#session.dispose();
  }

  async #answer<Asked extends Questions>(
    form: Form,
    options: types.AskOptions,
  ): Promise<SystemOneResponse<Asked>> {
    const started = performance.now();
    const response = await this.#ask<SystemOneResponse<Asked>>("systemOne", form, options);
    return { ...response, latency_ms: Math.round((performance.now() - started) * 100) / 100 };
  }

  async #ask<Result extends Named>(
    type: Asking["type"],
    { body, images, renamed }: Form,
    { signal, priority = 0, onProgress }: types.AskOptions,
  ): Promise<Result> {
    checkPriority(priority);
    const parts = await readParts(images);
    const asking = { type, body, parts, priority, isWatched: Boolean(onProgress) };
    const call = this.#session.call<Result>(asking, signal, onProgress);
    return renamed?.size ? underOwnNames(renamed, call) : call;
  }
}

function checkPriority(priority: unknown): void {
  if (typeof priority !== "number" || Number.isNaN(priority)) {
    throw invalidOption("priority is not a number");
  }
}
