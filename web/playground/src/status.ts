/** The status line and progress bar under the choice of model, which both pages have. */

import type { DeviceInfo, Progress } from "decider-wgpu";
import { find } from "./dom.js";

const VERBS = { download: "Downloading", convert: "Downloading and converting", load: "Loading" };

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
  bar.value = total ? loaded / total : 0;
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
