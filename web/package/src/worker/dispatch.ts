/** The worker's side of the protocol. */

import instantiate, { Bench, type Engine, type JobHost } from "../../wasm/decider_wasm.js";
import { errorOf, messageOf, type Failure } from "../errors.js";
import type { Call, Description, ToWorker } from "../protocol.js";
import { watchAdapters } from "./adapter.js";
import { offered } from "./fit.js";
import { Loader, readManifest } from "./loader.js";
import type { Platform, Storage } from "./platform.js";
import { Queue, type Outcome } from "./queue.js";
import { listCached } from "./shelf.js";
import { verify } from "./verify.js";

/** Returns the handler of the worker's messages. */
export function dispatcher(platform: Platform): (message: ToWorker) => void {
  let started: Promise<unknown> | undefined;
  let loaded: { engine: Engine; queue: Queue; loader: Loader; onGpu: boolean } | undefined;
  let bench: Bench | undefined;

  watchAdapters((reason) => {
    const failure: Failure = { code: "device_failed", message: `the device was lost: ${reason}` };
    if (loaded?.onGpu) platform.post({ type: "ended", failure });
  });

  function settle(id: number, outcome: Outcome): void {
    if ("json" in outcome) platform.post({ type: "result", id, ...outcome });
    else if (["device_failed", "worker_failed"].includes(outcome.failure.code))
      platform.post({ type: "ended", ...outcome });
    else platform.post({ type: "failure", id, ...outcome });
  }

  async function perform(call: Call): Promise<unknown> {
    const module = new URL("../../wasm/decider_wasm_bg.wasm", import.meta.url);
    await (started ??= instantiate({ module_or_path: platform.fetch(module.href) }));
    switch (call.type) {
      case "load": {
        const loader = await Loader.open(platform, call.settings);
        const engine = await loader.load();
        const { model, device } = JSON.parse(engine.describe()) as Description;
        loaded = {
          engine,
          loader,
          queue: new Queue(engine, settle, toFailure),
          onGpu: device.kind === "gpu",
        };
        return { model, device: { ...device, gpuRejected: loader.gpuRejected } };
      }
      case "inspect":
        return (await Loader.open({ ...platform, post: () => undefined }, call.settings)).inspect();
      case "listCached":
        return inStorage([], (storage) =>
          listCached(storage, (manifest) => readManifest(manifest).files),
        );
      case "deleteCached":
        return inStorage(0, async (storage) => {
          const keys = (await storage.folders()).filter((key) => key === (call.key ?? key));
          for (const key of keys)
            await storage.lock(
              key,
              () => storage.remove(key),
              () => undefined,
            );
          return keys.length;
        });
      case "benchLoaded":
        bench = loaded && Bench.ofEngine(loaded.engine);
        return JSON.parse(bench?.describe() ?? "");
      case "benchShape":
        bench = await Bench.ofShape(call.quant, offered(call.device));
        return JSON.parse(bench.describe());
      case "measure":
        return JSON.parse((await bench?.measure(call.workload, call.runs)) ?? "");
      default:
        throw new Error("no model is loaded");
    }
  }

  /** Where there is no storage, nothing is in it. */
  async function inStorage<T>(empty: T, work: (storage: Storage) => Promise<T>): Promise<T> {
    const storage = await platform.openStorage().catch(() => undefined);
    try {
      return storage ? await work(storage) : empty;
    } catch (error) {
      throw errorOf({ code: "storage_failed", message: messageOf(error) });
    }
  }

  return (message) => {
    if (message.type === "cancel") loaded?.queue.cancel(message.id);
    else if (loaded && "body" in message) loaded.queue.add(message);
    else if (loaded && message.type === "verify") {
      const { engine, loader, queue } = loaded;
      const work = async (host: JobHost) =>
        JSON.stringify(await verify(engine, host, await loader.checkFiles()));
      queue.add({ type: "alone", id: message.id, priority: 0, work });
    } else {
      void perform(message)
        .then(
          (result) => ({ json: JSON.stringify(result) }),
          (error: unknown) => ({ failure: toFailure(error) }),
        )
        .then((outcome) => {
          settle(message.id, outcome);
        });
    }
  };
}

/** The engine throws plain failures, and our own code `DeciderError`s. The rest is the platform's. */
function toFailure(error: unknown): Failure {
  const { code, message, path } = Object(error) as Partial<Failure>;
  return code && message && path
    ? { code, message, path }
    : { code: "worker_failed", message: messageOf(error) };
}
