/** The package's `fit` with `refine`, which learns from single corrections. */

import { readFileSync } from "node:fs";
import { join } from "node:path";
import { afterAll, beforeAll, expect, inject, test } from "vitest";
import { choice, Decider, noul } from "../../web/package/dist/node.js";

const anchors = JSON.parse(readFileSync("web/extension/src/core/anchors.json", "utf8"));
const questions = { q: noul("Is this message abusive?") };
const TEASING = "You daft idiot, I love you.";
const examples = [{ state: TEASING, labels: { q: false } }];
let decider;

beforeAll(async () => {
  decider = await Decider.load(join(inject("models"), "mini-q8"), { device: "cpu" });
});
afterAll(() => decider.dispose());

test("one correction turns its answer, and the report claims no figure", async () => {
  const says = async (state) =>
    (await decider.systemOne({ state, questions })).answers.q.noul > 0.5;
  expect(await says(TEASING)).toBe(true);
  const { file, report } = await decider.fit({ questions, examples, refine: { anchors } });
  expect(report.questions).toMatchObject([
    { verdict: "corrected", rows: 1, after: { accuracy: null } },
  ]);
  await decider.useFit(file);
  expect([await says(TEASING), await says("Thanks for your help.")]).toEqual([false, false]);
});

test.each([
  [{ anchors: [] }, "invalid_request", "1 to 1000 anchors"],
  [{ anchors, treshold: 0.5 }, "invalid_request", "unknown field `treshold`"],
  [{ anchors, from: "{" }, "invalid_fit", "fit"],
  [
    { anchors, from: readFileSync("tests/fixtures/formats/team.fit", "utf8") },
    "invalid_fit",
    "mini",
  ],
])("a bad refinement is refused (%#)", async (refine, code, words) => {
  const refusal = { code, message: expect.stringContaining(words) };
  await expect(decider.fit({ questions, examples, refine })).rejects.toMatchObject(refusal);
});

test("a choice cannot be refined", async () => {
  const request = {
    questions: { q: choice("Which?", { a: null, b: null }) },
    examples: [{ state: "x", labels: { q: "a" } }],
    refine: { anchors },
  };
  await expect(decider.fit(request)).rejects.toThrow("only yes/no questions");
});
