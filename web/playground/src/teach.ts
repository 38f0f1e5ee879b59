/** Teaching the model: examples from a file or labelled one by one, a fit, and its file. */

import { DeciderError, type Decider, type FitProgress } from "decider-wgpu";
import { messageOf } from "decider-wgpu/internal";
import { find, say } from "./dom.js";
import { clearExamples, readExamples, setUpExamples, showQuestions } from "./examples.js";
import { showFitReport } from "./fit-report.js";
import { questionsOf, type Asked } from "./questions.js";
import { save, type Fit, type Saved } from "./saved.js";

const start = find(HTMLButtonElement, "#fit");
const cancel = find(HTMLButtonElement, "#fit-cancel");
const progress = find(HTMLProgressElement, "#fit-progress");
const result = find(HTMLElement, "#fit-result");
const use = find(HTMLInputElement, "#fit-use");
const download = find(HTMLAnchorElement, "#fit-download");

let decider: Decider | undefined;
/** The model's id as it loaded. `useFit` changes `decider.model.id`. */
let modelId: string | undefined;
let questions: Asked[] = [];
/** The latest fit. It is kept while another model is chosen, and applies again when its own returns. */
let fitted: Fit | undefined;
let running = new AbortController();
let onChange: () => void;

/** The file of the fit that corrects the answers, if one does. */
export function fitInUse(): File | undefined {
  return fitted?.used && fitted.model === modelId ? fitted.file : undefined;
}

/** `listener` is called whenever the model's answers may have changed. */
export function setUpTeaching(saved: Saved, listener: () => void): void {
  [fitted, onChange] = [saved.fit, listener];
  say("#fit-report", "This is the fit that you made earlier.");
  setUpExamples(saved.examples);
  start.onclick = () => void fit();
  use.onchange = () => {
    setFit(fitted && { ...fitted, used: use.checked });
  };
  cancel.onclick = () => {
    running.abort();
  };
  find(HTMLButtonElement, "#fit-clear").onclick = () => {
    running.abort();
    say("#fit-error", "");
    clearExamples();
    setFit(undefined);
  };
}

/** Follows the page's model and questions. */
export function follow(model: Decider | undefined, asked: Asked[]): void {
  if (model !== decider) {
    running.abort();
    [decider, modelId] = [model, model?.model.id];
    say("#fit-error", "");
    showFit();
    if (fitInUse()) apply();
  }
  questions = asked;
  showQuestions(model, asked);
  start.disabled = !model || !asked.length || !cancel.hidden;
}

function setFit(fit: Fit | undefined): void {
  save({ fit: (fitted = fit) });
  showFit();
  apply();
}

function showFit(): void {
  result.hidden = !fitted || fitted.model !== modelId;
  if (!fitted) return;
  use.checked = fitted.used;
  URL.revokeObjectURL(download.href);
  download.href = URL.createObjectURL(fitted.file);
  download.textContent = `Download the fit (${Math.ceil(fitted.file.size / 1000)} kB)`;
}

function apply(): void {
  const model = decider;
  model?.useFit(fitInUse()).then(onChange, (error: unknown) => {
    if (model !== decider) return;
    explain(error);
    if (fitted?.used) setFit({ ...fitted, used: false });
  });
}

async function fit(): Promise<void> {
  if (!decider || !modelId) return;
  const [model, asked, { examples, places }] = [modelId, questions, readExamples()];
  const { signal } = (running = new AbortController());
  say("#fit-error", "");
  showRunning(true);
  try {
    if (!examples.length) throw new Error("Label some texts first, or choose a file with labels.");
    const request = { questions: questionsOf(asked), examples };
    // The low priority lets the answers follow the visitor's typing while the fit runs.
    const options = { signal, priority: -1, onProgress: showProgress };
    const { file, report } = await decider.fit(request, options);
    showFitReport(find(HTMLElement, "#fit-report"), asked, report, places);
    const type = "application/json";
    setFit({ file: new File([file], download.download, { type }), model, used: true });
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

/** Reading the examples takes most of the time, so it gets 85% of the bar. */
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
