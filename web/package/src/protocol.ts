/** The messages between a `Decider` and its worker. */

import type { Failure } from "./errors.js";
import type { DeviceChoice, DeviceInfo, ModelInfo, Notice, Progress, Quant } from "./types.js";

/** What a checkpoint is converted to. A folder is in whatever it was converted to. */
export const DEFAULT_QUANT: Quant = "q8";

export type Source =
  | { kind: "folder"; url: string }
  | { kind: "starter"; hub: string; token?: string }
  | { kind: "hub"; hub: string; id: string; revision?: string; token?: string };

/** Which model, and how to get and run it. */
export interface Settings {
  source: Source;
  quant?: Quant;
  device: DeviceChoice;
  cache: "use" | "refresh" | "off";
  strictWindow: boolean;
  vision: boolean;
}

export interface Description {
  model: ModelInfo;
  device: DeviceInfo;
}

/** Image files, by the names that a request's JSON gives them. */
export type Parts = Map<string, Uint8Array>;

export interface Asking {
  type: "systemOne" | "countTokens";
  body: string;
  parts: Parts;
  priority: number;
}

export type Call =
  | Asking
  | { type: "load" | "inspect"; settings: Settings }
  | { type: "verify" }
  | { type: "listCached" }
  | { type: "deleteCached"; key?: string }
  | { type: "benchLoaded" }
  | { type: "benchShape"; quant: Quant; device: DeviceChoice }
  | { type: "measure"; workload: string; runs: number };

export type ToWorker = (Call | { type: "cancel" }) & { id: number };

export type Report = { type: "progress"; progress: Progress } | { type: "notice"; notice: Notice };

export type FromWorker =
  | { type: "result"; id: number; json: string }
  | { type: "failure"; id: number; failure: Failure }
  /** The worker can do nothing more. */
  | { type: "ended"; failure: Failure }
  | Report;
