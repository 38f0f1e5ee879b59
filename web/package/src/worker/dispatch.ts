/** The worker's side of the protocol. The work itself is the Rust library's. */

import * as mini from "../../mini/index.js";
import * as starter from "../../starter/index.js";
import instantiate, * as wasm from "../../wasm/decider_wasm.js";
import { toFailure, type Failure } from "../errors.js";
import type { Asking, Call, FromWorker, Help, Results, Settings, ToWorker } from "../protocol.js";
import { describeBrowser, watchAdapters } from "./adapter.js";
import { help } from "./cpu-module.js";
import { Cpu, type Cores } from "./cpu.js";

const PROGRESS_MS = 250;
/** The most tokens that the engine puts into one forward pass. */
const PASS_TOKENS = 512;

/** A handler for each call. This type makes `tsc` check the package's types against Rust's. */
type Handlers = {
  [Type in Call["type"]]: (
    call: Call & { type: Type },
    stop: Promise<void>,
    id: number,
  ) => Results[Type] | Promise<Results[Type]>;
};

/** Returns the handler of the worker's messages. */
export function dispatcher(
  post: (message: FromWorker) => void,
  cores: Cores,
  node?: wasm.NodePlatform,
): (message: ToWorker) => void {
  const platform: wasm.Platform = {
    post,
    node,
    browser: describeBrowser,
    starter: bundled(starter),
    mini: bundled(mini),
  };
  /** The functions that cancel the running calls, by call id. */
  const stoppers = new Map<number, () => void>();
  const cpu = new Cpu(cores, post);
  let started: Promise<unknown> | undefined;
  /** The id of the call that began last. A request's images are decoded before the next begins. */
  let latest = 0;
  /** `loaded` is the model from the folder. `model` is `loaded` with the caller's fit, and answers. */
  let loaded: wasm.Model | undefined;
  let model: wasm.Model | undefined;
  let bench: wasm.Bench | undefined;

  watchAdapters((reason) => {
    const failure: Failure = { code: "device_failed", message: `the device was lost: ${reason}` };
    if (model?.description().device.kind === "gpu") post({ type: "ended", failure });
  });

  const handlers: Handlers = {
    async load({ settings }) {
      loaded = await wasm.load(platform, settings);
      if (settings.policy) loaded = loaded.withPolicy(settings.policy);
      return settled(useFit(settings.fit, settings.isReload), settings);
    },
    useFit: ({ fit }) => useFit(fit),
    fit({ body, priority }, stop, id) {
      const report = (phase: "read" | "learn", done: number, total: number) => {
        post({ type: "callProgress", id, progress: { phase, done, total } });
      };
      return present(model).fit(body, priority, report, stop);
    },
    readRows: ({ name, bytes }) => wasm.readRows(name, bytes),
    inspect: ({ settings }) => wasm.inspect(platform, settings),
    listCached: () => wasm.listCached(platform),
    deleteCached: ({ key }) => wasm.deleteCached(platform, key),
    async systemOne(call, stop, id) {
      const timer = call.isWatched ? reportPasses(present(model), call, id) : undefined;
      try {
        return await present(model).systemOne(call.body, call.parts, call.priority, stop);
      } finally {
        clearInterval(timer);
      }
    },
    countTokens: ({ body, parts }) => present(model).countTokens(body, parts),
    verify: (_, stop) => present(model).verify(stop),
    startBench: async ({ settings, shape }) =>
      settled((bench = await wasm.startBench(platform, settings, shape)).plan(), settings),
    deviceReport: async ({ settings, runs }) => ({
      markdown: await wasm.deviceReport(platform, settings, runs),
    }),
    measure: ({ workload, runs }) => present(bench).measure(workload, runs),
  };

  /** Starts the engine for a worker's first call, which is the only one that may have settings. */
  async function start(call: Call): Promise<void> {
    const module = new URL("../../wasm/decider_wasm_bg.wasm", import.meta.url);
    await Promise.all([
      instantiate({ module_or_path: fetch(module) }),
      // The CPU module is needed even with a GPU, which is checked and timed against the CPU.
      "settings" in call && cpu.open(call.settings.threads, call.type === "inspect"),
    ]);
    if (cpu.module) wasm.useCpuModule(cpu.module);
    wasm.onMalformedFile((cause) => {
      const message = "the worker stopped on another call's malformed file; call again";
      const culprit = { id: latest, failure: toFailure(cause) };
      post({ type: "ended", failure: { code: "worker_failed", message }, culprit });
    });
  }

  /** Posts a request's progress until the returned timer is cleared. */
  function reportPasses(asked: wasm.Model, { body, parts }: Asking, id: number) {
    const before = asked.passes();
    let tokens: number | undefined;
    return setInterval(() => {
      // Counting tokenizes the request again, so only a slow request pays for it.
      tokens ??= asked.countTokens(body, parts).input_tokens;
      const done = asked.passes() - before;
      const total = Math.max(Math.ceil(tokens / PASS_TOKENS), done + 1);
      post({ type: "callProgress", id, progress: { done, total } });
    }, PROGRESS_MS);
  }

  /** Changes the fit for later calls. Running calls keep the fit that they began with. */
  function useFit(fit: Settings["fit"], isQuiet = false): wasm.Description {
    model = fit === undefined ? present(loaded) : present(loaded).withFit(fit);
    const message = model.policyWarning();
    if (message && !isQuiet) post({ type: "notice", notice: { code: "other_model", message } });
    return model.description();
  }

  /** After the device is chosen: ends the helper threads for a GPU, or reports missing ones for the CPU. */
  function settled<T extends { device: wasm.DeviceInfo }>(opened: T, settings: Settings): T {
    if (opened.device.kind === "gpu") cpu.dismiss();
    else if (!settings.isReload) cpu.explain();
    return opened;
  }

  async function serveAsHelper(message: Help): Promise<void> {
    try {
      await help(message, () => {
        post({ type: "helping", running: true });
      });
      post({ type: "helping", running: false });
    } catch (error) {
      post({ type: "ended", failure: toFailure(error) });
    }
  }

  async function perform({ id, ...call }: Call & { id: number }): Promise<void> {
    const stop = new Promise<void>((resolve) => stoppers.set(id, resolve));
    try {
      await (started ??= start(call));
      const handle = handlers[call.type] as (
        call: Call,
        stop: Promise<void>,
        id: number,
      ) => unknown;
      latest = id;
      const result = await handle(call, stop, id);
      // A response is JSON text already.
      post({
        type: "result",
        id,
        json: typeof result === "string" ? result : JSON.stringify(result),
      });
    } catch (error) {
      const failure = toFailure(error);
      const isFinal = (error as Partial<wasm.Failure>).isFinal ?? true;
      post(isFinal ? { type: "ended", failure } : { type: "failure", id, failure });
    } finally {
      // Rust frees its listener on `stop` only when the promise settles.
      stoppers.get(id)?.();
      stoppers.delete(id);
    }
  }

  return (message) => {
    if (message.type === "cancel") stoppers.get(message.id)?.();
    else if (message.type === "threadStarted") cpu.onStarted(message.failure);
    else if (message.type === "help") void serveAsHelper(message);
    else void perform(message);
  };
}

/** A checkpoint that comes with the package. Its assets are fetched only if it is loaded. */
function bundled({ id, texts, assets }: typeof starter): wasm.Starter {
  const files = [
    ...Object.entries(texts).map(([name, text]) => ({ name, text })),
    ...Object.entries(assets).map(([name, asset]) => ({ name, ...asset, url: asset.url.href })),
  ];
  return { id, files };
}

function present<T>(loaded: T | undefined): T {
  if (!loaded) throw new Error("no model is loaded");
  return loaded;
}
