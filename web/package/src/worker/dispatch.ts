/** The worker's side of the protocol. */

import instantiate, { Bench } from "../../wasm/decider_wasm.js";
import { toFailure, type Failure } from "../errors.js";
import type { Call, ToWorker } from "../protocol.js";
import { watchAdapters } from "./adapter.js";
import { deleteCached, listCached } from "./catalog.js";
import { offered } from "./fit.js";
import { Loader } from "./loader.js";
import type { Model } from "./model.js";
import type { Platform } from "./platform.js";
import { Queue, type Outcome } from "./queue.js";

/** Returns the handler of the worker's messages. */
export function dispatcher(platform: Platform): (message: ToWorker) => void {
  let started: Promise<unknown> | undefined;
  let loaded: { model: Model; queue: Queue } | undefined;
  let bench: Bench | undefined;

  watchAdapters((reason) => {
    const failure: Failure = { code: "device_failed", message: `the device was lost: ${reason}` };
    if (loaded?.model.description.device.kind === "gpu") platform.post({ type: "ended", failure });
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
        const model = await (await Loader.open(platform, call.settings)).load();
        loaded = { model, queue: new Queue(model, settle) };
        return model.description;
      }
      case "inspect":
        return (await Loader.open({ ...platform, post: () => undefined }, call.settings)).inspect();
      case "listCached":
        return listCached(platform);
      case "deleteCached":
        return deleteCached(platform, call.key);
      case "benchLoaded":
        bench = loaded && Bench.ofEngine(loaded.model.engine);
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

  return (message) => {
    if (message.type === "cancel") loaded?.queue.cancel(message.id);
    else if (loaded && "body" in message) loaded.queue.add(message);
    else if (loaded && message.type === "verify") {
      const { model, queue } = loaded;
      queue.add({ type: "alone", id: message.id, priority: 0, work: model.verify.bind(model) });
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
