/** The editable list of questions. */

import type { Question, Questions } from "decider-wgpu";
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
    items: find(HTMLTextAreaElement, "[name=items]", row),
  };
}

export function addQuestion(draft: Draft): HTMLInputElement {
  const copy = document.importNode(find(HTMLTemplateElement, "#question").content, true);
  const row = find(HTMLFieldSetElement, "fieldset", copy);
  const { type, instructions, items } = fields(row);
  type.value = draft.type;
  instructions.value = draft.instructions;
  items.value = draft.items.join("\n");
  items.rows = Math.max(3, draft.items.length);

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
    find(HTMLElement, "#add").focus();
    list.dispatchEvent(new Event("input", { bubbles: true }));
  };
  list.append(row);
  return instructions;
}

export function readDrafts(): Draft[] {
  return Array.from(list.children, fields).map(({ type, instructions, items }) => ({
    type: type.value as Draft["type"],
    instructions: instructions.value,
    items: items.value
      .split("\n")
      .map((item) => item.trim())
      .filter(Boolean),
  }));
}

export function setQuestions(drafts: Draft[]): void {
  list.replaceChildren();
  drafts.forEach(addQuestion);
}

export function isComplete({ type, instructions, items }: Draft): boolean {
  return instructions.trim() !== "" && (type === "noul" || items.length > 0);
}

/** A choice's options with their descriptions. A name that is repeated counts once. */
export function options({ items }: Draft): [string, string | null][] {
  const split = (item: string): [string, string | null] => {
    const [, name, description] = /^(.+?):\s+(.+)$/.exec(item) ?? [];
    return [name ?? item, description ?? null];
  };
  return [...new Map(items.map(split))];
}

/** The labels that an example may have. */
export function labelsOf(draft: Draft): string[] {
  if (draft.type === "noul") return ["yes", "no"];
  return draft.type === "score" ? draft.items : options(draft).map(([name]) => name);
}

/** What the question at this place is called in a request. */
export function nameOf(index: number): string {
  return `q${index + 1}`;
}

export function questionsOf(drafts: Draft[]): Questions {
  return Object.fromEntries(drafts.map((draft, at) => [nameOf(at), questionOf(draft)]));
}

function questionOf(draft: Draft): Question {
  const { type, instructions, items } = draft;
  if (type === "noul") return { type, instructions };
  return type === "score"
    ? { type, instructions, criteria: items }
    : { type, instructions, criteria: new Map(options(draft)) };
}
