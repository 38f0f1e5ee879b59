/** The one model that serves every tab. */

import { Decider, noul, RequestError } from "decider-wgpu";
import { messageOf } from "decider-wgpu/internal";
import type { Model } from "../core/settings.js";
import { passagesOf, plain } from "../core/text.js";
import { HEARTBEAT_MS, type EngineJob, type EngineResult } from "../protocol.js";
import type { EngineStatus, Judging } from "../protocol.js";
import { joinFits, learn } from "./fits.js";

/** An unused model gives its memory back after this long. */
const IDLE_MS = 10 * 60_000;
/** With work in hand and no progress for this long, the worker or its GPU has hung. */
const STALL_MS = 3 * 60_000;

interface Loaded {
  /** The model as JSON. */
  key: string;
  decider: Promise<Decider>;
  unload: AbortController;
  /** The lessons that the decider has, or is about to have, and the change that gives it them. */
  fitted?: { lessons: string; change: Promise<void> };
}

export class Engine {
  status: EngineStatus = { state: "asleep" };
  onStatus: (status: EngineStatus) => void = () => undefined;
  #loaded: Loaded | undefined;
  readonly #jobs = new Set<EngineJob>();
  #idleMs = 0;
  /** Time with work in hand since anything was achieved. Jobs that come and go do not reset it. */
  #stalledMs = 0;

  constructor() {
    setInterval(() => {
      if (this.#jobs.size) {
        this.#stalledMs += HEARTBEAT_MS;
        if (this.#stalledMs > STALL_MS) this.#unload({ state: "failed", message: "It hung." });
        else this.onStatus(this.status);
      } else if (this.#loaded && (this.#idleMs += HEARTBEAT_MS) > IDLE_MS) {
        this.#unload({ state: "asleep" });
      }
    }, HEARTBEAT_MS);
  }

  readonly work = async (job: EngineJob, signal: AbortSignal): Promise<EngineResult> => {
    const outranks = (other: EngineJob) =>
      other.model.id !== job.model.id && other.priority > job.priority;
    if ([...this.#jobs].some(outranks)) throw new Error("Another model is being tested.");
    const loaded = this.#load(job.model);
    this.#jobs.add(job);
    this.#idleMs = 0;
    try {
      const decider = await loaded.decider;
      const onProgress = () => (this.#stalledMs = 0);
      const { model, priority } = job;
      const result = await ("course" in job
        ? learn(decider, model.id, job.course, { signal, priority, onProgress })
        : judge(decider, loaded, job, signal));
      onProgress();
      return result;
    } catch (error) {
      const ownFault = error === signal.reason || error instanceof RequestError;
      if (!ownFault && this.#loaded === loaded) {
        this.#unload({ state: "failed", message: messageOf(error) });
      }
      throw error;
    } finally {
      this.#jobs.delete(job);
    }
  };

  #load(model: Model): Loaded {
    const key = JSON.stringify([model.id, model.source, model.hub, model.device, model.vision]);
    if (this.#loaded?.key === key) return this.#loaded;
    this.#unload({ state: "loading" });
    const unload = new AbortController();
    return (this.#loaded = { key, unload, decider: this.#fromStorage(model, unload.signal) });
  }

  async #fromStorage(model: Model, signal: AbortSignal): Promise<Decider> {
    const { source, hub, device, vision, id } = model;
    const gone = new Error(
      "The model is missing from storage, or damaged. Set it up again in the options.",
    );
    // Only the user starts a download. The package would start one to mend a damaged file.
    const isInside = source === "mini";
    // `inspect` asks the network about a model that is not stored, so the list is read first.
    const stored =
      isInside ||
      ((await Decider.listCached({ signal })).some(
        (one) => one.complete && one.source !== "mini",
      ) &&
        (await Decider.inspect(source, { hub, device, vision, signal })).cached);
    if (!stored) throw gone;
    const mending = new AbortController();
    const decider = await Decider.load(source, {
      hub,
      device,
      vision,
      signal: AbortSignal.any([signal, mending.signal]),
      onProgress: () => (this.#stalledMs = 0),
      onNotice: ({ code }) => {
        if (code === "repaired" && !isInside) mending.abort(gone);
      },
    });
    if (signal.aborted || decider.model.id !== id) {
      decider.dispose();
      throw gone;
    }
    signal.addEventListener("abort", () => {
      decider.dispose();
    });
    this.#report({ state: "ready", device: decider.device.kind });
    return decider;
  }

  #unload(status: EngineStatus): void {
    this.#loaded?.unload.abort();
    [this.#loaded, this.#stalledMs] = [undefined, 0];
    this.#report(status);
  }

  #report(status: EngineStatus): void {
    this.status = status;
    this.onStatus(status);
  }
}

/** For each question, its highest probability over the text's passages, or the picture's. */
async function judge(
  decider: Decider,
  loaded: Loaded,
  { model, lessons, text, picture, questions: asked, priority }: Judging,
  signal: AbortSignal,
): Promise<number[]> {
  if (loaded.fitted?.lessons !== lessons.join()) {
    // The jobs that wait for the last change are asked before this one is made.
    const last = Promise.resolve(loaded.fitted?.change);
    const change = last.then(() => decider.useFit(joinFits(model.id, lessons)));
    loaded.fitted = { lessons: lessons.join(), change };
  }
  await loaded.fitted.change;
  const questions = Object.fromEntries(asked.map((question, at) => [`q${at}`, noul(question)]));
  // Calls that overlap share the model's passes, whichever tabs they come from.
  const options = { signal, priority };
  const responses = picture
    ? [await decider.systemOne({ state: plain(text), images: [picture], questions }, options)]
    : await decider.systemOneMany({ states: passagesOf(text), questions }, options);
  return asked.map((_, at) =>
    Math.max(0, ...responses.map(({ answers }) => answers[`q${at}`]?.noul ?? 0)),
  );
}
