/** A model folder, as its manifest describes it. */

import * as wasm from "../../wasm/decider_wasm.js";
import type { ModelInfo } from "../types.js";
import type { Footprint } from "./fit.js";
import { totalBytes, type StoredFile } from "./shelf.js";

export interface Folder {
  manifest: string;
  model: ModelInfo;
  /** What a load for text reads. */
  files: StoredFile[];
  /** The vision tower's records. */
  visionFiles: StoredFile[];
  /** The answers that a version 2 checkpoint comes with. */
  goldens: StoredFile | null;
  embeddingBytes: number;
  rowBytes: number;
}

export function readManifest(manifest: string): Folder {
  return { ...(JSON.parse(wasm.readManifest(manifest)) as Folder), manifest };
}

export function filesOf(folder: Folder, vision: boolean): StoredFile[] {
  return [...folder.files, ...(vision ? folder.visionFiles : [])];
}

/** The files that are read only when they are wanted. */
export function extrasOf({ visionFiles, goldens }: Folder): StoredFile[] {
  return [...visionFiles, ...(goldens ? [goldens] : [])];
}

export function footprintOf(folder: Folder, vision: boolean): Footprint {
  const { embeddingBytes, rowBytes } = folder;
  return { bytes: totalBytes(filesOf(folder, vision)), embeddingBytes, rowBytes };
}
