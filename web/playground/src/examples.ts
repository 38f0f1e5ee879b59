/** The examples to fit on: the rows of a file, and texts that the visitor labels one by one. */

import type { Decider, Example, Table } from "decider-wgpu";
import { messageOf } from "decider-wgpu/internal";
import { element, find, say } from "./dom.js";
import type { Asked } from "./questions.js";
import { save, type Examples } from "./saved.js";

const panel = find(HTMLElement, "#teach");
const picker = find(HTMLInputElement, "#rows");
const columns = find(HTMLElement, "#columns");
const labelling = find(HTMLElement, "#labelling");

let decider: Decider | undefined;
let questions: Asked[] = [];
/** The file of rows. Reading it takes the engine, so `table` is missing until a model has loaded. */
let file: File | undefined;
let table: Table | undefined;
let labelled: Examples["labelled"] = [];
/** The columns that the visitor chose, by the title of their list, so that they outlast other edits. */
let chosenColumns = new Map<string, string>();

export function setUpExamples(saved: Examples | undefined): void {
  [file, labelled, chosenColumns] = [saved?.rows, saved?.labelled ?? [], new Map(saved?.columns)];
  const open = (chosen: File | undefined) => {
    if (!chosen) return;
    say("#fit-error", "");
    [file, table] = [chosen, undefined];
    chosenColumns.clear();
    record();
    void readTable();
  };
  find(HTMLButtonElement, "#choose-rows").onclick = () => {
    picker.click();
  };
  picker.onchange = () => {
    open(picker.files?.[0]);
    picker.value = "";
  };
  // A file that is dropped anywhere else is a picture, unless its name says that it holds rows.
  const takeRows = (event: DragEvent) => {
    const dropped = event.dataTransfer?.files[0];
    const isHere = panel.contains(event.target as Node);
    if (!dropped || !(isHere || /\.(csv|tsv|jsonl)$/i.test(dropped.name))) return;
    event.preventDefault();
    event.stopPropagation();
    document.querySelector("#pictures")?.classList.remove("target");
    panel.scrollIntoView({ block: "nearest" });
    open(dropped);
  };
  addEventListener("drop", takeRows, { capture: true });
  columns.onchange = ({ target }) => {
    const { value, previousSibling } = target as HTMLSelectElement;
    chosenColumns.set(previousSibling?.textContent ?? "", value);
    record();
  };
  find(HTMLButtonElement, "#add-example").onclick = addExample;
  showCount();
}

/** Follows the page's model and questions. */
export function showQuestions(model: Decider | undefined, asked: Asked[]): void {
  if (model !== decider) {
    decider = model;
    if (!table) void readTable();
  }
  if (JSON.stringify(asked) === JSON.stringify(questions)) return;
  questions = asked;
  labelling.replaceChildren(
    ...questions.map(({ instructions, labels }) => select(instructions, "no label", labels)),
  );
  showColumns();
}

export function clearExamples(): void {
  [file, table, labelled] = [undefined, undefined, []];
  chosenColumns.clear();
  record();
  showColumns();
}

function record(): void {
  save({ examples: { rows: file, columns: [...chosenColumns], labelled } });
}

async function readTable(): Promise<void> {
  const [reader, own] = [decider, file];
  showColumns();
  if (!reader || !own) return;
  try {
    const read = await reader.readRows(own);
    if (own === file) table = read;
  } catch (error) {
    // If the model was changed meanwhile, the new one reads the file.
    if (own !== file || reader !== decider) return;
    say("#fit-error", messageOf(error));
    file = undefined;
    record();
  }
  showColumns();
}

/** All examples. `places` says where the visitor can find each, such as "Line 7". */
export function readExamples(): { examples: Example[]; places: string[] } {
  const [text = "", ...chosen] = values(columns);
  const named = (labelOf: (asked: Asked, at: number) => unknown) =>
    Object.fromEntries(questions.map((asked, at) => [asked.name, labelOf(asked, at)]));
  const ofFile = (table?.rows ?? []).map((row, at) => ({
    state: cellOf(row[text]),
    labels: named((_, question) => (chosen[question] ? row[chosen[question]] : undefined)),
    place: `Line ${table?.lines[at] ?? 0}`,
  }));
  const ofVisitor = labelled.map(({ state, labels }) => ({
    state,
    labels: named(({ instructions }) => new Map(labels).get(instructions)),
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
  const pairs = values(labelling).map((label, at) => [questions[at]?.instructions ?? "", label]);
  const labels = pairs.filter(([, label]) => label) as [string, string][];
  const isReady = state.trim() && labels.length;
  say("#fit-error", isReady ? "" : "Write a state above, and choose at least one label for it.");
  if (!isReady) return;
  labelled = [...labelled.filter((other) => other.state !== state), { state, labels }];
  for (const own of labelling.querySelectorAll("select")) own.value = "";
  record();
  showCount();
}

/** Offers the file's columns. It preselects the longest as the texts, and label columns by their values. */
function showColumns(): void {
  const names = table?.columns ?? [];
  const cells = (name: string) => (table?.rows ?? []).map((row) => cellOf(row[name]));
  const length = (name: string) => cells(name).reduce((sum, cell) => sum + cell.length, 0);
  const [longest] = names.toSorted((a, b) => length(b) - length(a));
  const free = new Set(names);
  const labelColumn = (asked: Asked) => {
    const extra = asked.type === "noul" ? ["true", "false"] : [];
    const known = new Set([...asked.labels, ...extra].map((label) => label.toLowerCase()));
    const fits = (name: string) =>
      cells(name).filter((cell) => known.has(cell.trim().toLowerCase())).length >
      cells(name).filter(Boolean).length / 2;
    const candidates = [...free].filter(fits);
    // Any column of yes and no fits any yes/no question, so its name must also occur in the question.
    const isNamed = (name: string) => asked.instructions.toLowerCase().includes(name.toLowerCase());
    const guess = candidates.find(isNamed) ?? (asked.type === "noul" ? undefined : candidates[0]);
    if (guess) free.delete(guess);
    return select(`Labels for “${asked.instructions}”`, "none", names, guess);
  };
  columns.replaceChildren(
    ...(table
      ? [select("Column of the texts", "", names, longest), ...questions.map(labelColumn)]
      : []),
  );
  showCount();
}

function showCount(): void {
  const parts = [
    file && (table ? `${table.rows.length} rows of ${file.name}` : `${file.name}, not read yet`),
    labelled.length > 0 && `${labelled.length} labelled here`,
  ].filter(Boolean);
  const count = parts.length ? `Examples: ${parts.join(", and ")}.` : "No examples yet.";
  say("#example-count", [count, ...(table?.notices.slice(0, 3) ?? [])].join(" "));
}

/** A titled list of `entries`. Unless `blank` is empty, it is the text of a first entry that means none. */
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
