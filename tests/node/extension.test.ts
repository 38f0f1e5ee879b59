/** The extension's arithmetic, texts and formats, which need no browser. */

import { describe, expect, test } from "vitest";
import { activate, withCorrection } from "../../web/extension/src/core/corrections.js";
import { readPack, withPack, writePack } from "../../web/extension/src/core/pack.js";
import { defaultSettings, rulesOf } from "../../web/extension/src/core/settings.js";
import { hostOf, isOn, withSite } from "../../web/extension/src/core/sites.js";
import { mutedMatcher, passagesOf } from "../../web/extension/src/core/text.js";
import { fitThreshold } from "../../web/extension/src/core/thresholds.js";
import { strictest, verdictsOf } from "../../web/extension/src/core/verdict.js";
import { snippets } from "./docs.ts";

const sigmoid = (x) => 1 / (1 + Math.exp(-x));
const handling = { enabled: true, action: "blur", sensitivity: 0 };

describe("thresholds", () => {
  test("a step of sensitivity is 0.6 in log-odds", () => {
    expect(fitThreshold(0.8, 0, [])).toBeCloseTo(0.8, 6);
    expect(fitThreshold(0.5, 5, [])).toBeCloseTo(0.047426, 6);
  });

  test("corrections pull it to where their errors balance the prior", () => {
    // At t = x, each correction pulls by one half: t = 0 ± 2 · 0.5.
    const twice = (x, applies) => Array(2).fill({ score: sigmoid(x), applies });
    expect(fitThreshold(0.5, 0, twice(1, false))).toBeCloseTo(sigmoid(1), 5);
    expect(fitThreshold(0.5, 0, twice(-1, true))).toBeCloseTo(sigmoid(-1), 5);
    expect(fitThreshold(0.5, 0, [...twice(1, false), ...twice(-1, true)])).toBeCloseTo(0.5, 5);
    expect(fitThreshold(0.5, 0, [{ score: 1, applies: false }])).toBeCloseTo(sigmoid(1), 3);
  });

  test("a correction binds its text under any model, and fits only its own model", () => {
    const rule = { name: "R", question: "Q?", threshold: 0.5, handling, own: true };
    const wrong = { question: "Q?", model: "a", score: 0.99, applies: false, hash: "h" };
    const items = withCorrection([{ ...wrong, applies: true }], wrong);
    expect(items).toEqual([wrong]);
    const active = activate(rule, items, "b");
    expect(active.threshold).toBe(0.5);
    const verdicts = (hash) => verdictsOf([active], { hash, scores: { "Q?": 0.99 } });
    expect([verdicts("h").length, verdicts("other").length]).toEqual([0, 1]);
  });

  test("the strictest action wins, and then the highest probability", () => {
    const verdict = (name, action, score) => ({ name, action, judged: { question: "", score } });
    const verdicts = [
      verdict("a", "badge", 1),
      verdict("b", "blur", 0.6),
      verdict("c", "blur", 0.7),
    ];
    expect(strictest(verdicts).name).toBe("c");
  });

  test("the presets' measured thresholds are the starter's and mini's alone", () => {
    const thresholds = (source) => rulesOf(defaultSettings(), { source }).map((it) => it.threshold);
    expect(thresholds("starter")).toEqual([0.982, 0.574, 0.574, 0.786, 0.475, 0.599]);
    expect(thresholds("mini")).toEqual([0.881, 0.475, 0.599, 0.832, 0.769, 0.109]);
    const rules = rulesOf(defaultSettings(), { source: "org/other" });
    expect(new Set(rules.map(({ threshold }) => threshold))).toEqual(new Set([0.5]));
  });
});

test.each([
  ["cat", "The CAT sat.", true],
  ["cat", "concatenate, then cats", false],
  ["cat", "cats and a cat", true],
  ["c++", "I like C++!", true],
  [".*", "anything", false],
  ["don't", "Don’t", true],
  ["café", "cafe\u0301 au lait", true],
  ["spoiler", "spoi\u200bler", true],
  ["кот", "котлета", false],
  ["猫", "我的猫很好", true],
])("the muted word %s in %j: %s", (word, text, found) => {
  expect(mutedMatcher([word])(text)).toBe(found ? word : undefined);
});

test("a long post is cut after sentences, loses nothing up to its limit, and stays well formed", () => {
  const sentence = `${"word ".repeat(59)}end. `;
  expect(passagesOf(sentence.repeat(3))).toEqual(Array(3).fill(sentence.trim()));
  expect(passagesOf("x".repeat(5000)).join("")).toHaveLength(4000);
  expect(passagesOf(`x${"😀".repeat(400)}`).every((passage) => passage.isWellFormed())).toBe(true);
});

test("a site that is switched off is an exception to all sites", () => {
  const all = { all: true, on: [], off: [] };
  expect(["a.test", "b.test"].map((host) => isOn(withSite(all, "a.test", false), host))).toEqual([
    false,
    true,
  ]);
  expect(["chrome://extensions", "https://*/", "", "http://A.test:8/x"].map(hostOf)).toEqual([
    undefined,
    undefined,
    undefined,
    "a.test",
  ]);
});

describe("rule packs", () => {
  const pack = { format: "decider-wgpu-rule-pack", version: 1 };
  const rule = { name: "Spoilers", words: "film endings", ...handling };
  const read = (value) => readPack(new Blob([JSON.stringify(value)]));

  test("an exported pack gives the same rules, also with a byte-order mark or in UTF-16", async () => {
    const settings = { ...defaultSettings(), rules: [rule], mutedWords: ["émoji 😀"] };
    settings.presets.spam.sensitivity = -2;
    const text = writePack(settings);
    for (const bytes of [text, `\ufeff${text}`, Buffer.from(`\ufeff${text}`, "utf16le")]) {
      expect(withPack(defaultSettings(), await readPack(new Blob([bytes])))).toEqual(settings);
    }
  });

  test("the manual's example is one", async () => {
    const example = new Blob([snippets("docs/extension.md", "## Rule packs", "json")]);
    expect(withPack(defaultSettings(), await readPack(example)).mutedWords).toEqual(["giveaway"]);
  });

  test("importing keeps what is there, and is refused whole beyond the limit", async () => {
    const settings = { ...defaultSettings(), rules: [rule], mutedWords: ["a"] };
    const rules = [
      { ...rule, action: "hide" },
      { ...rule, words: "football" },
    ];
    expect(
      withPack(settings, await read({ ...pack, rules, mutedWords: ["a", "b"] })),
    ).toMatchObject({ rules, mutedWords: ["a", "b"] });
    const twenty = await read({
      ...pack,
      rules: Array.from({ length: 20 }, (_, n) => ({ ...rule, words: `${n}` })),
    });
    expect(() => withPack(settings, twenty)).toThrow("rules has more than 20 entries");
  });

  test.each([
    [[], "format is missing"],
    [{ ...pack, version: 2, more: 1 }, "version 2 needs a newer version"],
    [{ ...pack, rule: [] }, "rule is not a known field"],
    [{ ...pack, presets: { gossip: handling } }, "presets.gossip is not a known field"],
    [{ ...pack, rules: [{ ...rule, words: " " }] }, "rules.0.words is empty"],
    [
      { ...pack, rules: [{ ...rule, sensitivity: 6 }] },
      "rules.0.sensitivity is not a whole number from -5 to 5",
    ],
    [{ ...pack, rules: [rule, rule] }, "asks the same as another rule"],
    [{ ...pack, mutedWords: ["x".repeat(101)] }, "mutedWords.0 is longer than 100 characters"],
    [{ ...pack, mutedWords: ["x".repeat(1 << 20)] }, "larger than 1 MiB"],
  ])("a bad one is refused with its fault (%#)", async (value, fault) => {
    await expect(read(value)).rejects.toThrow(fault);
  });

  test.each([
    ['{"format":', "is not JSON"],
    [Buffer.from('"\xe9"', "latin1"), "is not text in UTF-8"],
  ])("so is a file that cannot be read (%#)", async (bytes, fault) => {
    await expect(readPack(new Blob([bytes]))).rejects.toThrow(fault);
  });
});
