/** The worker in Node. */

import { parentPort } from "node:worker_threads";
import { messageOf } from "./errors.js";
import { openDisk, openFile } from "./worker/disk.js";
import { dispatcher } from "./worker/dispatch.js";
import { usableCores } from "./worker/node-cores.js";
import { withFilesAndProxies } from "./worker/node-fetch.js";

// The engine reports a panic through `reportError`, which Node lacks.
globalThis.reportError = (error: unknown) => {
  const failure = { code: "worker_failed", message: `the worker stopped: ${messageOf(error)}` };
  parentPort?.postMessage({ type: "ended", failure });
};

// A worker has globals of its own, so the program's `fetch` stays as it is.
globalThis.fetch = withFilesAndProxies(fetch);

parentPort?.on(
  "message",
  dispatcher(
    (message) => {
      parentPort?.postMessage(message);
      // The trap that follows a panic must not reach the parent before this message does.
      if (message.type === "ended") process.on("uncaughtException", () => undefined);
    },
    { spare: usableCores, canShare: true },
    {
      variables: process.env,
      openDisk,
      openFile: (url) => openFile(new URL(url)),
    },
  ),
);
