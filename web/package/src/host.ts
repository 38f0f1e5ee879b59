/** What differs between a page and Node. `node.ts` replaces these members. */

import type { FromWorker } from "./protocol.js";
import { spawnWorker, type WorkerPort } from "./spawn.js";

export interface Host {
  /** `Decider.workerUrl`. */
  workerUrl?: URL;
  spawn(receive: (message: FromWorker) => void, fail: (reason: string) => void): WorkerPort;
  /** The URL that a model's address stands for. It may throw. */
  resolve(address: string | URL): URL;
  /** Undoes a `Content-Encoding`. It may throw. */
  decompress(body: Blob, encoding: string): Promise<Blob>;
}

export const host: Host = {
  spawn: (receive, fail) => spawnWorker(receive, fail, host.workerUrl),

  // Here, because in the worker a relative URL would start from the worker's script.
  resolve(address) {
    // A worker has no document, and Deno no location either.
    const { document, location } = globalThis as Partial<typeof globalThis>;
    return new URL(address, document?.baseURI ?? location?.href);
  },

  decompress: (body, encoding) =>
    new Response(
      body.stream().pipeThrough(new DecompressionStream(encoding as CompressionFormat)),
    ).blob(),
};
