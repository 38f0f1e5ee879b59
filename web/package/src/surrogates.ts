/**
 * Strings that were cut inside an emoji.
 *
 * JavaScript counts in UTF-16, so `text.slice(0, 500)` can end in half a surrogate pair. No model
 * can read that, and the engine refuses JSON that holds it, as the reference does. So the half
 * becomes U+FFFD, as in `TextEncoder`. A key that changes in this way comes back in the response,
 * where the caller must find it under the name that it had.
 */

import { DeciderError, errorOf } from "./errors.js";
import type { Answer, SystemOneResponse } from "./wire.js";

/** The caller's spelling of each key that was changed, by the spelling that the engine knows. */
export type Renamed = ReadonlyMap<string, string>;

/** Matches a lone surrogate in JSON text: `JSON.stringify` escapes those, and never a whole pair. */
const ESCAPED_HALF = /\\ud[89a-f]/;
/** Matches a string in compact JSON, and the colon after it if it is a key. */
const STRING = /("[^"\\]*(?:\\.[^"\\]*)*")(:?)/g;

/** Replaces each lone surrogate in `json` with U+FFFD, and keeps distinct keys distinct. */
export function wellFormed(json: string): { body: string; renamed: Renamed } {
  if (!ESCAPED_HALF.test(json)) return { body: json, renamed: new Map() };
  const keys = new Set<string>();
  for (const [, quoted = "", colon] of json.matchAll(STRING)) {
    if (colon) keys.add(JSON.parse(quoted) as string);
  }
  const spellings = new Map<string, string>();
  for (const key of [...keys].filter((key) => !key.isWellFormed())) {
    let spelling = key.toWellFormed();
    while (keys.has(spelling)) spelling += "\ufffd";
    keys.add(spelling);
    spellings.set(key, spelling);
  }
  const body = json.replace(STRING, (whole, quoted: string, colon: string) => {
    if (!ESCAPED_HALF.test(quoted)) return whole;
    const text = JSON.parse(quoted) as string;
    const spelling = colon ? spellings.get(text) : undefined;
    return JSON.stringify(spelling ?? text.toWellFormed()) + colon;
  });
  return { body, renamed: new Map([...spellings].map(([key, spelling]) => [spelling, key])) };
}

/** The members of a response or a token count that hold the names of questions and options. */
export type Named = Partial<Pick<SystemOneResponse, "answers" | "truncated" | "fitted">>;

/** The outcome of `call`, with the caller's own names in its result or in its error's path. */
export async function underOwnNames<Result extends Named>(
  renamed: Renamed,
  call: Promise<Result>,
): Promise<Result> {
  const own = (key: string) => renamed.get(key) ?? key;
  const rekeyed = <Value>(record: Record<string, Value>, change = (value: Value) => value) =>
    Object.fromEntries(Object.entries(record).map(([key, value]) => [own(key), change(value)]));
  const withOwnOptions = (answer: Answer): Answer =>
    answer.type === "choice"
      ? { ...answer, choice: own(answer.choice), probabilities: rekeyed(answer.probabilities) }
      : answer;
  try {
    const result = await call;
    const { answers, truncated, fitted } = result;
    return {
      ...result,
      ...(answers && { answers: rekeyed(answers, withOwnOptions) }),
      ...(fitted && { fitted: fitted.map(own) }),
      ...(truncated && { truncated: { ...truncated, questions: truncated.questions.map(own) } }),
    };
  } catch (error) {
    if (!(error instanceof DeciderError && error.path.length)) throw error;
    throw errorOf({ code: error.code, message: error.message, path: error.path.map(own) });
  }
}
