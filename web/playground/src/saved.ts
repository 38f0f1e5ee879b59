/**
 * The user's work, kept across reloads. Each tab keeps its own in `sessionStorage`, so that two tabs
 * do not overwrite each other. A new tab starts from the latest, which is in `localStorage`. Both
 * write synchronously, so a reload right after a keystroke loses nothing.
 */

import { messageOf } from "decider-wgpu/internal";
import type { Choice } from "./choice.js";
import { find } from "./dom.js";
import type { Draft } from "./questions.js";
import { keepOnly, keyOf, pruneFiles, restoreFile } from "./saved-files.js";
import { choiceOf, draftOf, fields, list, optional, text, versioned } from "./shapes.js";

const FORMAT_VERSION = 1;
const KEY = "decider-playground";

export interface Request {
  state: string;
  questions: Draft[];
  pictures: File[];
}

export interface Examples {
  /** The file of labelled rows. */
  rows?: File;
  /** The columns that the user chose, by the title of the list that each was chosen in. */
  columns: [string, string][];
  /** Texts labelled on the page. Labels go by the question's wording, so reordering keeps them. */
  labelled: { state: string; labels: [string, string][] }[];
}

export interface Fit {
  file: File;
  /** The id of the model that was fitted. */
  model: string;
  used: boolean;
}

export interface Saved {
  request?: Request;
  /** The user's own request, while an example or a link has taken its place. */
  aside?: Request;
  choice?: Choice;
  /** The served model's stamp when `choice` was made. */
  served?: string;
  examples?: Examples;
  fit?: Fit;
}

const NOT_SAVED =
  "Your latest changes will not survive a reload: the browser's storage is full or turned off.";
const STORES = ["sessionStorage", "localStorage"] as const;
let saved: Saved = {};

/** Shows a warning above the request. An empty text removes it. */
export function warn(message: string): void {
  find(HTMLElement, "#notice").textContent = message;
}

/** Stores `changes` on top of what is saved. A failure becomes a warning on the page. */
export function save(changes: Saved): void {
  saved = { ...saved, ...changes };
  const files: File[] = [];
  const json = JSON.stringify({ format_version: FORMAT_VERSION, ...saved }, (_, value: unknown) => {
    if (!(value instanceof File)) return value;
    files.push(value);
    return { key: keyOf(value), name: value.name };
  });
  try {
    for (const store of STORES) window[store].setItem(KEY, json);
    if (find(HTMLElement, "#notice").textContent === NOT_SAVED) warn("");
  } catch {
    warn(NOT_SAVED);
  }
  keepOnly(files).catch(() => {
    warn("Your files will not survive a reload: the browser's storage is full or turned off.");
  });
}

/** Reads what was saved. What cannot be read is left out, with a warning on the page. */
export async function restore(): Promise<Saved> {
  const texts = STORES.flatMap((store) => read(store) ?? []);
  try {
    if (texts[0] !== undefined) saved = await parse(texts[0]);
    void pruneFiles((key) => texts.some((json) => json.includes(key)));
  } catch (error) {
    warn(`Your saved work cannot be restored, because ${messageOf(error)}.`);
  }
  return saved;
}

function read(store: (typeof STORES)[number]): string | null {
  try {
    return window[store].getItem(KEY);
  } catch {
    // Storage is turned off, which `save` reports at the first edit.
    return null;
  }
}

async function parse(json: string): Promise<Saved> {
  const { request, aside, choice, served, examples, fit } = versioned(json, FORMAT_VERSION);
  return {
    request: await optional(request, requestOf),
    aside: await optional(aside, requestOf),
    choice: optional(choice, choiceOf),
    served: optional(served, text),
    examples: await optional(examples, examplesOf),
    fit: await optional(fit, fitOf),
  };
}

async function requestOf(value: unknown): Promise<Request> {
  const { state, questions, pictures } = fields(value);
  return {
    state: text(state),
    questions: list(questions, draftOf),
    pictures: (await Promise.all(list(pictures, fileOf))).filter((file) => file !== undefined),
  };
}

async function examplesOf(value: unknown): Promise<Examples> {
  const { rows, columns, labelled } = fields(value);
  return {
    rows: await optional(rows, fileOf),
    columns: list(columns, pairOf),
    labelled: list(labelled, fields).map(({ state, labels }) => ({
      state: text(state),
      labels: list(labels, pairOf),
    })),
  };
}

async function fitOf(value: unknown): Promise<Fit | undefined> {
  const { file, model, used } = fields(value);
  const found = await fileOf(file);
  return found && { file: found, model: text(model), used: used === true };
}

async function fileOf(value: unknown): Promise<File | undefined> {
  const { key, name } = fields(value);
  const file = await restoreFile(text(key), text(name));
  if (!file) warn(`${text(name)} is no longer in this browser's storage. Add it again.`);
  return file;
}

function pairOf(value: unknown): [string, string] {
  const [first, second] = list(value, text);
  return [text(first), text(second)];
}
