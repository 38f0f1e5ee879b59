/** Strings that were cut inside an emoji, wherever a request can hold one. */

import { join } from "node:path";
import { afterAll, beforeAll, expect, inject, test } from "vitest";
import { choice, Decider, noul, score } from "../../web/package/dist/node.js";

/** The first halves of two different emoji, and the second half of one. */
const [GRIN, BRAIN, TAIL] = ["😀"[0], "🧠"[0], "😀"[1]];
const questions = { q: noul("Is it late?") };

let decider;
beforeAll(async () => {
  decider = await Decider.load(join(inject("models"), "qwen-f32"));
});
afterAll(() => decider.dispose());

async function ask(request) {
  const { answers, usage } = await decider.systemOne(request);
  return { answers, usage };
}

test("a cut state is answered with the others of systemOneMany", async () => {
  const states = ["late 😀", "late 😀".slice(0, -1), "😀 late".slice(1)];
  const responses = await decider.systemOneMany({ states, questions });
  const whole = ["late 😀", "late \ufffd", "\ufffd late"];
  const expected = await decider.systemOneMany({ states: whole, questions });
  expect(responses.map(({ usage }) => usage)).toEqual(expected.map(({ usage }) => usage));
  for (const [at, { answers }] of responses.entries()) {
    // Calls that overlap share their passes, which may move a probability by 0.001.
    expect(Math.abs(answers.q.noul - expected[at].answers.q.noul)).toBeLessThanOrEqual(0.001);
  }
});

test.each([
  ["a nested value", (half) => ({ state: { rows: [`a${half}b`] }, questions })],
  ["a key", (half) => ({ state: { [`a${half}`]: 1 }, questions })],
  ["a Map", (half) => ({ state: new Map([[half, half]]), questions })],
  ["toJSON", (half) => ({ state: { toJSON: () => ({ [half]: half }) }, questions })],
  ["text after a backslash", (half) => ({ state: `\\ud83d \\${half} "${half}":`, questions })],
  ["instructions", (half) => ({ state: "s", questions: { q: noul(`Is it ${half}`) } })],
  ["a description", (half) => ({ state: "s", questions: { q: choice("", { a: half, b: "" }) } })],
  ["a level", (half) => ({ state: "s", questions: { q: score("", ["low", half]) } })],
])("half a pair in %s is read as U+FFFD", async (_, requestWith) => {
  const expected = await ask(requestWith("\ufffd"));
  for (const half of [GRIN, TAIL]) {
    const { answers, usage } = await ask(requestWith(half));
    expect([answers, usage]).toEqual([expected.answers, expected.usage]);
  }
});

test("questions and options come back under their own names, however alike", async () => {
  const names = [`a${GRIN}`, `a${BRAIN}`, "a\ufffd"];
  const pick = choice("Which?", Object.fromEntries(names.map((name) => [name, null])));
  const single = choice("Which?", { [TAIL]: null });
  const asked = { ...Object.fromEntries(names.map((name) => [name, pick])), single };
  const { answers } = await ask({ state: "s", questions: asked });
  expect(Object.keys(answers)).toEqual([...names, "single"]);
  for (const name of names) expect(Object.keys(answers[name].probabilities)).toEqual(names);
  expect(answers.single).toMatchObject({ choice: TAIL, probabilities: { [TAIL]: 1 } });
});

test("a cut and a refusal name the question as the caller did", async () => {
  const long = { state: "s", questions: { [GRIN]: noul("the money ".repeat(400)) } };
  expect((await decider.countTokens(long)).truncated.questions).toEqual([GRIN]);
  await expect(ask({ state: "s", questions: { [GRIN]: noul(7) } })).rejects.toMatchObject({
    name: "RequestError",
    path: ["questions", GRIN, "instructions"],
  });
});

test("JSON text that escapes half a pair is refused, as the reference refuses it", async () => {
  await expect(ask(JSON.stringify({ state: GRIN, questions }))).rejects.toMatchObject({
    code: "invalid_json",
    message: expect.stringContaining("half a surrogate pair"),
  });
});
