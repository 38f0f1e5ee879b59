/** Loads the model and asks it. `?model=URL&device=gpu` presets the first form. */

import { Decider, type DeviceChoice } from "decider-wgpu";
import { answerCard } from "./answers.js";
import { element, find } from "./dom.js";
import { addQuestion, readDrafts, toQuestion } from "./editor.js";

const url = find(HTMLInputElement, "[name=url]");
const device = find(HTMLSelectElement, "[name=device]");
const progress = find(HTMLProgressElement, "#progress");
const status = find(HTMLElement, "#status");
const askButton = find(HTMLButtonElement, "#ask");
const answers = find(HTMLElement, "#answers");
const errorLine = find(HTMLElement, "#error");

let decider: Decider | undefined;
/** Whatever is in progress; a new load ends it. */
let current = new AbortController();

async function load(): Promise<void> {
  current.abort();
  decider?.dispose();
  decider = undefined;
  const { signal } = (current = new AbortController());
  askButton.disabled = true;
  progress.hidden = false;
  progress.removeAttribute("value");
  status.className = "";
  status.textContent = "Checking the device…";
  try {
    decider = await Decider.load(url.value, {
      device: device.value as DeviceChoice,
      signal,
      onProgress({ loaded, total }) {
        progress.value = loaded / total;
        status.textContent = `Loading ${megabytes(loaded)} of ${megabytes(total)} MB…`;
      },
    });
    status.textContent = describe(decider);
    askButton.disabled = false;
  } catch (error) {
    if (signal.aborted) return;
    status.className = "failed";
    status.textContent = (error as Error).message;
  }
  progress.hidden = true;
}

async function ask(model: Decider): Promise<void> {
  const { signal } = current;
  const drafts = readDrafts();
  const name = (index: number) => `question ${index + 1}`;
  askButton.disabled = true;
  answers.ariaBusy = "true";
  errorLine.textContent = "";
  try {
    const state = find(HTMLTextAreaElement, "[name=state]").value;
    const questions = Object.fromEntries(drafts.map((draft, i) => [name(i), toQuestion(draft)]));
    const response = await model.systemOne({ state, questions }, { signal });
    const cards = drafts.flatMap((draft, index) => {
      const answer = response.answers[name(index)];
      return answer ? answerCard(draft, answer) : [];
    });
    const cost = `${response.usage.input_tokens} tokens in ${Math.round(response.latency_ms)} ms`;
    answers.replaceChildren(...cards, element("p", "note", cost));
    if (response.truncated) {
      errorLine.textContent = `The text was cut to fit the model's ${model.model.maxLength} tokens.`;
    }
  } catch (error) {
    answers.replaceChildren();
    if (!signal.aborted) errorLine.textContent = (error as Error).message;
  }
  answers.ariaBusy = "false";
  askButton.disabled = !decider;
}

function describe({ model, device }: Decider): string {
  const where = device.kind === "cpu" ? "the CPU" : `WebGPU${device.software ? " (software)" : ""}`;
  const why = device.gpuRejected ? ` The GPU was not used: ${device.gpuRejected}` : "";
  return `${model.name} at ${model.quant} is ready on ${where}.${why}`;
}

function megabytes(bytes: number): number {
  return Math.round(bytes / 1e6);
}

find(HTMLFormElement, "#model").onsubmit = (event) => {
  event.preventDefault();
  void load();
};
find(HTMLFormElement, "#request").onsubmit = (event) => {
  event.preventDefault();
  if (decider) void ask(decider);
};
find(HTMLButtonElement, "#add").onclick = () => {
  addQuestion({ type: "noul", instructions: "", items: [] }).focus();
};

addQuestion({
  type: "choice",
  instructions: "Who should take this ticket?",
  items: ["billing", "sales", "technical support"],
});
addQuestion({ type: "noul", instructions: "Is the customer in a hurry?", items: [] });
addQuestion({
  type: "score",
  instructions: "How upset is the customer?",
  items: ["calm", "annoyed", "furious"],
});

const query = new URLSearchParams(location.search);
url.value = query.get("model") ?? url.value;
device.value = query.get("device") ?? device.value;
void load();
