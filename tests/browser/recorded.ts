/** The reference's answers, and how near ours must be. */

import { readFileSync } from "node:fs";
import { expect } from "vitest";

export const TOLERANCE = {
  f32: { max: 0.0003, mean: 0.0001 },
  q8: { max: 0.04, mean: 0.008 },
  /** Decoders of JPEG may differ by a level or two. */
  jpeg: { max: 0.005, mean: 0.005 },
  /** Version 2 rounds its logits to bfloat16, so a last bit can move a probability this far. */
  codes: { max: 0.0045, mean: 0.0005 },
  trained: { max: 0.08, mean: 0.012 },
};

export function cases(family) {
  const folder = ["mini", "starter"].includes(family) ? family : `${family}-micro`;
  const lines = readFileSync(`tests/fixtures/${folder}/answers.jsonl`, "utf8");
  return lines
    .trim()
    .split("\n")
    .map((line) => JSON.parse(line));
}

/** Each question's largest probability error. Names, types and legends must be equal. */
export function errors(found, expected) {
  const odds = (answer) => answer.probabilities ?? { true: answer.noul };
  expect(Object.keys(found)).toEqual(Object.keys(expected));
  return Object.entries(expected).map(([name, theirs]) => {
    const ours = found[name];
    expect([ours.type, ours.legend, Object.keys(odds(ours))]).toEqual([
      theirs.type,
      theirs.legend,
      Object.keys(odds(theirs)),
    ]);
    return Math.max(
      ...Object.entries(odds(theirs)).map(([key, p]) => Math.abs(odds(ours)[key] - p)),
    );
  });
}

export async function replay(recorded, tolerance, ask) {
  const all = [];
  for (const { name, body, status, answers, usage } of recorded) {
    const response = await ask(body);
    if (status !== 200) {
      expect(response.code, name).toMatch(/^(invalid_json|invalid_request|window_exceeded)$/);
      continue;
    }
    expect(response.usage, `${name}: ${response.message}`).toEqual(usage);
    const found = errors(response.answers, answers);
    expect(Math.max(...found), name).toBeLessThanOrEqual(tolerance.max);
    all.push(...found);
  }
  expect(all.reduce((sum, error) => sum + error) / all.length).toBeLessThanOrEqual(tolerance.mean);
}

export function named(name, family = "qwen") {
  return cases(family).find((recorded) => recorded.name === name);
}

/** The recorded cases whose names begin with one of `prefixes`. */
export function under(family, ...prefixes) {
  return cases(family).filter(({ name }) => prefixes.some((prefix) => name.startsWith(prefix)));
}

/** A recorded request of the model with a tower, and the files of its images. */
export function pictured(name) {
  const recorded = named(name, "vision");
  const { images, ...request } = JSON.parse(recorded.body);
  const files = images.map((text) => Buffer.from(text.replace(/^data:.*,/, ""), "base64"));
  return { recorded, request, files };
}

/** Requests for `mini`, each with the probabilities of its PyTorch twin. */
export const twinCases = () => cases("mini");

export async function replayTwin(recorded, ask) {
  for (const { name, request, input_tokens, probabilities } of recorded) {
    const response = await ask(JSON.parse(request));
    expect(response.usage?.input_tokens, `${name}: ${response.message}`).toBe(input_tokens);
    // An object lists keys such as "0" in ascending order, which for levels is the prompt's too.
    const found = Object.values(response.answers).flatMap(({ noul, probabilities }) =>
      probabilities ? Object.values(probabilities) : [1 - noul, noul],
    );
    const gaps = probabilities.flat().map((p, index) => Math.abs(p - found[index]));
    expect(Math.max(...gaps), name).toBeLessThanOrEqual(0.01);
  }
}
