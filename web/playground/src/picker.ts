/** The controls for the model and the device, which both pages have. */

import type { DeviceChoice, Quant } from "decider-wgpu";
import { plainAddress, type Choice } from "./choice.js";
import { find } from "./dom.js";
import CONTROLS from "./picker.html?raw";
import { SERVED, type Served } from "./served.js";

export interface Listed {
  label: string;
  model: string;
  quant?: Quant;
}

const RELEASE = "StrandsAgents/strands-decider-2B-qwen3.5-v1-2610";
/** The same release, merged and rounded to 8 bits by a third party. */
const BUILD =
  "ArminBurkhardt/strands-decider-2B-qwen3.5-v1-2610-GGUF/strands-decider-2B-qwen3.5-v1-2610-Q8_0.gguf";
const MODELS: Listed[] = [
  { label: "Mini, 23M: the fastest (26 MB, from this site)", model: "mini" },
  { label: "Starter, 135M (280 MB download)", model: "starter" },
  { label: "Strands Decider 2B at 8 bits (4.0 GB download, 2.0 GB stored)", model: RELEASE },
  {
    label: "Strands Decider 2B at 8 bits, a third party's build, text only (2.0 GB download)",
    model: BUILD,
  },
  {
    label: "Strands Decider 2B at 4 bits, less accurate (4.0 GB download, 1.1 GB stored)",
    model: RELEASE,
    quant: "q4",
  },
];

const form = find(HTMLFormElement, "#model");
const own = [...form.childNodes];
form.insertAdjacentHTML("afterbegin", CONTROLS);
find(HTMLSlotElement, "slot", form).replaceWith(...own);

const select = find(HTMLSelectElement, "[name=model]");
const address = find(HTMLInputElement, "[name=address]");
const device = find(HTMLSelectElement, "[name=device]");
/** Only the playground has this box, since the benchmark has no pictures. */
const vision = form.querySelector<HTMLInputElement>("[name=vision]");

/** The page's own models, the served one if there is any, and then those that are always offered. */
export function listModels(first: Listed[], served: Served): Listed[] {
  const beside = { label: "The model served with this page", model: SERVED };
  return [...first, ...(served.isAvailable ? [beside] : []), ...MODELS];
}

/** Fills the form, and selects `initial` or else the first model. Returns a function that reads it. */
export function setUpPicker(
  listed: Listed[],
  initial: Partial<Choice>,
  onChange: () => void,
): () => Choice {
  select.append(...listed.map(({ label }) => new Option(label)), new Option("Another model…"));
  const known = listed.findIndex(
    ({ model, quant }) => model === initial.model && quant === initial.quant,
  );
  if (known >= 0) select.selectedIndex = known;
  else if (initial.model) [select.selectedIndex, address.value] = [listed.length, initial.model];
  device.value = initial.device ?? "auto";
  if (vision) vision.checked = initial.vision ?? false;

  const showAddress = () => {
    find(HTMLElement, "#address").hidden = address.disabled = select.selectedIndex < listed.length;
  };
  showAddress();
  for (const control of [select, address, device, vision]) {
    control?.addEventListener("change", () => {
      // A choice that stayed in the address would undo this one at the next reload.
      history.replaceState(null, "", plainAddress());
      showAddress();
      onChange();
    });
  }
  return () => {
    const { model, quant } = listed[select.selectedIndex] ?? { model: address.value.trim() };
    return { model, quant, device: device.value as DeviceChoice, vision: vision?.checked ?? false };
  };
}
