/** The request's form: its examples, state, pictures and questions. It is saved at every change. */

import { button, find } from "./dom.js";
import { addQuestion, readDrafts, setQuestions } from "./editor.js";
import { readPictures, setPictures, setUpPictures } from "./pictures.js";
import { PRESETS } from "./presets.js";
import { save, type Request, type Saved } from "./saved.js";

const form = find(HTMLFormElement, "#request");
const state = find(HTMLTextAreaElement, "[name=state]");
const own = find(HTMLButtonElement, "#own");

export function readRequest(): Request {
  return { state: state.value, questions: readDrafts(), pictures: readPictures() };
}

function writeRequest({ state: text, questions, pictures }: Request): void {
  state.value = text;
  setQuestions(questions);
  setPictures(pictures);
}

function isSame(first: Request, second: Request): boolean {
  const spell = ({ state, questions, pictures }: Request) =>
    JSON.stringify([state, questions, pictures.length]);
  return spell(first) === spell(second);
}

/**
 * Shows the linked request, or the saved one, or the first example. `onEdit` is called after each
 * edit, and `onReplace` after a click has put a whole other request into the form.
 */
export function setUpRequest(
  saved: Saved,
  linked: Request | undefined,
  { onEdit, onReplace }: { onEdit: () => void; onReplace: () => void },
): void {
  let { aside } = saved;
  const examples = Object.entries(PRESETS).map(([name, preset]) => {
    const request = { ...preset, pictures: [] };
    const onClick = () => {
      replace(request);
      onReplace();
    };
    return { request, chip: button(name, onClick, "chip") };
  });
  find(HTMLElement, "#presets").append(...examples.map(({ chip }) => chip));
  own.onclick = () => {
    if (aside) replace(aside);
    onReplace();
  };

  /** An edited request is set aside and not lost, so that trying an example or a link is safe. */
  function replace(next: Request): void {
    const current = readRequest();
    const isExample = examples.some(({ request }) => isSame(request, current));
    if (next === aside) aside = undefined;
    if (!isExample && !isSame(current, next)) aside = current;
    writeRequest(next);
    record();
  }

  function markChips(): void {
    const current = readRequest();
    for (const { request, chip } of examples) chip.ariaPressed = String(isSame(request, current));
    own.hidden = !aside;
  }

  function record(): void {
    markChips();
    save({ request: readRequest(), aside });
  }

  const edited = () => {
    record();
    onEdit();
  };
  form.oninput = coalesced(edited);
  form.onsubmit = (event) => {
    event.preventDefault();
  };
  setUpPictures(edited);
  find(HTMLButtonElement, "#add").onclick = () => {
    addQuestion({ type: "noul", instructions: "", items: "" }).focus();
    edited();
  };

  writeRequest(saved.request ?? examples[0]?.request ?? readRequest());
  if (linked) replace(linked);
  else markChips();
}

/**
 * Runs `work` for the first of a burst of calls, and once more after the last. Text that a keyboard
 * app or dictation inserts fires an input event for each line, and saving for each would be quadratic.
 */
function coalesced(work: () => void): () => void {
  let calls = 0;
  return () => {
    if (calls++) return;
    setTimeout(() => {
      const isStale = calls > 1;
      calls = 0;
      if (isStale) work();
    });
    work();
  };
}
