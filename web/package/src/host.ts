/** What differs between a page and Node. `node.ts` replaces these members. */

import type { FromWorker, ToWorker } from "./protocol.js";

export interface WorkerPort {
  post(message: ToWorker): void;
  /** Whether the worker should keep the process alive. */
  setBusy(busy: boolean): void;
  terminate(): void;
}

export interface Host {
  spawn(receive: (message: FromWorker) => void, fail: (reason: string) => void): WorkerPort;
  /** The URL that a model's address stands for. It may throw. */
  resolve(address: string | URL): URL;
  /** Undoes a `Content-Encoding`. It may throw. */
  decompress(body: Blob, encoding: string): Promise<Blob>;
}

export const host: Host = {
  spawn(receive, fail) {
    // Bundlers recognise exactly this expression.
    const worker = new Worker(new URL("./worker.js", import.meta.url), { type: "module" });
    worker.onmessage = ({ data }: MessageEvent<FromWorker>) => {
      receive(data);
    };
    worker.onerror = (event) => {
      event.preventDefault();
      fail(event.message || "its script could not be loaded");
    };
    return {
      post: worker.postMessage.bind(worker),
      setBusy: () => undefined,
      terminate: worker.terminate.bind(worker),
    };
  },

  // Here, because in the worker a relative URL would start from the worker's script.
  resolve: (address) =>
    new URL(address, typeof document === "undefined" ? location.href : document.baseURI),

  decompress: (body, encoding) =>
    new Response(
      body.stream().pipeThrough(new DecompressionStream(encoding as CompressionFormat)),
    ).blob(),
};
