/** The editable list of questions. */

import { find } from "./dom.js";
import type { Draft, Row } from "./questions.js";

const list = find(HTMLElement, "#questions");
let rowsMade = 0;

function fields(row: Element) {
  return {
    type: find(HTMLSelectElement, "[name=type]", row),
    instructions: find(HTMLInputElement, "[name=instructions]", row),
    items: find(HTMLTextAreaElement, "[name=items]", row),
    message: find(HTMLElement, ".message", row),
  };
}

/** Appends a row, and returns the field of its question. */
export function addQuestion(draft: Draft): HTMLInputElement {
  const copy = document.importNode(find(HTMLTemplateElement, "#question").content, true);
  const row = find(HTMLFieldSetElement, "fieldset", copy);
  const { type, instructions, items, message } = fields(row);
  type.value = draft.type;
  instructions.value = draft.instructions;
  items.value = draft.items;
  items.rows = Math.min(Math.max(3, draft.items.split("\n").length), 10);
  message.id = `message-${++rowsMade}`;
  for (const field of [instructions, items]) field.setAttribute("aria-describedby", message.id);

  const showItems = () => {
    find(HTMLElement, ".items", row).hidden = items.disabled = type.value === "noul";
    find(HTMLElement, ".items span", row).textContent =
      type.value === "score"
        ? "Levels, one a line, lowest first"
        : "Options, one a line, as name: description";
  };
  showItems();
  type.onchange = showItems;
  find(HTMLButtonElement, "[name=remove]", row).onclick = () => {
    row.remove();
    find(HTMLElement, "#add").focus({ preventScroll: true });
    list.dispatchEvent(new Event("input", { bubbles: true }));
  };
  list.append(row);
  return instructions;
}

export function readDrafts(): Draft[] {
  return Array.from(list.children, fields).map(({ type, instructions, items }) => ({
    type: type.value as Draft["type"],
    instructions: instructions.value,
    items: items.value,
  }));
}

export function setQuestions(drafts: Draft[]): void {
  list.replaceChildren();
  drafts.forEach(addQuestion);
}

/** Shows each row's fault or warning under its fields. */
export function showMessages(rows: Row[]): void {
  for (const [position, row] of [...list.children].entries()) {
    const { instructions, items, message } = fields(row);
    const { asked, message: text = "" } = rows[position] ?? {};
    // Writing the same text again would make a screen reader repeat it at every keystroke.
    if (message.textContent !== text) message.textContent = text;
    message.classList.toggle("failed", !asked);
    const culprit = items.disabled || !instructions.value.trim() ? instructions : items;
    for (const field of [instructions, items])
      field.ariaInvalid = String(!asked && field === culprit);
  }
}
