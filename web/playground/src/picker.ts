/** The choice of model and device, which both pages have. `?model=URL&device=gpu` presets it. */

import type { DeviceChoice, DeviceInfo, ModelOptions, Progress, Quant } from "decider-wgpu";
import { find } from "./dom.js";
import CONTROLS from "./picker.html?raw";

export interface Listed {
  label: string;
  model: string;
  quant?: Quant;
}

export interface Picked {
  model: string;
  options: ModelOptions;
  /** Whether the model is the page's own or named in its address, so that it loads unasked. */
  preset: boolean;
}

const RELEASE = "StrandsAgents/strands-decider-2B-qwen3.5-v1-2610";
/** The same release, merged and rounded to 8 bits by a third party. */
const BUILD =
  "ArminBurkhardt/strands-decider-2B-qwen3.5-v1-2610-GGUF/strands-decider-2B-qwen3.5-v1-2610-Q8_0.gguf";
/** Where `scripts/demo` serves the model that it is given. */
const SERVED = "./model/";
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
const VERBS = { download: "Downloading", convert: "Downloading and converting", load: "Loading" };

const form = find(HTMLFormElement, "#model");
const own = [...form.childNodes];
form.insertAdjacentHTML("afterbegin", CONTROLS);
find(HTMLSlotElement, "slot", form).replaceWith(...own);

const select = find(HTMLSelectElement, "[name=model]");
const address = find(HTMLInputElement, "[name=address]");
const device = find(HTMLSelectElement, "[name=device]");
/** The benchmark has no pictures, and so no such box. */
const vision = form.querySelector<HTMLInputElement>("[name=vision]");

/** Fills the form, with `first` at the top of the list. Returns a function that reads it. */
export async function setUpPicker(first: Listed[], onChange: () => void): Promise<() => Picked> {
  const query = new URLSearchParams(location.search);
  const named = query.get("model");
  const served =
    !named &&
    (await fetch(`${SERVED}manifest.json`, { method: "HEAD" }).then(
      (reply) => reply.ok,
      () => false,
    ));
  const listed = [
    ...first,
    ...(served ? [{ label: "The model served with this page", model: SERVED }] : []),
    ...MODELS,
  ];
  select.append(...listed.map(({ label }) => new Option(label)), new Option("Another model…"));
  const known = listed.findIndex(({ model }) => model === named);
  if (known >= 0) select.selectedIndex = known;
  else if (named) [select.selectedIndex, address.value] = [listed.length, named];
  device.value = query.get("device") ?? "auto";
  if (!device.value) device.value = "auto";

  const showAddress = () => {
    find(HTMLElement, "#address").hidden = address.disabled = select.selectedIndex < listed.length;
  };
  showAddress();
  for (const control of [select, address, device, vision]) {
    control?.addEventListener("change", () => {
      showAddress();
      onChange();
    });
  }
  return () => {
    const { model, quant } = listed[select.selectedIndex] ?? { model: address.value.trim() };
    // The served folder is replaced whenever the demo starts, and is quick to read anyway.
    const cache = model === SERVED ? "off" : "use";
    const options = {
      quant,
      cache,
      vision: vision?.checked,
      device: device.value as DeviceChoice,
      hub: query.get("hub") ?? undefined,
    } as const;
    // A link must not start a download from another site by itself.
    const isOwn = [SERVED, "mini"].includes(model);
    const preset = isOwn || (model === named && /^\.?\/[\w.-]/.test(model));
    return { model, options, preset };
  };
}

export function showStatus(text: string, failed = false): void {
  const status = find(HTMLElement, "#status");
  status.textContent = text;
  status.className = failed ? "failed" : "";
}

export function showProgress({ phase, loaded, total }: Progress): void {
  const bar = find(HTMLProgressElement, "#progress");
  if (phase === "wait") {
    bar.removeAttribute("value");
    showStatus("Waiting for another tab, which is fetching this model…");
    return;
  }
  bar.value = loaded / total;
  showStatus(`${VERBS[phase]}: ${size(loaded)} of ${size(total)}`);
}

export function showBusy(busy: boolean): void {
  const bar = find(HTMLProgressElement, "#progress");
  bar.hidden = find(HTMLElement, "#cancel").hidden = !busy;
  bar.removeAttribute("value");
}

export function size(bytes: number): string {
  return bytes >= 1e9
    ? `${(bytes / 1e9).toFixed(2)} GB`
    : `${(bytes / 1e6).toFixed(bytes < 1e7 ? 1 : 0)} MB`;
}

export function deviceName({ kind, software, threads = 1 }: DeviceInfo): string {
  if (kind === "gpu") return `WebGPU${software ? " (software)" : ""}`;
  return threads > 1 ? `the CPU (${threads} threads)` : "the CPU";
}
