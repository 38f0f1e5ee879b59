/** The worker in Node. */

import { readFile, stat } from "node:fs/promises";
import { parentPort } from "node:worker_threads";
import { messageOf } from "./errors.js";
import { openDisk, openFile } from "./worker/disk.js";
import { dispatcher } from "./worker/dispatch.js";

// The engine reports a panic this way, and Node lacks it.
globalThis.reportError = (error: unknown) => {
  const failure = { code: "worker_failed", message: `the worker stopped: ${messageOf(error)}` };
  parentPort?.postMessage({ type: "ended", failure });
};

async function fetchFile(url: URL, method?: string): Promise<Response> {
  const found = await stat(url).catch(() => undefined);
  if (!found?.isFile()) return new Response(null, { status: 404 });
  const type = url.pathname.endsWith(".wasm") ? "application/wasm" : "application/octet-stream";
  const headers = { "content-length": String(found.size), "content-type": type };
  return new Response(method === "HEAD" ? null : await readFile(url), { headers });
}

parentPort?.on(
  "message",
  dispatcher({
    post: (message) => parentPort?.postMessage(message),
    fetch: (url, init) =>
      url.startsWith("file:") ? fetchFile(new URL(url), init?.method) : fetch(url, init),
    openStorage: openDisk,
    openLocal: (url) => (url.startsWith("file:") ? openFile(new URL(url)) : undefined),
  }),
);
