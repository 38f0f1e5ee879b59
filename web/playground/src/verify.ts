/** The panel about this device: where the model runs, and a button for `decider.verify`. */

import type { Check, Decider } from "decider-wgpu";
import { messageOf } from "decider-wgpu/internal";
import { element, find, say } from "./dom.js";

const TITLES: Record<Check["name"], string> = {
  files: "The model's files",
  device: "This device's arithmetic",
  replay: "Answers recorded at conversion",
  published: "Published answers",
  goldens: "The checkpoint's golden vectors",
};

const start = find(HTMLButtonElement, "#verify");
const stop = find(HTMLButtonElement, "#verify-cancel");
const checks = find(HTMLElement, "#checks");
let running = new AbortController();

/** Resets the panel for another model, or for none. `notes` are the notices of its load. */
export function showDevice(decider: Decider | undefined, notes: string[]): void {
  running.abort();
  const rejected = decider?.device.gpuRejected;
  const all = rejected ? [`the GPU was not used: ${rejected}`, ...notes] : notes;
  find(HTMLElement, "#notes").replaceChildren(
    ...all.map((note) => element("p", "note", `Note: ${note}.`)),
  );
  showOutcome(decider ? "" : "Load a model first.");
  start.disabled = !decider;
  start.onclick = () => {
    if (decider) void verify(decider);
  };
}

async function verify(decider: Decider): Promise<void> {
  const { signal } = (running = new AbortController());
  stop.onclick = () => {
    running.abort();
    showOutcome("Stopped.");
  };
  showOutcome("Checking… Questions wait until this ends.");
  [start.disabled, stop.hidden] = [true, false];
  try {
    const report = await decider.verify({ signal });
    showOutcome(report.passed ? "No check failed." : "A check failed.", !report.passed);
    checks.replaceChildren(...report.checks.map(item));
  } catch (error) {
    if (!signal.aborted) showOutcome(messageOf(error), true);
  }
}

function showOutcome(text: string, failed = false): void {
  say("#verified", text);
  find(HTMLElement, "#verified").className = failed ? "failed" : "";
  checks.replaceChildren();
  [start.disabled, stop.hidden] = [false, true];
}

function item({ name, passed, detail }: Check): HTMLElement {
  const outcome = passed === null ? "not checked" : passed ? "passed" : "failed";
  return element(
    "li",
    "",
    element("h3", passed === false ? "failed" : "", `${TITLES[name]}: ${outcome}`),
    element("p", "note", detail),
  );
}
