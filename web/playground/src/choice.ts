/** Which model runs where, and how that is spelled in the page's address and in `Decider.load`. */

import type { DeviceChoice, ModelOptions, Quant } from "decider-wgpu";
import { cacheModeOf, SERVED } from "./served.js";

export interface Choice {
  /** Anything that `Decider.load` takes. A URL may be relative to the page. */
  model: string;
  quant?: Quant;
  device: DeviceChoice;
  vision: boolean;
}

export const DEVICES = ["auto", "gpu", "cpu"] as const;

const query = () => new URLSearchParams(location.search);

/** The Hub's mirror, from `?hub=URL`. */
export function hubAddress(): string | undefined {
  return query().get("hub") ?? undefined;
}

/** What `?model=URL&device=gpu` asks for, on top of `earlier`. */
export function choiceInAddress(earlier: Partial<Choice> = {}): Partial<Choice> {
  const model = query().get("model");
  const device = DEVICES.find((known) => known === query().get("device")) ?? earlier.device;
  return model && model !== earlier.model ? { model, device } : { ...earlier, device };
}

/** The page's address without a choice or a fragment. */
export function plainAddress(page = location.pathname): URL {
  const [url, hub] = [new URL(page, location.href), hubAddress()];
  if (hub) url.searchParams.set("hub", hub);
  return url;
}

/** Whether a model may load without a click. A link must not start a download from another site. */
export function isOnThisSite(model: string): boolean {
  return model === "mini" || model === SERVED || /^\.?\/[\w.-]/.test(model);
}

export async function optionsOf({ model, ...options }: Choice): Promise<ModelOptions> {
  return { ...options, hub: hubAddress(), cache: await cacheModeOf(model) };
}
