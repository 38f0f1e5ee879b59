/** The messages between a `Decider` and its worker. */

import type { BenchReport, Measurement } from "./bench.js";
import type { Failure } from "./errors.js";
import type { FitProgress } from "./fit.js";
import type * as types from "./types.js";

/** Which model, and how to get and run it. */
export interface Settings {
  /** The model's name or address, as the caller wrote it. */
  name: string;
  /** `name` as an absolute URL, which is used unless `name` is `mini`, `starter` or a Hub id. */
  url?: string;
  hub: string;
  token?: string;
  quant?: types.Quant;
  device: types.DeviceChoice;
  kernel?: string;
  cache: "use" | "refresh" | "off";
  strictWindow: boolean;
  vision: boolean;
  patience?: number;
  threads?: number;
  activations: 8 | 16;
  /** The file of a fit. With null, even the fit in the model's folder is left out. */
  fit?: Uint8Array | null;
  policy?: Uint8Array;
  /** Whether the model was loaded before, by a worker that has ended. */
  isReload?: boolean;
}

export interface Description {
  model: types.ModelInfo;
  device: types.DeviceInfo;
  isStored: boolean;
}

/** Rows of sRGB pixels from the top, four bytes to a pixel, with colours that are not premultiplied. */
export interface Pixels {
  width: number;
  height: number;
  rgba: Uint8Array;
}

/** Image files and pixels, by the names that a request's JSON gives them. */
export type Parts = Map<string, Uint8Array | Pixels>;

export interface Asking {
  type: "systemOne" | "countTokens";
  body: string;
  parts: Parts;
  priority: number;
  /** Whether the caller listens for the request's progress. */
  isWatched?: boolean;
}

/** The progress of one call: a fit or a request. */
export type CallProgress = FitProgress | types.AskProgress;

export type Call =
  | Asking
  | { type: "load" | "inspect"; settings: Settings }
  | { type: "verify" }
  | { type: "fit"; body: string; priority: number }
  | { type: "useFit"; fit: Settings["fit"] }
  | { type: "readRows"; name: string; bytes: Uint8Array }
  | { type: "listCached" }
  | { type: "deleteCached"; key?: string }
  | { type: "startBench"; settings: Settings; shape: boolean }
  | { type: "deviceReport"; settings: Settings; runs: number }
  | { type: "measure"; workload: string; runs: number };

/** Each call's result. A response stays JSON text, so that Rust's key order is kept. */
export interface Results {
  load: Description;
  inspect: types.Inspection;
  listCached: types.CachedModel[];
  deleteCached: number;
  systemOne: string;
  countTokens: types.TokenCount;
  fit: string;
  useFit: Description;
  readRows: string;
  verify: types.Verification;
  startBench: Omit<BenchReport, "workloads"> & { workloads: string[] };
  measure: Measurement;
  deviceReport: { markdown: string };
}

/** A worker's request for helper threads. `stacks` has the top of each one's stack in `memory`. */
export interface StartThreads {
  type: "startThreads";
  module: WebAssembly.Module;
  memory: WebAssembly.Memory;
  stacks: number[];
}

/** Turns a new worker into a helper thread. It is the only message that a helper gets. */
export interface Help extends Pick<StartThreads, "module" | "memory"> {
  type: "help";
  /** The helper's thread number, from 1. The worker that owns the model is 0. */
  number: number;
  stack: number;
}

export type ToWorker =
  | ((Call | { type: "cancel" }) & { id: number })
  | Help
  /** A helper thread has started or, with `failure`, could not start. */
  | { type: "threadStarted"; failure?: string };

export type Report =
  | { type: "progress"; progress: types.Progress }
  | { type: "notice"; notice: types.Notice }
  /** Trials of the GPU's kernels begin or end. */
  | { type: "tuning"; running: boolean }
  | { type: "step"; step: string };

export type FromWorker =
  | { type: "result"; id: number; json: string }
  | { type: "callProgress"; id: number; progress: CallProgress }
  | { type: "failure"; id: number; failure: Failure }
  /** The worker must be replaced. If one call's input caused that, that call gets its own failure. */
  | { type: "ended"; failure: Failure; culprit?: { id: number; failure: Failure } }
  | StartThreads
  /** From a helper: it begins to take tasks, or it has been dismissed. */
  | { type: "helping"; running: boolean }
  | Report;

/** The storage lock that a Node worker holds. A terminated worker cannot remove it, so its parent does. */
export interface LockHeld {
  lock: string | null;
}
