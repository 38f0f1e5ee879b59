/** Teaching the model: examples from a file or labelled one by one, a fit, and its file. */

import { DeciderError, type Decider, type FitProgress, type FitResult } from "decider-wgpu";
import { messageOf } from "decider-wgpu/internal";
import { find, say } from "./dom.js";
import { questionsOf, type Draft } from "./editor.js";
import { clearExamples, readExamples, setUpExamples, showQuestions } from "./examples.js";
import { showFitReport } from "./fit-report.js";

const start = find(HTMLButtonElement, "#fit");
const cancel = find(HTMLButtonElement, "#fit-cancel");
const progress = find(HTMLProgressElement, "#fit-progress");
const result = find(HTMLElement, "#fit-result");
const use = find(HTMLInputElement, "#fit-use");
const download = find(HTMLAnchorElement, "#fit-download");

let decider: Decider | undefined;
let drafts: Draft[] = [];
let fitted: FitResult | undefined;
let running = new AbortController();

/** Whether the answers come from a fit that was made on this page. */
export function usesFit(): boolean {
  return fitted !== undefined && use.checked;
}

/** `onChange` is called whenever the model's answers may have changed. */
export function setUpTeaching(onChange: () => void): void {
  const apply = async () => {
    await decider?.useFit(usesFit() ? fitted?.file : undefined);
    onChange();
  };
  const applyOrExplain = () => void apply().catch(explain);
  setUpExamples(() => decider);
  start.onclick = () => void fit().then(applyOrExplain);
  use.onchange = applyOrExplain;
  cancel.onclick = () => {
    running.abort();
  };
  find(HTMLButtonElement, "#fit-clear").onclick = () => {
    clearExamples();
    forget();
    applyOrExplain();
  };
}

/** Follows the page's model and questions. A fit belongs to one model, so another drops it. */
export function follow(model: Decider | undefined, asked: Draft[]): void {
  if (model !== decider) forget();
  [decider, drafts] = [model, asked];
  showQuestions(asked);
  start.disabled = !model || !asked.length || !cancel.hidden;
}

function forget(): void {
  running.abort();
  fitted = undefined;
  result.hidden = true;
  say("#fit-error", "");
}

async function fit(): Promise<void> {
  if (!decider) return;
  const [asked, { examples, places }] = [drafts, readExamples()];
  const { signal } = (running = new AbortController());
  say("#fit-error", "");
  showRunning(true);
  try {
    if (!examples.length) throw new Error("Label some texts first, or choose a file with labels.");
    const request = { questions: questionsOf(asked), examples };
    // The visitor's own typing is answered first.
    fitted = await decider.fit(request, { signal, priority: -1, onProgress: showProgress });
    showFitReport(find(HTMLElement, "#fit-report"), asked, fitted.report, places);
    URL.revokeObjectURL(download.href);
    download.href = URL.createObjectURL(new Blob([fitted.file], { type: "application/json" }));
    download.textContent = `Download the fit (${Math.ceil(fitted.file.length / 1000)} kB)`;
    use.checked = true;
    result.hidden = false;
  } catch (error) {
    if (!signal.aborted) explain(error, places);
  } finally {
    showRunning(false);
  }
}

function showRunning(isRunning: boolean): void {
  start.disabled = isRunning || !decider;
  cancel.hidden = progress.hidden = !isRunning;
  progress.value = 0;
}

/** Running the model takes most of the time. */
function showProgress({ phase, done, total }: FitProgress): void {
  progress.value = phase === "read" ? (0.85 * done) / total : 0.85 + (0.15 * done) / total;
}

/** A fault in an example is shown with its place, such as "Line 7", and not with its index. */
function explain(error: unknown, places: string[] = []): void {
  const [field, index] = error instanceof DeciderError ? error.path : [];
  const place = field === "examples" ? (places[Number(index)] ?? "The examples") : undefined;
  const message = messageOf(error);
  say("#fit-error", place ? message.replace(/^examples(\.\d+)?/, place) : message);
}
