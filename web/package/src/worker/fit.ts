/** Whether a model can run here. */

import * as wasm from "../../wasm/decider_wasm.js";
import { DeviceError, errorOf, type Failure } from "../errors.js";
import type { DeviceChoice, DeviceInfo, Quant } from "../types.js";

/** wasm's 4 GiB, less the tokenizer, the pools and a pass. */
const MAX_HEAP_BYTES = 3.4e9;
/**
 * A browser does not say how much memory its GPU has. This admits E4B at q8 and the 2B model at
 * f32, and leaves 12B and larger to the binary.
 */
const MAX_GPU_BYTES = 5.8e9;

const NO_GPU: Failure = {
  code: "no_gpu",
  message: "no usable GPU: there is no WebGPU adapter here",
};

export interface Footprint {
  bytes: number;
  /** The share of `bytes` that stays in the wasm heap, whatever the device. */
  embeddingBytes: number;
  /** The share that is read by row, and takes no memory if it lies in storage. */
  rowBytes: number;
}

/** What is known of a model before its weights are fetched. */
export interface Outline extends Footprint {
  name: string;
  quant: Quant;
  /** Whether it has a vision tower. */
  vision: boolean;
}

export interface Fit {
  device?: DeviceInfo;
  obstacle?: Failure;
}

/** wgpu panics outside a browser, so it is not asked where there is no WebGPU at all. */
export function offered(choice: DeviceChoice): DeviceChoice {
  if ((globalThis.navigator as Partial<Navigator> | undefined)?.gpu) return choice;
  if (choice === "gpu") throw errorOf(NO_GPU);
  return "cpu";
}

export async function fit(
  choice: DeviceChoice,
  { bytes, embeddingBytes, rowBytes }: Footprint,
  isStored: boolean,
): Promise<Fit> {
  let device: DeviceInfo | null = null;
  try {
    device = JSON.parse(await wasm.findDevice(offered(choice))) as DeviceInfo | null;
  } catch (error) {
    if (!(error instanceof DeviceError)) throw error;
  }
  if (!device) return { obstacle: NO_GPU };

  const weights = bytes - rowBytes;
  const onGpu = device.kind === "gpu" ? weights - embeddingBytes : 0;
  const budgets = [
    { of: "wasm memory", needed: weights - onGpu, limit: MAX_HEAP_BYTES },
    { of: "GPU memory", needed: onGpu, limit: MAX_GPU_BYTES },
    { of: "memory", needed: isStored ? weights : bytes, limit: installedBytes() },
  ];
  const over = budgets.find(({ needed, limit }) => needed > limit);
  if (!over) return { device };
  const gigabytes = (count: number) => `${(count / 1e9).toFixed(1)} GB`;
  const message = `the model needs ${gigabytes(over.needed)} of ${over.of}, and ${gigabytes(over.limit)} is the most here; use a smaller model or quantization, or the decider-wgpu binary`;
  return { device, obstacle: { code: "model_too_large", message } };
}

function installedBytes(): number {
  // In GiB, rounded to a power of two, and never more than 8 in some browsers.
  const { deviceMemory = 8 } =
    (globalThis.navigator as { deviceMemory?: number } | undefined) ?? {};
  return deviceMemory < 8 ? deviceMemory * 2 ** 30 : Infinity;
}
