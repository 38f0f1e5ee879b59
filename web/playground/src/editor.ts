/** The editable list of questions. */

import { choice, noul, score, type Question } from "decider-wgpu";
import { find } from "./dom.js";

export interface Draft {
  type: Question["type"];
  instructions: string;
  /** A choice's options or a score's levels. */
  items: string[];
}

const list = find(HTMLElement, "#questions");

function fields(row: Element) {
  return {
    type: find(HTMLSelectElement, "[name=type]", row),
    instructions: find(HTMLInputElement, "[name=instructions]", row),
    items: find(HTMLInputElement, "[name=items]", row),
  };
}

export function addQuestion(draft: Draft): HTMLInputElement {
  const copy = document.importNode(find(HTMLTemplateElement, "#question").content, true);
  const row = find(HTMLFieldSetElement, "fieldset", copy);
  const { type, instructions, items } = fields(row);
  type.value = draft.type;
  instructions.value = draft.instructions;
  items.value = draft.items.join(", ");

  const showItems = () => {
    find(HTMLElement, ".items", row).hidden = items.disabled = type.value === "noul";
    find(HTMLElement, ".items span", row).textContent =
      type.value === "score" ? "Levels, lowest first, between commas" : "Options, between commas";
  };
  showItems();
  type.onchange = showItems;
  find(HTMLButtonElement, "[name=remove]", row).onclick = () => {
    row.remove();
  };
  list.append(row);
  return instructions;
}

export function readDrafts(): Draft[] {
  return Array.from(list.children, fields).map(({ type, instructions, items }) => ({
    type: type.value as Draft["type"],
    instructions: instructions.value,
    items: items.value
      .split(",")
      .map((item) => item.trim())
      .filter(Boolean),
  }));
}

export function toQuestion({ type, instructions, items }: Draft): Question {
  if (type === "noul") return noul(instructions);
  if (type === "score") return score(instructions, items);
  return choice(instructions, new Map(items.map((item) => [item, null])));
}
