import { errorOf, messageOf } from "./errors.js";

/**
 * `JSON.stringify`, but a `Map` becomes an object with its keys in order, a `BigInt` keeps its
 * digits, and what JSON would drop without a word, such as a `Set` or a `Blob`, is refused.
 */
export function serialize(request: unknown): string {
  try {
    return write(request, new Set());
  } catch (cause) {
    const message = `the request cannot be written as JSON: ${messageOf(cause)}`;
    throw errorOf({ code: "invalid_request", message }, { cause });
  }
}

function write(value: unknown, ancestors: Set<object>): string {
  if (value === undefined || value === null) return "null";
  // The engine reads NaN and Infinity as Python does.
  if (typeof value === "number" || typeof value === "bigint") return String(value);
  if (typeof value === "string" || typeof value === "boolean") return JSON.stringify(value);
  if (typeof value !== "object") throw new TypeError(`it holds a ${typeof value}`);
  if ("toJSON" in value && typeof value.toJSON === "function") return JSON.stringify(value);

  if (ancestors.has(value)) throw new TypeError("it holds itself");
  ancestors.add(value);
  const text = Array.isArray(value)
    ? `[${Array.from(value, (item) => write(item, ancestors)).join()}]`
    : `{${members(value)
        .filter(([, member]) => member !== undefined)
        .map(([key, member]) => `${JSON.stringify(String(key))}:${write(member, ancestors)}`)
        .join()}}`;
  ancestors.delete(value);
  return text;
}

function members(value: object): [unknown, unknown][] {
  const kind = Object.prototype.toString.call(value).slice("[object ".length, -1);
  if (kind === "Map") return [...(value as Map<unknown, unknown>)];
  if (kind === "Object") return Object.entries(value);
  throw new TypeError(`it holds a ${kind}`);
}
