/** The worker: fetches the model for the engine, and gives it one call at a time. */

import instantiate, { Engine } from "../wasm/decider_wasm.js";
import { messageOf, type Failure } from "./errors.js";
import type { Call, Description, FromWorker, ToWorker } from "./protocol.js";

let engine: Engine | undefined;
let queue = Promise.resolve();
/** Calls that are waiting or running, and not cancelled. */
const wanted = new Set<number>();

onmessage = ({ data }: MessageEvent<ToWorker>) => {
  if (data.type === "cancel") {
    wanted.delete(data.id);
  } else {
    wanted.add(data.id);
    queue = queue.then(() => settle(data.id, data));
  }
};

// A trap in wasm leaves its call unsettled for good. As an error event it ends the worker instead.
onunhandledrejection = (event) => {
  reportError(event.reason);
};

async function settle(id: number, call: Call): Promise<void> {
  if (!wanted.has(id)) return;
  try {
    const json = await (call.type === "load" ? load(call) : systemOne(id, call.body));
    post({ type: "result", id, json });
  } catch (error) {
    // The engine throws plain failures; anything else comes from the platform.
    const failure: Failure =
      error instanceof Error
        ? { code: "worker_failed", message: messageOf(error) }
        : (error as Failure);
    post({ type: "failure", id, failure });
  }
  wanted.delete(id);
}

async function load({ url, device, strictWindow }: Call & { type: "load" }): Promise<string> {
  await instantiate();
  let gpuRejected: string | undefined;
  const locate = (file: string) => new URL(file + new URL(url).search, url).href;
  const host = {
    locate,
    async read(file: string) {
      const response = await fetch(locate(file));
      if (!response.ok) throw new Error(`HTTP ${response.status}`);
      return new Uint8Array(await response.arrayBuffer());
    },
    progress(loaded: number, total: number) {
      post({ type: "progress", progress: { loaded, total } });
    },
    gpuRejected(reason: string) {
      gpuRejected = reason;
    },
  };
  engine = await Engine.load(host, JSON.stringify({ device, strictWindow }));
  const description = JSON.parse(engine.describe()) as Description;
  return JSON.stringify({ ...description, device: { ...description.device, gpuRejected } });
}

async function systemOne(id: number, body: string): Promise<string> {
  if (!engine) throw new Error("no model is loaded");
  return engine.systemOne(body, {
    async proceed() {
      // The CPU kernels never wait, so a cancellation could not otherwise be heard.
      await new Promise((resolve) => setTimeout(resolve));
      return wanted.has(id);
    },
  });
}

function post(message: FromWorker): void {
  postMessage(message);
}
