/** The playground: asks again whenever the request changes. */

import type { Decider } from "decider-wgpu";
import { messageOf } from "decider-wgpu/internal";
import { showAnswers } from "./answers.js";
import { element, find, say } from "./dom.js";
import { addQuestion, isComplete, questionsOf, readDrafts, setQuestions } from "./editor.js";
import { manageModel } from "./model.js";
import { deviceName, type Picked } from "./picker.js";
import { clearPictures, readPictures, setUpPictures } from "./pictures.js";
import { PRESETS, type Preset } from "./presets.js";
import { snippet, type Asked, type Format } from "./snippets.js";
import { follow, setUpTeaching, usesFit } from "./teach.js";

/** A pause in typing. */
const SETTLE_MS = 150;

const form = find(HTMLFormElement, "#request");
const state = find(HTMLTextAreaElement, "[name=state]");
const answers = find(HTMLElement, "#answers");
const presets = find(HTMLElement, "#presets");

let decider: Decider | undefined;
let picked: Picked | undefined;
let format: Format = "code";
let latest = new AbortController();

function readRequest(): Asked {
  return { state: state.value, images: readPictures(), drafts: readDrafts().filter(isComplete) };
}

function showSnippet(): string {
  const text = snippet(format, { ...readRequest(), usesFit: usesFit() }, picked);
  say("#snippet", text);
  say("#copied", "");
  return text;
}

async function update(): Promise<void> {
  latest.abort();
  const { signal } = (latest = new AbortController());
  const [model, { drafts, ...subject }] = [decider, readRequest()];
  follow(model, drafts);
  showSnippet();
  const clear = (note: string) => {
    answers.replaceChildren(element("p", "note", note));
    for (const selector of ["#error", "#cut", "#cost"]) say(selector, "");
    answers.ariaBusy = "false";
  };
  if (!model || !drafts.length) {
    clear(model ? "Write a question." : "They appear here once a model is loaded.");
    return;
  }
  answers.ariaBusy = "true";
  await new Promise((resolve) => setTimeout(resolve, SETTLE_MS));
  try {
    const questions = questionsOf(drafts);
    const response = await model.systemOne({ ...subject, questions }, { signal });
    say("#spoken", showAnswers(answers, drafts, Object.values(response.answers)));
    const { usage, latency_ms, truncated, fitted } = response;
    const corrected = fitted ? `; the fit corrected ${fitted.length} of ${drafts.length}` : "";
    say(
      "#cost",
      `${usage.input_tokens} tokens in ${Math.round(latency_ms)} ms on ${deviceName(model.device)}${corrected}`,
    );
    const cut = truncated?.state ? "The end of the state" : "The beginning of a question";
    say(
      "#cut",
      truncated ? `${cut} was cut to fit the model's ${model.model.maxLength} tokens.` : "",
    );
    say("#error", "");
    answers.ariaBusy = "false";
  } catch (error) {
    if (signal.aborted) return;
    clear("");
    say("#error", messageOf(error));
  }
}

function markPreset(chosen?: Element): void {
  for (const button of presets.children) button.ariaPressed = String(button === chosen);
}

function onEdit(): void {
  markPreset();
  void update();
}

function usePreset(button: Element, preset: Preset): void {
  state.value = preset.state;
  clearPictures();
  setQuestions(preset.questions);
  markPreset(button);
  void update();
}

for (const [name, preset] of Object.entries(PRESETS)) {
  const button = element("button", "chip", name);
  button.setAttribute("type", "button");
  button.onclick = () => {
    usePreset(button, preset);
  };
  presets.append(button);
  if (presets.children.length === 1) usePreset(button, preset);
}
form.oninput = onEdit;
setUpPictures(onEdit);
setUpTeaching(() => void update());
form.onsubmit = (event) => {
  event.preventDefault();
};
find(HTMLButtonElement, "#add").onclick = () => {
  addQuestion({ type: "noul", instructions: "", items: [] }).focus();
};
for (const button of find(HTMLElement, "#formats").querySelectorAll("button")) {
  button.onclick = async () => {
    format = button.value as Format;
    const text = showSnippet();
    try {
      await navigator.clipboard.writeText(text);
      say("#copied", "Copied.");
    } catch {
      say("#copied", "The browser did not allow copying. Select the text above.");
    }
  };
}

void manageModel((loaded, chosen) => {
  [decider, picked] = [loaded, chosen];
  void update();
});
