/** The messages between a `Decider` and its worker. */

import type { Failure } from "./errors.js";

/** `auto` takes a hardware GPU, else the CPU. `gpu` takes any WebGPU adapter, or fails. */
export type DeviceChoice = "auto" | "gpu" | "cpu";

export interface Progress {
  /** Bytes of the model that have been fetched and verified. */
  loaded: number;
  total: number;
}

export interface ModelInfo {
  name: string;
  quant: "f32" | "q8" | "q4";
  /** Tokens that a state and one question may take together. */
  maxLength: number;
}

export interface DeviceInfo {
  kind: "gpu" | "cpu";
  name: string;
  /** Whether the GPU is emulated on the processor. */
  software: boolean;
  shaderF16: boolean;
  /** Why a GPU that was present is not used. */
  gpuRejected?: string;
}

export interface Description {
  model: ModelInfo;
  device: DeviceInfo;
}

export type Call =
  | { type: "load"; url: string; device?: DeviceChoice; strictWindow?: boolean }
  | { type: "systemOne"; body: string };

export type ToWorker = (Call | { type: "cancel" }) & { id: number };

export type FromWorker =
  | { type: "result"; id: number; json: string }
  | { type: "failure"; id: number; failure: Failure }
  | { type: "progress"; progress: Progress };
