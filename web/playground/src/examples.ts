/** The examples to fit on: the rows of a file, and texts that the visitor labels one by one. */

import type { Decider, Example, Table } from "decider-wgpu";
import { messageOf } from "decider-wgpu/internal";
import { element, find, say } from "./dom.js";
import { labelsOf, nameOf, type Draft } from "./editor.js";

/** The visitor's labels go by their questions' text, so they outlast a change of the questions' order. */
interface Labelled {
  state: string;
  labels: Map<string, string>;
}

const panel = find(HTMLElement, "#teach");
const picker = find(HTMLInputElement, "#rows");
const columns = find(HTMLElement, "#columns");
const labelling = find(HTMLElement, "#labelling");

let drafts: Draft[] = [];
let table: (Table & { name: string }) | undefined;
let labelled: Labelled[] = [];
/** The columns that the visitor chose, by the title of their list. They outlast edits of the questions. */
const chosenColumns = new Map<string, string>();

export function setUpExamples(model: () => Decider | undefined): void {
  const open = async (file: File | undefined) => {
    if (!file) return;
    say("#fit-error", "");
    try {
      const decider = model();
      if (!decider) throw new Error("Load a model first.");
      table = { ...(await decider.readRows(file)), name: file.name };
      chosenColumns.clear();
      showColumns();
    } catch (error) {
      say("#fit-error", messageOf(error));
    }
  };
  find(HTMLButtonElement, "#choose-rows").onclick = () => {
    picker.click();
  };
  picker.onchange = () => {
    void open(picker.files?.[0]);
    picker.value = "";
  };
  // A file that is dropped anywhere else is a picture, unless its name says that it holds rows.
  const takeRows = (event: DragEvent) => {
    const file = event.dataTransfer?.files[0];
    const isHere = panel.contains(event.target as Node);
    if (!file || !(isHere || /\.(csv|tsv|jsonl)$/i.test(file.name))) return;
    event.preventDefault();
    event.stopPropagation();
    document.querySelector("#pictures")?.classList.remove("target");
    panel.scrollIntoView({ block: "nearest" });
    void open(file);
  };
  addEventListener("drop", takeRows, { capture: true });
  columns.onchange = ({ target }) => {
    const { value, previousSibling } = target as HTMLSelectElement;
    chosenColumns.set(previousSibling?.textContent ?? "", value);
  };
  find(HTMLButtonElement, "#add-example").onclick = addExample;
  showCount();
}

export function showQuestions(asked: Draft[]): void {
  if (JSON.stringify(asked) === JSON.stringify(drafts)) return;
  drafts = asked;
  labelling.replaceChildren(
    ...drafts.map((draft) => select(draft.instructions, "no label", labelsOf(draft))),
  );
  showColumns();
}

export function clearExamples(): void {
  [table, labelled] = [undefined, []];
  showColumns();
}

/** All examples, and for each where the visitor can find it. */
export function readExamples(): { examples: Example[]; places: string[] } {
  const [text = "", ...chosen] = values(columns);
  const named = (labelOf: (draft: Draft, at: number) => unknown) =>
    Object.fromEntries(drafts.map((draft, at) => [nameOf(at), labelOf(draft, at)]));
  const ofFile = (table?.rows ?? []).map((row, at) => ({
    state: cellOf(row[text]),
    labels: named((_, question) => (chosen[question] ? row[chosen[question]] : undefined)),
    place: `Line ${table?.lines[at] ?? 0}`,
  }));
  const ofVisitor = labelled.map(({ state, labels }) => ({
    state,
    labels: named(({ instructions }) => labels.get(instructions)),
    place: `The text “${state.slice(0, 40)}”`,
  }));
  const all = [...ofFile, ...ofVisitor].filter(({ state }) => state.trim());
  return {
    examples: all.map(({ state, labels }) => ({ state, labels }) as Example),
    places: all.map(({ place }) => place),
  };
}

function addExample(): void {
  const state = find(HTMLTextAreaElement, "[name=state]").value;
  const pairs = values(labelling).map((label, at) => [drafts[at]?.instructions ?? "", label]);
  const labels = new Map(pairs.filter(([, label]) => label) as [string, string][]);
  const isReady = state.trim() && labels.size;
  say("#fit-error", isReady ? "" : "Write a state above, and choose at least one label for it.");
  if (!isReady) return;
  labelled = [...labelled.filter((other) => other.state !== state), { state, labels }];
  for (const own of labelling.querySelectorAll("select")) own.value = "";
  showCount();
}

/** Offers the file's columns. It guesses the longest for the text, and labels by their values. */
function showColumns(): void {
  const names = table?.columns ?? [];
  const cells = (name: string) => (table?.rows ?? []).map((row) => cellOf(row[name]));
  const length = (name: string) => cells(name).reduce((sum, cell) => sum + cell.length, 0);
  const [longest] = names.toSorted((a, b) => length(b) - length(a));
  const free = new Set(names);
  const labelColumn = (draft: Draft) => {
    const extra = draft.type === "noul" ? ["true", "false"] : [];
    const known = new Set([...labelsOf(draft), ...extra].map((label) => label.toLowerCase()));
    const fits = (name: string) =>
      cells(name).filter((cell) => known.has(cell.trim().toLowerCase())).length >
      cells(name).filter(Boolean).length / 2;
    const candidates = [...free].filter(fits);
    // Any column of yes and no fits any yes/no question, so there the name must say so too.
    const isNamed = (name: string) => draft.instructions.toLowerCase().includes(name.toLowerCase());
    const guess = candidates.find(isNamed) ?? (draft.type === "noul" ? undefined : candidates[0]);
    if (guess) free.delete(guess);
    return select(`Labels for “${draft.instructions}”`, "none", names, guess);
  };
  columns.replaceChildren(
    ...(table
      ? [select("Column of the texts", "", names, longest), ...drafts.map(labelColumn)]
      : []),
  );
  showCount();
}

function showCount(): void {
  const parts = [
    table && `${table.rows.length} rows of ${table.name}`,
    labelled.length > 0 && `${labelled.length} labelled here`,
  ].filter(Boolean);
  const count = parts.length ? `Examples: ${parts.join(", and ")}.` : "No examples yet.";
  say("#example-count", [count, ...(table?.notices.slice(0, 3) ?? [])].join(" "));
}

/** With `blank`, that is the first entry, and its value is empty. */
function select(title: string, blank: string, entries: string[], guess?: string): HTMLElement {
  const chosen = chosenColumns.get(title) ?? guess;
  const list = document.createElement("select");
  if (blank) list.add(new Option(blank, ""));
  for (const entry of entries) list.add(new Option(entry, entry, false, entry === chosen));
  return element("label", "wide", element("span", "", title), list);
}

function values(container: HTMLElement): string[] {
  return Array.from(container.querySelectorAll("select"), ({ value }) => value);
}

function cellOf(value: unknown): string {
  return typeof value === "string" ? value : value == null ? "" : JSON.stringify(value);
}
