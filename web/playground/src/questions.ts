/** Turns what the user typed in a question's row into a question, or into a message for that row. */

import type { Question, Questions } from "decider-wgpu";

/** A row of the editor, exactly as it was typed. */
export interface Draft {
  type: Question["type"];
  instructions: string;
  /** A choice's options or a score's levels, one a line. */
  items: string;
}

/** A question that can be asked. */
export interface Asked {
  /** Its key in the request. It comes from the row's position, so a fault elsewhere does not change it. */
  name: string;
  type: Question["type"];
  instructions: string;
  /** A choice's option names, a score's levels, or yes and no. */
  labels: string[];
  /** The descriptions of those options that have one. */
  descriptions: Map<string, string>;
}

export interface Row {
  /** Absent if the row has a fault. */
  asked?: Asked;
  /** The fault or, for a row that is asked, a warning. */
  message?: string;
}

/** The engine's limits, repeated here so that a row is judged before any model is loaded. */
const LISTS = {
  choice: { noun: "option", limit: 255 },
  score: { noun: "level", limit: 10 },
};
/** A comma between digits is left out, because it belongs to a number such as 1,000. */
const SEPARATOR = /[;|，、\t]|(?<!\d),|,(?!\d)/;

export function checkRow({ type, instructions, items }: Draft, position: number): Row {
  if (!instructions.trim()) return { message: "Write the question." };
  const base = { name: `q${position + 1}`, type, instructions };
  if (type === "noul")
    return { asked: { ...base, labels: ["yes", "no"], descriptions: new Map() } };

  const lines = items
    .split("\n")
    .map((line) => line.trim())
    .filter(Boolean);
  const entries = lines.map((line): [string, string?] =>
    type === "choice" ? splitOption(line) : [line],
  );
  const labels = entries.map(([label]) => label);
  const fault = faultOf(type, lines, labels);
  if (fault) return { message: fault };

  const described = entries.filter((entry): entry is [string, string] => entry[1] !== undefined);
  const crowded = type === "choice" ? labels.find((label) => SEPARATOR.test(label)) : undefined;
  return {
    asked: { ...base, labels, descriptions: new Map(described) },
    message:
      crowded && `${quote(crowded)} counts as one option. If it is several, give each a line.`,
  };
}

/** Splits "name: description". A colon with no space after it, as in 10:30, is part of the name. */
function splitOption(line: string): [string, string?] {
  const colon = line.search(/(?<=.):(\s|$)/);
  if (colon < 0) return [line];
  return [line.slice(0, colon).trim(), line.slice(colon + 1).trim() || undefined];
}

function faultOf(type: keyof typeof LISTS, lines: string[], labels: string[]): string | undefined {
  const { noun, limit } = LISTS[type];
  const [first] = lines;
  if (first === undefined) return `Add at least two ${noun}s, one a line.`;
  if (lines.length === 1) {
    return `${quote(first)} is one ${noun}, and a ${type} needs at least two. Give each ${noun} a line.`;
  }
  if (lines.length > limit) {
    return `A ${type} takes at most ${limit} ${noun}s, and this has ${lines.length}.`;
  }
  const repeated = labels.find((label, at) => labels.indexOf(label) < at);
  if (repeated === undefined) return undefined;
  return type === "choice"
    ? `Two options are named ${quote(repeated)}. The name is what comes before a colon, and each must differ.`
    : `The level ${quote(repeated)} is there twice.`;
}

function quote(text: string): string {
  return `“${text.length > 60 ? `${text.slice(0, 60).toWellFormed()}…` : text}”`;
}

export function askedOf(rows: Row[]): Asked[] {
  return rows.flatMap(({ asked }) => asked ?? []);
}

/** A choice's options in order, each with its description or null. */
export function optionsOf({ labels, descriptions }: Asked): [string, string | null][] {
  return labels.map((label) => [label, descriptions.get(label) ?? null]);
}

export function questionsOf(asked: Asked[]): Questions {
  return Object.fromEntries(asked.map((one) => [one.name, questionOf(one)]));
}

function questionOf(asked: Asked): Question {
  const { type, instructions, labels } = asked;
  if (type === "noul") return { type, instructions };
  return type === "score"
    ? { type, instructions, criteria: labels }
    : { type, instructions, criteria: new Map(optionsOf(asked)) };
}
