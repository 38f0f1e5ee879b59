/** Reading the versioned JSON that the extension stores and imports. */

import * as v from "valibot";
import { tidy } from "./text.js";

/** Data that is not what its format allows. The message names the field. */
export class FormatError extends Error {
  override readonly name = "FormatError";
}

/** `what` names the data in messages. `newest` is the latest version of its format. */
export function validate<Schema extends v.GenericSchema>(
  schema: Schema,
  value: unknown,
  what: string,
  newest: number,
): v.InferOutput<Schema> {
  const { version } = Object(value) as { version?: unknown };
  if (typeof version === "number" && version > newest) {
    throw new FormatError(`${what}: version ${version} needs a newer version of this extension`);
  }
  const result = v.safeParse(schema, value, { abortEarly: true });
  if (result.success) return result.output;
  const [issue] = result.issues;
  throw new FormatError(`${what}: ${fieldOf(issue)} ${complaint(issue)}`.slice(0, 300));
}

const ENTRY_NAMES: Partial<Record<string, string>> = { mutedWords: "muted word", rules: "rule" };

/** Such as “name” of rule 2. People count from one. */
function fieldOf({ path }: v.BaseIssue<unknown>): string {
  const keys = path?.map(({ key }) => key) ?? [];
  const steps = keys.flatMap((key, at) => {
    const next = keys[at + 1];
    if (typeof key !== "string") return [];
    if (typeof next !== "number") return [`“${key}”`];
    return [ENTRY_NAMES[key] ? `${ENTRY_NAMES[key]} ${next + 1}` : `entry ${next + 1} of “${key}”`];
  });
  return steps.reverse().join(" of ") || "it";
}

function complaint(issue: v.BaseIssue<unknown>): string {
  if (issue.kind === "validation") return issue.message;
  if (issue.expected === "never") return "is not a known field";
  if (issue.input === undefined) return "is missing";
  return `is ${issue.received}; expected ${issue.expected ?? "something else"}`;
}

/** One line of text, with its spaces tidied. */
export function line(limit: number): v.GenericSchema<string> {
  return v.pipe(
    v.string(),
    v.transform(tidy),
    v.nonEmpty("is empty"),
    v.maxLength(limit, `is longer than ${limit} characters`),
  );
}

export function listOf<Item extends v.GenericSchema>(
  item: Item,
  limit: number,
): v.GenericSchema<v.InferInput<Item>[], v.InferOutput<Item>[]> {
  return v.pipe(v.array(item), v.maxLength(limit, `has more than ${limit} entries`));
}

/** The `version` field of a format whose version 2 only added fields. Version 1 is read as 2. */
export const Version2 = v.pipe(
  v.picklist([1, 2]),
  v.transform(() => 2 as const),
);
