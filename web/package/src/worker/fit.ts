/** Whether a model can run here. */

import * as wasm from "../../wasm/decider_wasm.js";
import { DeviceError, errorOf, type Failure } from "../errors.js";
import type { DeviceChoice, DeviceInfo } from "../types.js";

/** wasm's 4 GiB, less the tokenizer, the pools and a pass. */
const MAX_HEAP_BYTES = 3.4e9;

const NO_GPU: Failure = {
  code: "no_gpu",
  message: "no usable GPU: there is no WebGPU adapter here",
};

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
  sizes: { bytes: number; embeddingBytes: number },
): Promise<Fit> {
  let device: DeviceInfo | null = null;
  try {
    device = JSON.parse(await wasm.findDevice(offered(choice))) as DeviceInfo | null;
  } catch (error) {
    if (!(error instanceof DeviceError)) throw error;
  }
  if (!device) return { obstacle: NO_GPU };
  const inHeap = device.kind === "cpu" ? sizes.bytes : sizes.embeddingBytes;
  // In GiB, rounded to a power of two, and never more than 8 in some browsers.
  const { deviceMemory = 8 } =
    (globalThis.navigator as { deviceMemory?: number } | undefined) ?? {};
  const installed = deviceMemory < 8 ? deviceMemory * 2 ** 30 : Infinity;
  const [needed, limit] =
    inHeap > MAX_HEAP_BYTES ? [inHeap, MAX_HEAP_BYTES] : [sizes.bytes, installed];
  if (needed <= limit) return { device };
  const gigabytes = (bytes: number) => `${(bytes / 1e9).toFixed(1)} GB`;
  const message = `the model needs ${gigabytes(needed)} of memory, and ${gigabytes(limit)} is the most here; use a smaller model or quantization`;
  return { device, obstacle: { code: "model_too_large", message } };
}
