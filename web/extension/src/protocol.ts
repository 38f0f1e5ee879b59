/**
 * Messages: content script or page ⇄ background ⇄ engine. None can come from a web page, since the
 * extension is not externally connectable and listens to no `postMessage`.
 */

import type { Course } from "./core/lessons.js";
import type { Model, Settings } from "./core/settings.js";
import type { SiteRule, Standing } from "./core/site-rules.js";
import type { Action, ActiveRule, Verdict } from "./core/verdict.js";

export const CLIENT_PORT = "client";
export const ENGINE_PORT = "engine";
/** While it has work, the engine reports this often. That also keeps the background awake. */
export const HEARTBEAT_MS = 10_000;

/** All that a content script knows of the settings. */
export interface View extends Omit<SiteRule, "site"> {
  /** The model's id. */
  model: string;
  rules: ActiveRule[];
  mutedWords: string[];
  mutedAction: Action;
  veil: Settings["veil"];
}

/** What the user has said on a page. */
export type Word =
  /** `scores` has the rules that were wrong, by question. `applies` is what they should have said. */
  | ({ type: "wrong"; scores: Record<string, number>; applies: boolean; model: string } & Subject)
  | { type: "author"; name: string; standing: Standing | undefined }
  | { type: "example"; example: string };

/** What became of a word: the view that follows from it, or why it was not stored. */
export type Outcome = View | "private" | null;

/** From a content script, one at a time. `view` is answered with a view, or null for "off". */
export type Note =
  | { type: "view" | "pointed" }
  | { type: "count"; count: number }
  | ({ type: "covered"; verdict: Verdict; model: string } & Subject)
  | Word;

/** From the options, at each keystroke. The background outlives the page, so it does the saving. */
export interface Typed {
  type: "muted";
  words: string[];
  /** Whether the user has left the box. Until then the words are saved at a pause. */
  done: boolean;
}

/** What a note is about. */
export interface Subject {
  text: string;
  /** If it is a picture, the hash that came with its scores. */
  pictureHash?: string;
}

/** What the user is asked to point at: any comment, or a post that a rule has missed. */
export type Aim = "example" | "missed";

/** To content scripts, and to the offscreen document. `frames` is answered with host names. */
export type Nudge = { type: "changed" | "attach" | "frames" } | { type: "point"; aim: Aim | null };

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
export type ClientJob = Job & {
  model: string | Model;
  /** Whether the rules' lessons are left out, as a test of the model needs. */
  untaught?: boolean;
};

/** Its result is a probability for each question. `lessons` are the files of all rules' lessons. */
export type Judging = Job & { model: Model; lessons: string[] };

/** Its result is a lesson's file. */
export interface Teaching {
  model: Model;
  course: Course;
  priority: number;
}

export type EngineJob = Judging | Teaching;
export type EngineResult = number[] | string;

export function isOwnPage(sender: chrome.runtime.MessageSender | undefined): boolean {
  return sender?.url?.startsWith(chrome.runtime.getURL("")) ?? false;
}
