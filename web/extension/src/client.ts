import { Caller, channelOf } from "./calls.js";
import type { Scored } from "./core/verdict.js";
import { CLIENT_PORT, type ClientJob, type EngineStatus } from "./protocol.js";

export type Client = Caller<ClientJob, Scored>;

/** How a content script or one of the extension's pages has texts judged. */
export function openClient(onStatus?: (status: EngineStatus) => void): Client {
  return new Caller(
    (receive, closed) => channelOf(chrome.runtime.connect({ name: CLIENT_PORT }), receive, closed),
    onStatus,
  );
}
