/** Reading the versioned JSON that the extension stores and imports. */

import * as v from "valibot";
import { tidy } from "./text.js";

/** Data that is not what its format allows. The message names the field. */
export class FormatError extends Error {
  override readonly name = "FormatError";
}

/** `what` names the data in messages. */
export function validate<Schema extends v.GenericSchema>(
  schema: Schema,
  value: unknown,
  what: string,
): v.InferOutput<Schema> {
  const { version } = Object(value) as { version?: unknown };
  if (typeof version === "number" && version > 1) {
    throw new FormatError(`${what}: version ${version} needs a newer version of this extension`);
  }
  const result = v.safeParse(schema, value, { abortEarly: true });
  if (result.success) return result.output;
  const [issue] = result.issues;
  const path = v.getDotPath(issue);
  throw new FormatError(`${what}: ${path ? `${path} ` : ""}${complaint(issue)}`.slice(0, 300));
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
