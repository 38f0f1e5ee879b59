/** What differs between a page and Node. `node.ts` replaces these members. */

import type { FromWorker } from "./protocol.js";
import { spawnWorker, type WorkerPort } from "./spawn.js";

export interface Host {
  /** `Decider.workerUrl`. */
  workerUrl?: URL;
  spawn(receive: (message: FromWorker) => void, fail: (reason: string) => void): WorkerPort;
  /** Makes an address absolute. It throws if the address is not a URL. */
  resolve(address: string | URL): URL;
  /** Decodes a body. It throws if the `Content-Encoding` is unknown or the body is corrupt. */
  decompress(body: Blob, encoding: string): Promise<Blob>;
}

export const host: Host = {
  spawn: (receive, fail) => spawnWorker(receive, fail, host.workerUrl),

  // URLs are resolved in the page, because the worker would resolve them against its own script.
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
