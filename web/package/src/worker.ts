/** The worker in a browser. */

import type { ToWorker } from "./protocol.js";
import { dispatcher } from "./worker/dispatch.js";

const receive = dispatcher(
  (message) => {
    postMessage(message);
    // The trap that follows a panic must not reach the page before this message does.
    if (message.type === "ended") self.onerror = () => true;
  },
  // One processor is left to the page.
  { spare: () => navigator.hardwareConcurrency - 1, canShare: globalThis.crossOriginIsolated },
);

onmessage = ({ data }: MessageEvent<ToWorker>) => {
  receive(data);
};

// A trap in wasm would leave its call waiting for ever. Reporting it makes the page end the worker.
onunhandledrejection = (event) => {
  reportError(event.reason);
};
