/** Firefox's background page, which can start workers and so holds the engine itself. */

import { Responder, type Open } from "../calls.js";
import { Engine } from "../engine/engine.js";
import { HEARTBEAT_MS, type EngineJob, type EngineResult } from "../protocol.js";
import { start } from "./start.js";

const engine = new Engine();

// Firefox suspends this page, and the model with it, after 30 seconds without a call of its API.
setInterval(() => {
  if (["loading", "ready"].includes(engine.status.state)) void chrome.runtime.getPlatformInfo();
}, HEARTBEAT_MS);

const open: Open<EngineJob, EngineResult> = (receive) => {
  const responder = new Responder(engine.work, receive);
  engine.onStatus = (status) => {
    queueMicrotask(() => {
      receive({ type: "status", status });
    });
  };
  return { post: responder.receive.bind(responder), close: responder.close.bind(responder) };
};

start(open, () => Promise.resolve(false));
