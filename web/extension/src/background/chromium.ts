/** Chromium's service worker, which reaches the engine in an offscreen document. */

import { channelOf, type Channel, type Open, type Request } from "../calls.js";
import { ENGINE_PORT, type EngineJob, type EngineResult, type Nudge } from "../protocol.js";
import { start } from "./start.js";

const DOCUMENT = chrome.runtime.getURL("offscreen.html");

let onPort: ((port: chrome.runtime.Port) => void) | undefined;
chrome.runtime.onConnect.addListener((port) => {
  if (port.name === ENGINE_PORT && port.sender?.url === DOCUMENT) onPort?.(port);
});

async function hasDocument(): Promise<boolean> {
  return (await chrome.runtime.getContexts({ documentUrls: [DOCUMENT] })).length > 0;
}

/** One at a time, so that a document is not made while another is being closed. */
function inTurn(work: () => Promise<void>): Promise<void> {
  return navigator.locks.request("offscreen", work);
}

const open: Open<EngineJob, EngineResult> = (receive, closed) => {
  let channel: Channel<Request<EngineJob>> | undefined;
  const early: Request<EngineJob>[] = [];
  onPort = (port) => {
    onPort = undefined;
    channel = channelOf(port, receive, closed);
    for (const request of early.splice(0)) channel.post(request);
  };
  inTurn(async () => {
    if (!(await hasDocument())) {
      await chrome.offscreen.createDocument({
        url: DOCUMENT,
        reasons: ["WORKERS"],
        justification: "Runs the moderation model in a worker, for all tabs.",
      });
    }
    await chrome.runtime.sendMessage<Nudge>({ type: "attach" });
  }).catch(closed);
  return {
    post(request) {
      if (channel) channel.post(request);
      else early.push(request);
    },
    // The document has died or hung. The next job makes a new one.
    close() {
      channel?.close();
      inTurn(() => chrome.offscreen.closeDocument()).catch(() => undefined);
    },
  };
};

start(open, hasDocument);

// Older versions let content scripts read local storage whatever is asked here.
chrome.storage.local.setAccessLevel({ accessLevel: "TRUSTED_CONTEXTS" }).catch(() => undefined);
