import { expect, test } from "vitest";
import {
  cooledDown,
  decide,
  loadPolicy,
  signal,
  streak,
  tier,
  topOption,
  watch,
} from "../../web/package/dist/policy/index.js";

/** What becomes of each observation, written as the tier or what held it. */
function follow(rules, observations) {
  let state = {};
  return observations.map((seen, at) => {
    const verdict = watch(Object.freeze(state), { tier: "act", at, ...seen }, rules);
    state = verdict.state;
    return verdict.heldBy ?? verdict.tier;
  });
}

test("a threshold is reached by its own value, and never by NaN in silence", () => {
  expect([0.8, 0.79, 0.3, 0.29].map((value) => tier(value, { act: 0.8, note: 0.3 }))).toEqual([
    "act",
    "note",
    "note",
    "ignore",
  ]);
  expect(tier(1, { act: null, note: 0.5 })).toBe("note");
  expect(() => tier(NaN, { act: 0.5 })).toThrow("numbers");
  expect(() => tier(undefined, { act: 0.5 })).toThrow("numbers");
});

test("every kind of answer gives a signal from 0 to 1", () => {
  const noul = { type: "noul", noul: 0.25 };
  const choice = { type: "choice", probabilities: { a: 0.7, b: 0.3 }, confidence: 0.4 };
  const score = { type: "score", score: 1.5, probabilities: { 0: 0, 1: 0.5, 2: 0.5 } };
  expect([
    signal(noul),
    signal(noul, "false"),
    signal(choice),
    signal(choice, "b"),
    signal(score),
  ]).toEqual([0.25, 0.75, 0.4, 0.3, 0.75]);
  expect(() => signal(choice, "toString")).toThrow("no option");
});

test("streaks count back from the latest value", () => {
  expect([[], [1, 0, 1, 1], [1, 1], [1, 0]].map((values) => streak(values, Boolean))).toEqual([
    0, 2, 2, 0,
  ]);
  expect(follow({ streak: 2 }, [{}, { tier: "note" }, {}, {}, {}])).toEqual([
    "streak",
    "note",
    "streak",
    "act",
    "streak",
  ]);
});

test("a cooldown holds acts back unless they are exempt", () => {
  expect([cooledDown(undefined, 0, 5), cooledDown(0, 4, 5), cooledDown(0, 5, 5)]).toEqual([
    true,
    false,
    true,
  ]);
  expect(follow({ cooldown: 2 }, [{}, {}, {}, { exempt: true }, {}])).toEqual([
    "act",
    "cooldown",
    "act",
    "act",
    "cooldown",
  ]);
});

test("there is no second alarm while the trigger is in view", () => {
  const windows = [
    [1, 2],
    [2, 3],
    [3, 4],
    [4, 5],
  ].map((window) => ({ window }));
  expect(follow({}, windows)).toEqual(["act", "repeat", "act", "repeat"]);
});

test("questions that share a state share its cooldown, and keep their own streaks and triggers", () => {
  const [a, b] = [{ question: "a" }, { question: "__proto__" }];
  expect(follow({ cooldown: 2 }, [a, b, b, a, a])).toEqual([
    "act",
    "cooldown",
    "act",
    "cooldown",
    "act",
  ]);
  const calm = { ...b, tier: "ignore" };
  expect(follow({ streak: 2 }, [a, calm, a, b])).toEqual(["streak", "ignore", "act", "streak"]);
  const inView = [a, b, a].map((seen) => ({ ...seen, window: [1] }));
  expect(follow({}, inView)).toEqual(["act", "act", "repeat"]);
});

test("the top option is taken from its threshold on, for every kind of answer", () => {
  const choice = { type: "choice", choice: "b", probabilities: { a: 0.3, b: 0.7 } };
  expect([0.7, 0.71, null].map((threshold) => topOption(choice, threshold))).toEqual([
    "b",
    null,
    null,
  ]);
  expect(topOption({ type: "noul", noul: 0.07 }, 0.93)).toBe("false");
  expect(topOption({ type: "score", probabilities: { 0: 0.2, 1: 0.4, 2: 0.4 } }, 0.4)).toBe("1");
});

const FILE = `{
  "format_version": 1, "model": { "id": "abc" },
  "questions": { "size": { "type": "choice", "instructions": "Which?", "criteria": { "10": null, "2": "small" } } },
  "options": { "size": ["10", "2"] },
  "rules": [{ "name": "small", "question": "size", "option": "2", "act": 0.8, "note": 0.3 }]
}`;

test("a policy keeps its options in order, decides, and warns of another model", () => {
  const warnings = [];
  const [policy] = [{ id: "abc" }, { id: "xyz" }, undefined].map((model) =>
    loadPolicy(FILE, { model, onWarning: (text) => warnings.push(text) }),
  );
  expect(warnings).toEqual([expect.stringMatching(/abc.*xyz/), expect.stringContaining("unknown")]);
  expect([...policy.questions.size.criteria]).toEqual([
    ["10", null],
    ["2", "small"],
  ]);
  expect(decide(policy, { size: { type: "choice", probabilities: { 10: 0.5, 2: 0.5 } } })).toEqual({
    small: "note",
  });
});

test.each([
  ['"format_version": 1', '"format_version": 2', "unsupported_version"],
  ['"act": 0.8', '"act": 80', "invalid_policy"],
  ['"act": 0.8,', "", "invalid_policy"],
  ['"option": "2"', '"option": "3"', "invalid_policy"],
  ['"question": "size"', '"question": "toString"', "invalid_policy"],
  ['"rules"', '"routes": [{ "question": "size", "threshold": 90 }], "rules"', "invalid_policy"],
  ['"rules"', '"routes": [{ "question": "other", "threshold": 1 }], "rules"', "invalid_policy"],
  ["{", "", "invalid_policy"],
])("a policy with %s changed to %s is refused", (from, to, code) => {
  expect(() => loadPolicy(FILE.replace(from, to), { model: { id: "abc" } })).toThrow(
    expect.objectContaining({ code }),
  );
});
