/** Starting the worker from a page: beside the package, on another origin, or where the user says. */

import type { FromWorker, ToWorker } from "./protocol.js";
import { workerFrom } from "./worker-from.js";

const CURE =
  "if a bundler left the worker out, as esbuild does, serve a copy of the package's folder and " +
  "set Decider.workerUrl to the dist/worker.js in it";

export interface WorkerPort {
  post(message: ToWorker): void;
  /** Whether the worker should keep the process alive. */
  setBusy(busy: boolean): void;
  terminate(): void;
}

/** Without `workerUrl`, the worker is the one that lies beside this module or was bundled with it. */
export function spawnWorker(
  receive: (message: FromWorker) => void,
  fail: (reason: string) => void,
  workerUrl: URL | undefined,
): WorkerPort {
  // A bundler may have a way of its own to reach another origin, so its worker is tried first.
  let fallback = workerUrl ? undefined : foreignScript();
  /** Messages sent before the first reply. They are sent again if the fallback worker is needed. */
  const unanswered: ToWorker[] = [];
  let worker: Worker;

  function adopt(started: Worker): Worker {
    started.onmessage = ({ data }: MessageEvent<FromWorker>) => {
      fallback = undefined;
      unanswered.length = 0;
      receive(data);
    };
    started.onerror = (event) => {
      event.preventDefault();
      // An event without a message means that the script never ran.
      if (event.message) fail(event.message);
      else if (fallback) fallBack(fallback);
      else fail(unloadable(workerUrl));
    };
    return started;
  }

  function fallBack(script: URL): void {
    fallback = undefined;
    try {
      worker = adopt(workerAt(script));
      for (const message of unanswered.splice(0)) worker.postMessage(message);
    } catch {
      fail(unloadable(script));
    }
  }

  try {
    worker = adopt(workerUrl ? workerAt(workerUrl) : bundledWorker());
  } catch (cause) {
    // Some browsers refuse a cross-origin script by throwing here, and others by an error event.
    const script = fallback;
    fallback = undefined;
    if (!script) throw cause;
    worker = adopt(workerAt(script));
  }
  return {
    post(message) {
      if (fallback) unanswered.push(message);
      worker.postMessage(message);
    },
    setBusy: () => undefined,
    terminate() {
      fallback = undefined;
      worker.terminate();
    },
  };
}

function bundledWorker(): Worker {
  try {
    // Bundlers recognise exactly this expression.
    return new Worker(new URL("./worker.js", import.meta.url), { type: "module" });
  } catch (cause) {
    // A bundle that is not an ES module has no `import.meta.url`.
    if (!(cause instanceof TypeError)) throw cause;
    throw new Error(`its script has no address (${cause.message}); ${CURE}`, { cause });
  }
}

/** The worker's script, if the package was imported from another origin, such as a CDN. */
function foreignScript(): URL | undefined {
  try {
    // The inline comments keep bundlers from copying the script once more, as an asset.
    const url = new URL(
      /* webpackIgnore: true */ /* @vite-ignore */ "./worker.js",
      import.meta.url,
    );
    return isForeign(url) ? url : undefined;
  } catch {
    return undefined;
  }
}

function isForeign({ protocol, origin }: URL): boolean {
  return /^https?:$/.test(protocol) && origin !== globalThis.origin;
}

function workerAt(script: URL): Worker {
  return workerFrom(script, isForeign(script));
}

function unloadable(workerUrl: URL | undefined): string {
  const script = workerUrl ?? foreignScript();
  const reason = `its script${script ? `, ${script.href},` : ""} could not be loaded`;
  if (script && isForeign(script)) {
    return `${reason}; from another origin it needs CORS, and a policy that allows blob: workers`;
  }
  return workerUrl ? `${reason}; check Decider.workerUrl` : `${reason}; ${CURE}`;
}
