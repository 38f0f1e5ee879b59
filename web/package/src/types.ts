/** What the package takes and reports, besides requests and responses. */

import type { SystemOneResponse } from "./wire.js";

/** `auto` takes the faster of a hardware GPU and the CPU. `gpu` takes any WebGPU adapter, or fails. */
export type DeviceChoice = "auto" | "gpu" | "cpu";

export type Quant = "f32" | "q8" | "q4";

/** A file's text or bytes. A string is never taken for a path or a URL. */
export type StoredFile = string | Blob | Uint8Array | ArrayBuffer;

export interface Abortable {
  /** Rejects the call with the signal's reason, and stops its work. */
  signal?: AbortSignal;
}

export interface CallOptions extends Abortable {
  /** Waiting calls run in order of priority, highest first. By default 0. */
  priority?: number;
}

export interface AskOptions extends CallOptions {
  /** Called four times a second while the request runs, so a quick request never calls it. */
  onProgress?: (progress: AskProgress) => void;
}

/** How far a request is, in forward passes of up to 512 tokens. */
export interface AskProgress {
  /** The passes that the model has finished since the call, those of overlapping calls included. */
  done: number;
  /** An estimate from the request's tokens. It is always more than `done`. */
  total: number;
}

export interface ModelOptions extends Abortable {
  /** By default `"auto"`. */
  device?: DeviceChoice;
  /** What a checkpoint is converted to. By default `"q8"`, or a quantized GGUF file's own. */
  quant?: Quant;
  /**
   * Fetch and load the vision tower now. A checkpoint on the Hub takes images only with this option.
   * Without it, a converted folder that has a tower fetches the tower for the first image.
   */
  vision?: boolean;
  /** The address of the Hugging Face Hub, or of a mirror. */
  hub?: string | URL;
  /** A Hub access token, for private models. It is sent only to the Hub's own origin. */
  token?: string;
  /**
   * `"use"`, the default, loads a stored model without any network request. `"refresh"`
   * fetches what has changed. `"off"` neither reads nor writes storage.
   */
  cache?: "use" | "refresh" | "off";
  /** The seconds for which a download waits for a host that has stopped answering. By default 300. */
  patience?: number;
  /**
   * The threads that the CPU computes on. A page has more than one only if it is cross-origin
   * isolated. By default all processors but one in a page, and all cores in Node, up to 16.
   */
  threads?: number;
}

export interface LoadOptions extends ModelOptions {
  /** Refuse a prompt that does not fit the model's window, instead of cutting it. */
  strictWindow?: boolean;
  /** A file that `fit` made for this model. It takes the place of any fit in the model's folder. */
  fit?: StoredFile;
  /** A file that `decider-wgpu tune` wrote. Responses then have its `decisions` and `routes`. */
  policy?: StoredFile;
  /** Pins the GPU's kernel for matrix products. By default it is the fastest, by measurement. */
  kernel?: string;
  /** The bits that the CPU may round a `q4` model's activations to. By default 8, which is faster. */
  activations?: 8 | 16;
  onProgress?: (progress: Progress) => void;
  /** By default, notices go to `console.warn`. */
  onNotice?: (notice: Notice) => void;
}

export interface Progress {
  /**
   * `wait`: another tab is fetching this model. `download` and `load`: the model's files, from the
   * network and from storage. `convert`: a checkpoint is fetched and converted, before `load`.
   * A vision tower that is fetched for the first image starts a new count.
   */
  phase: "wait" | "download" | "convert" | "load";
  /** Bytes so far. `download` and `load` share one count. */
  loaded: number;
  total: number;
}

/** Something that went wrong without failing the call. */
export interface Notice {
  /**
   * `uncached`: the model could not be stored. `repaired`: a damaged file was fetched again.
   * `unverified`: a known release was converted, and does not give its published answers.
   * `waiting`: a download waits for a host that is busy or down. `outdated`: a model that an older
   * release converted is used, because the Hub cannot be reached to convert it again.
   * `requantized`: some weights of a GGUF file have a type that is rounded a second time.
   * `fewer_threads`: the CPU answers, and the page is not isolated or a thread did not start.
   * `other_model`: the policy was tuned on another model, or with another fit.
   */
  code:
    | "uncached"
    | "repaired"
    | "unverified"
    | "waiting"
    | "outdated"
    | "fewer_threads"
    | "other_model"
    | "requantized";
  message: string;
}

export interface ModelInfo {
  name: string;
  /** Identifies the checkpoint, its quantization and its fit, wherever it was converted. */
  id: string;
  quant: Quant;
  /** Tokens that a state and one question may take together. */
  maxLength: number;
  /** Whether requests may have `images`. */
  vision: boolean;
  /** The month that ends a release's name, as YYYY-MM-01. For other models, 1970-01-01. */
  releaseDate: string;
}

export interface DeviceInfo {
  kind: "gpu" | "cpu";
  name: string;
  /** Whether the GPU is emulated on the processor. */
  software: boolean;
  shaderF16: boolean;
  /** Why a GPU that was present is not used. */
  gpuRejected?: string;
  /** The kernel with which a loaded model's GPU multiplies matrices. */
  kernel?: string;
  /** The floating-point operations a second of the GPU's matrix products, if they were measured. */
  gpuFlops?: number;
  /** The floating-point operations a second of the CPU's matrix products, if they were measured. */
  cpuFlops?: number;
  /** The threads that the CPU computes on. A GPU has no such field. */
  threads?: number;
  /** The CPU's instructions: `relaxed-simd` where the platform has them, or else `simd128`. */
  instructionSet?: string;
}

/** What loading a model would take. */
export interface Inspection {
  name: string;
  quant: Quant;
  /** The model's size in storage, including the tower if `vision` is set. Estimated until converted. */
  bytes: number;
  /** How many of `bytes` are stored already. */
  cachedBytes: number;
  /** What is still to be fetched. */
  downloadBytes: number;
  /** Whether the model loads with no network. */
  cached: boolean;
  /** Whether storage has room for the download. If not, the model loads without being kept. */
  fitsStorage: boolean;
  /** The device that would be tried. */
  device?: DeviceInfo;
  canRun: boolean;
  /** Why the model cannot run. */
  reason?: string;
}

export interface CachedModel {
  /** For `Decider.deleteCached`. */
  key: string;
  /** The URL of a folder or a GGUF file, a Hub id, `mini` or `starter`. */
  source: string;
  quant?: Quant;
  bytes: number;
  /** Whether the model loads with no network. */
  complete: boolean;
}

/** The outcome of `verify`, as `decider-wgpu verify --json` prints it. */
export interface Verification {
  /** Whether no check failed. */
  passed: boolean;
  checks: Check[];
  /** This device's answers against the unquantized model's, if the converter recorded those. */
  accuracy: {
    questions: number;
    mean_error: number;
    largest_error: number;
    /** A description of each question whose most probable option differs between the two. */
    changed: string[];
  } | null;
}

export interface Check {
  name: "files" | "device" | "replay" | "published" | "goldens";
  /** Null if there was nothing to check against. */
  passed: boolean | null;
  detail: string;
}

export interface TokenCount {
  /** The response's `usage.input_tokens`. */
  input_tokens: number;
  /** Present if the prompt would be cut. */
  truncated?: SystemOneResponse["truncated"];
}
