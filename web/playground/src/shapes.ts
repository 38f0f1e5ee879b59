/** Readers for JSON that comes from storage or from a link. Each returns its value typed, or throws. */

import { DEVICES, type Choice } from "./choice.js";
import type { Draft } from "./questions.js";

function refuse(expected: string): never {
  throw new Error(`it is damaged: ${expected} is missing`);
}

export function text(value: unknown): string {
  return typeof value === "string" ? value : refuse("a text");
}

export function fields(value: unknown): Record<string, unknown> {
  return value && typeof value === "object" ? { ...value } : refuse("an object");
}

export function list<T>(value: unknown, read: (item: unknown) => T): T[] {
  return Array.isArray(value) ? value.map((item) => read(item)) : refuse("a list");
}

export function optional<T>(value: unknown, read: (item: unknown) => T): T | undefined {
  return value === undefined ? undefined : read(value);
}

function oneOf<const T extends string>(value: unknown, known: readonly T[]): T {
  return known.find((one) => one === value) ?? refuse(`one of ${known.join(", ")}`);
}

/** The fields of a JSON document whose `format_version` is `version`. */
export function versioned(json: string, version: number): Record<string, unknown> {
  let parsed: unknown;
  try {
    parsed = JSON.parse(json);
  } catch {
    throw new Error("it is damaged or cut short");
  }
  const { format_version: found, ...rest } = fields(parsed);
  if (typeof found !== "number") refuse("its version");
  if (found !== version) {
    throw new Error(`it has format version ${found}, and this page reads ${version}`);
  }
  return rest;
}

export function draftOf(value: unknown): Draft {
  const { type, instructions, items } = fields(value);
  return {
    type: oneOf(type, ["noul", "choice", "score"]),
    instructions: text(instructions),
    items: text(items),
  };
}

export function choiceOf(value: unknown): Choice {
  const { model, quant, device, vision } = fields(value);
  return {
    model: text(model),
    quant: optional(quant, (name) => oneOf(name, ["f32", "q8", "q4"])),
    device: oneOf(device, DEVICES),
    vision: vision === true,
  };
}
