/** The benchmark page. */

import { benchmark, deviceReport, type BenchReport, type Measurement } from "decider-wgpu";
import { messageOf } from "decider-wgpu/internal";
import { choiceInAddress, optionsOf } from "./choice.js";
import { element, find } from "./dom.js";
import { keepPagesOffline, setUpPage } from "./page.js";
import { listModels, setUpPicker, type Listed } from "./picker.js";
import { findServed } from "./served.js";
import { deviceName, showBusy, showProgress, showStatus, size } from "./status.js";

const SHAPE = "qwen3.5-2b";
const SHAPES: Listed[] = [
  {
    label: "The 2B model's shape at 4 bits (no download, 0.8 GB of memory)",
    model: SHAPE,
    quant: "q4",
  },
  {
    label: "The 2B model's shape at 8 bits (no download, 1.5 GB of memory)",
    model: SHAPE,
    quant: "q8",
  },
];
const ms = (value: number | null) => value?.toFixed(1) ?? "–";
const COLUMNS: Record<string, (one: Measurement) => string | number> = {
  Workload: (one) => one.workload,
  Runs: (one) => one.runs,
  "Median ms": (one) => ms(one.median_ms),
  "p95 ms": (one) => ms(one.p95_ms),
  "Tokens requested": (one) => one.tokens_requested,
  "Tokens computed": (one) => one.tokens_computed,
  Dispatches: (one) => one.dispatches,
  "GPU waits": (one) => one.gpu_waits,
  "Host ms": (one) => ms(one.host_ms),
  "wasm heap": (one) => size(one.peak_memory_bytes),
  "GPU memory": (one) => (one.gpu_memory_bytes === null ? "–" : size(one.gpu_memory_bytes)),
};

const runButton = find(HTMLButtonElement, "#run");
const reportButton = find(HTMLButtonElement, "#report");
const results = find(HTMLElement, "#results");
const picker = findServed().then((served) =>
  setUpPicker(listModels(SHAPES, served), choiceInAddress(), () => undefined),
);

function table(heads: string[], rows: (string | number)[][]): HTMLElement {
  const row = (tag: string, cells: (string | number)[]) =>
    element("tr", "", ...cells.map((cell) => element(tag, "", String(cell))));
  const scroller = element(
    "div",
    "scroller",
    element("table", "", row("th", heads), ...rows.map((cells) => row("td", cells))),
  );
  scroller.tabIndex = 0;
  return scroller;
}

function show(report: BenchReport, next?: string): void {
  const { model, quant, device, workloads } = report;
  const kernel = device.kernel ? `, with the kernel ${device.kernel}` : "";
  results.hidden = false;
  find(HTMLElement, "h2", results).textContent =
    `${model} at ${quant} on ${deviceName(device)}${kernel}`;
  const kernels = workloads.flatMap((one) =>
    one.kernels.map(({ name, calls, ms: time }) => [`${one.workload}: ${name}`, calls, ms(time)]),
  );
  find(HTMLElement, "#tables").replaceChildren(
    table(
      Object.keys(COLUMNS),
      workloads.map((one) => Object.values(COLUMNS).map((cell) => cell(one))),
    ),
    table(["Kernel", "Calls", "ms"], kernels),
  );
  find(HTMLButtonElement, "#copy").onclick = () =>
    navigator.clipboard.writeText(JSON.stringify(report, null, 2));
  showBusy(next !== undefined);
  const emulated = device.software
    ? " This GPU is emulated: its times say nothing about real ones."
    : "";
  showStatus((next ? `Measuring ${next}…` : "Done.") + emulated);
}

async function measure(signal: AbortSignal): Promise<void> {
  const choice = (await picker)();
  const workloads = find(HTMLInputElement, "[name=workloads]")
    .value.split(/[\s,]+/)
    .filter(Boolean);
  showStatus("Preparing the model…");
  await benchmark(choice.model === SHAPE ? { shape: SHAPE } : choice.model, {
    ...(await optionsOf(choice)),
    workloads: workloads.length ? workloads : undefined,
    signal,
    onProgress: showProgress,
    onReport: show,
  });
}

/** Makes the device report. It runs on random weights, so it ignores the chosen model and workloads. */
async function report(signal: AbortSignal): Promise<void> {
  const { device } = (await picker)();
  const onStep = (step: string) => {
    showStatus(`${step}… The report takes a few minutes.`);
  };
  onStep("Starting");
  const markdown = await deviceReport({ device, signal, onStep });
  find(HTMLElement, "#markdown").textContent = markdown;
  find(HTMLElement, "#findings").hidden = false;
  find(HTMLButtonElement, "#copy-report").onclick = () => navigator.clipboard.writeText(markdown);
  showStatus("The report is ready to paste into an issue. It names your browser and your GPU.");
}

/** Runs `work` until it ends or the user cancels it. */
async function run(work: (signal: AbortSignal) => Promise<void>): Promise<void> {
  const stop = new AbortController();
  find(HTMLButtonElement, "#cancel").onclick = () => {
    stop.abort(new Error("Cancelled."));
  };
  runButton.disabled = reportButton.disabled = true;
  showBusy(true);
  try {
    await work(stop.signal);
  } catch (error) {
    showStatus(messageOf(error), true);
  }
  showBusy(false);
  runButton.disabled = reportButton.disabled = false;
  keepPagesOffline();
}

setUpPage();
showStatus("The workloads are short, five, posts, cached, memory, and any number of tokens.");
find(HTMLFormElement, "#model").onsubmit = (event) => {
  event.preventDefault();
  void run(measure);
};
reportButton.onclick = () => void run(report);
