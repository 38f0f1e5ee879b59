/** The package's entry point in Node: a worker thread, and paths as well as URLs. */

import { rm } from "node:fs/promises";
import { pathToFileURL } from "node:url";
import { Worker } from "node:worker_threads";
import zlib from "node:zlib";
import { host } from "./host.js";
import type { FromWorker, LockHeld } from "./protocol.js";

export * from "./index.js";

const standard = { ...host };

const BUNDLED =
  "its script is missing; if this is a bundle, leave the package out of it " +
  "(esbuild: --external:decider-wgpu)";

function startWorker(): Worker {
  // A bundle that is not an ES module has no `import.meta.url`.
  if (!import.meta.url) throw new Error(BUNDLED);
  // The parent's flags, such as --input-type, need not suit a worker.
  return new Worker(new URL("./worker-node.js", import.meta.url), { execArgv: [] });
}

host.spawn = (receive, fail) => {
  const worker = startWorker();
  let lock: string | null = null;
  worker.on("message", (message: FromWorker | LockHeld) => {
    if ("lock" in message) lock = message.lock;
    else receive(message);
  });
  worker.on("error", (error: NodeJS.ErrnoException) => {
    fail(error.code?.endsWith("MODULE_NOT_FOUND") ? `${error.message}: ${BUNDLED}` : error.message);
  });
  worker.on("exit", (code) => {
    // If the removal fails, the lock goes stale and is taken over after 15 seconds.
    if (lock) rm(lock, { recursive: true, force: true }).catch(() => undefined);
    fail(`it exited with code ${code}`);
  });
  return {
    post(message) {
      worker.postMessage(message);
    },
    setBusy(busy) {
      worker[busy ? "ref" : "unref"]();
    },
    terminate: () => void worker.terminate(),
  };
};

host.resolve = (address) =>
  typeof address === "string" && !/^(https?|file):/i.test(address)
    ? pathToFileURL(address)
    : new URL(address);

// TypeSafe's SDK compresses with zstd wherever Node has it.
host.decompress = async (body, encoding) =>
  encoding === "zstd"
    ? new Blob([zlib.zstdDecompressSync(await body.bytes(), { maxOutputLength: 1 << 25 })])
    : standard.decompress(body, encoding);
