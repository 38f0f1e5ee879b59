/** The background's listeners. The browser may stop it at any time, so its state is in storage. */

import { messageOf } from "decider-wgpu/internal";
import { Caller, respondOn, type Open, type Responder } from "../calls.js";
import type { Scored } from "../core/verdict.js";
import { grants } from "../grants.js";
import { CLIENT_PORT, isOwnPage } from "../protocol.js";
import type { ClientJob, EngineJob, EngineResult, EngineStatus, Note, Typed } from "../protocol.js";
import * as store from "../store.js";
import { forgetTab } from "./counts.js";
import { syncScripts, tellTabs } from "./injection.js";
import { hear } from "./notes.js";
import { score } from "./scoring.js";
import { teachQuietly } from "./teaching.js";
import { saveTyped } from "./typing.js";

/** `outlived` says whether an engine is left from before the background was last stopped. */
export function start(open: Open<EngineJob, EngineResult>, outlived: () => Promise<boolean>): void {
  const clients = new Set<Responder<ClientJob, Scored>>();
  let status: EngineStatus = { state: "asleep" };
  const engine = new Caller(open, (reported) => {
    status = reported;
    for (const client of clients) client.post({ type: "status", status });
  });

  chrome.runtime.onConnect.addListener((port) => {
    const { name, sender } = port;
    if (name !== CLIENT_PORT || !sender) return;
    const client = respondOn<ClientJob, Scored>(
      port,
      (job, signal) => score(engine, job, sender, signal),
      () => clients.delete(client),
    );
    clients.add(client);
    // The background may have been stopped, or the engine have failed, in the middle of a lesson.
    teachQuietly(engine);
    if (!isOwnPage(sender)) return;
    client.post({ type: "status", status });
    void outlived().then((running) => running && engine.connect());
  });

  chrome.runtime.onMessage.addListener((message: Note | Typed, sender, respond) => {
    if (isOwnPage(sender) !== (message.type === "muted")) return false;
    const heard = message.type === "muted" ? saveTyped(message) : hear(message, sender);
    heard.then(respond, (error: unknown) => {
      console.warn(messageOf(error));
      respond(null);
    });
    return true;
  });

  const sync = () => void syncScripts().finally(tellTabs);
  store.settings.watch(sync);
  for (const stored of [store.corrections, store.lessons]) stored.watch(() => void tellTabs());
  for (const stored of [store.corrections, store.settings])
    stored.watch(teachQuietly.bind(null, engine));
  grants.watch(sync);
  chrome.runtime.onStartup.addListener(sync);
  chrome.runtime.onInstalled.addListener(({ reason }) => {
    if (reason === "install") void chrome.tabs.create({ url: "welcome.html" });
    sync();
  });
  chrome.tabs.onRemoved.addListener((tab) => void forgetTab(tab));
}
