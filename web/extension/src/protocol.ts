/**
 * Messages: content script or page ⇄ background ⇄ engine. None can come from a web page, since the
 * extension is not externally connectable and listens to no `postMessage`.
 */

import type { Model, Settings } from "./core/settings.js";
import type { Action, ActiveRule, Verdict } from "./core/verdict.js";

export const CLIENT_PORT = "client";
export const ENGINE_PORT = "engine";
/** While it has work, the engine reports this often. That also keeps the background awake. */
export const HEARTBEAT_MS = 10_000;

/** All that a content script knows of the settings. */
export interface View {
  /** The model's id. Without a model there are no rules. */
  model: string | undefined;
  rules: ActiveRule[];
  mutedWords: string[];
  mutedAction: Action;
  veil: Settings["veil"];
}

/** From a content script, one at a time. `view` is answered with a view, or null for "off". */
export type Note =
  | { type: "view" }
  | { type: "count"; count: number }
  | ({ type: "covered"; verdict: Verdict; model: string | undefined } & Subject)
  | ({ type: "wrong"; question: string; score: number; model: string } & Subject);

/** What a note is about. */
export interface Subject {
  text: string;
  /** If it is a picture, the hash that came with its scores. */
  pictureHash?: string;
}

/** To content scripts, and to the offscreen document. */
export interface Nudge {
  type: "changed" | "attach";
}

export interface Job {
  /** A post, or a picture's alternative text. */
  text: string;
  /** As a data URI. */
  picture?: string;
  questions: string[];
  /** The highest goes first. */
  priority: number;
}

export type EngineStatus =
  | { state: "asleep" | "loading" }
  | { state: "ready"; device: "gpu" | "cpu" }
  | { state: "failed"; message: string };

/** `model` is an id. Only the extension's own pages may name a whole model, to test it. */
export type ClientJob = Job & { model: string | Model };

/** Its result is a probability for each question. */
export type EngineJob = Job & { model: Model };

export function isOwnPage(sender: chrome.runtime.MessageSender | undefined): boolean {
  return sender?.url?.startsWith(chrome.runtime.getURL("")) ?? false;
}
