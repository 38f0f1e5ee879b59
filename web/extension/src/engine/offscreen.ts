/** Chromium's service worker cannot start workers, so the engine lives in this document. */

import { respondOn } from "../calls.js";
import { ENGINE_PORT, isOwnPage, type Nudge } from "../protocol.js";
import { Engine } from "./engine.js";

const engine = new Engine();

// This end connects, when asked to. If it listened for ports it would hold the content scripts'
// ones open too, and they would not hear that the service worker has died.
chrome.runtime.onMessage.addListener((nudge: Nudge, sender) => {
  if (nudge.type !== "attach" || !isOwnPage(sender)) return;
  const responder = respondOn(chrome.runtime.connect({ name: ENGINE_PORT }), engine.work);
  engine.onStatus = (status) => {
    responder.post({ type: "status", status });
  };
  engine.onStatus(engine.status);
});
