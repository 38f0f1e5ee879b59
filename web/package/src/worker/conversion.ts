/** Converting a checkpoint into a shelf. Records from a conversion that was cut short are kept. */

import * as wasm from "../../wasm/decider_wasm.js";
import type { Progress, Quant } from "../types.js";
import type { Outline } from "./fit.js";
import type { Bytes } from "./platform.js";
import type { Repositories } from "./repositories.js";
import type { Shelf } from "./shelf.js";

/** Base models are published in 16 bits. */
const BYTES_PER_WEIGHT = 2;

/** The model that a conversion would make. */
export interface Plan extends Outline {
  /** To fetch: the checkpoint's files, then the base model's weights. */
  checkpointBytes: number;
  baseBytes: number;
}

export async function estimate(
  { checkpoint, base }: Repositories,
  quant: Quant,
  vision: boolean,
): Promise<Plan> {
  const { weights, bytes, embedding_bytes, row_bytes, vision_bytes, files } = JSON.parse(
    await wasm.estimate(checkpoint, base, quant, vision),
  ) as {
    weights: number;
    bytes: number;
    embedding_bytes: number;
    row_bytes: number;
    vision_bytes: number;
    files: string[];
  };
  const sizes = await Promise.all(files.map((file) => checkpoint.size(file)));
  return {
    name: checkpoint.id.replace(/.*\//, ""),
    quant,
    vision: vision && vision_bytes > 0,
    bytes: bytes + (await checkpoint.size("tokenizer.json")),
    embeddingBytes: embedding_bytes,
    rowBytes: row_bytes,
    checkpointBytes: sizes.reduce((sum, size) => sum + size),
    baseBytes: weights * BYTES_PER_WEIGHT,
  };
}

/** Returns the manifest. */
export async function convert(
  { checkpoint, base }: Repositories,
  { quant, vision, checkpointBytes, baseBytes }: Plan,
  shelf: Shelf,
  report: (progress: Progress) => void,
): Promise<string> {
  // Without commits, nothing says that the earlier records came from the same weights.
  const pinned = base.commit && (checkpoint.commit ?? (checkpoint.id === "starter" && "starter"));
  const inputs = [wasm.version(), pinned, base.commit].join(" ");
  const earlier = shelf.entry.conversion;
  const files = pinned && earlier?.inputs === inputs ? { ...earlier.files } : {};

  const total = checkpointBytes + baseBytes;
  let fetched = 0;
  checkpoint.onBytes = (count) => {
    fetched = Math.min(fetched + count, checkpointBytes);
    report({ phase: "convert", loaded: fetched, total });
  };
  return wasm.convert(checkpoint, base, quant, vision, {
    async kept(file) {
      const stored = files[file];
      return stored && (await shelf.has(stored)) ? JSON.stringify({ file, ...stored }) : undefined;
    },
    async write(file, bytes) {
      files[file] = await shelf.keep(bytes as Bytes);
      await shelf.update({ quant, conversion: { inputs, files } });
    },
    progress(share) {
      report({ phase: "convert", loaded: checkpointBytes + Math.round(share * baseBytes), total });
    },
  });
}
