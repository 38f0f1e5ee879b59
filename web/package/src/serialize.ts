import { errorOf, messageOf } from "./errors.js";
import { wellFormed, type Renamed } from "./surrogates.js";

/** The symbols that mark images in TypeSafe's SDK. Such a value's JSON is a name without the image. */
const ASSETS = ["image", "text-with-assets"].map((name) => Symbol.for(`@typesafe-ai/sdk/${name}`));

/**
 * `JSON.stringify`, but a `Map` becomes an object with its keys in order, a `BigInt` keeps its
 * digits, and what JSON would silently drop, such as a `Set` or a `Blob`, is refused. Half
 * a surrogate pair becomes U+FFFD.
 */
export function serialize(request: unknown): { body: string; renamed: Renamed } {
  try {
    return wellFormed(write(request, new Set()));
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
  if (ASSETS.some((mark) => mark in value)) {
    throw new TypeError("it holds an image of TypeSafe's SDK; pass its file in `images`");
  }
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

/** A value's class name, such as "Blob". Unlike `instanceof`, it works across frames and in Node. */
export function kindOf(value: unknown): string {
  return Object.prototype.toString.call(value).slice("[object ".length, -1);
}

function members(value: object): [unknown, unknown][] {
  const kind = kindOf(value);
  if (kind === "Map") return [...(value as Map<unknown, unknown>)];
  if (kind === "Object") return Object.entries(value);
  throw new TypeError(`it holds a ${kind}`);
}
