/** The extension's arithmetic, texts and formats, which need no browser. */

import { describe, expect, test } from "vitest";
import { activate, withCorrection } from "../../web/extension/src/core/corrections.js";
import { readMuted, writeMuted } from "../../web/extension/src/core/muted.js";
import { readPack, withPack, writePack } from "../../web/extension/src/core/pack.js";
import { defaultSettings, rulesOf } from "../../web/extension/src/core/settings.js";
import { hostOf, isOn, widePatternOf, withSite } from "../../web/extension/src/core/sites.js";
import { mutedMatcher, passagesOf } from "../../web/extension/src/core/text.js";
import { thresholdAt } from "../../web/extension/src/core/thresholds.js";
import { strictest, verdictsOf } from "../../web/extension/src/core/verdict.js";
import { suggestQuestion } from "../../web/extension/src/core/wording.js";
import { snippets } from "./docs.ts";

const handling = { enabled: true, action: "blur", sensitivity: 0 };

describe("thresholds", () => {
  test("a step of sensitivity is 0.6 in log-odds", () => {
    expect(thresholdAt(0.8, 0)).toBeCloseTo(0.8, 6);
    expect(thresholdAt(0.5, 5)).toBeCloseTo(0.047426, 6);
  });

  test("the latest word on a post binds, and no correction moves a threshold", () => {
    const rule = (question) => ({ name: question, question, threshold: 0.5, handling });
    const said = (question, applies, everyRule) => ({
      question,
      score: 0.99,
      applies,
      hash: "h",
      everyRule,
    });
    const covering = (hash, ...words) => {
      const items = words.reduce(withCorrection, []);
      const rules = ["A?", "B?"].map((question) => activate(rule(question), items));
      expect(rules.map(({ threshold }) => threshold)).toEqual([0.5, 0.5]);
      return verdictsOf(rules, { hash, scores: { "A?": 0.99, "B?": 0.99 } }).map(
        ({ name }) => name,
      );
    };
    expect(covering("h", said("A?", false))).toEqual(["B?"]);
    expect(covering("h", said("B?", true), said("A?", false, true))).toEqual([]);
    expect(covering("h", said("A?", false, true), said("B?", true))).toEqual(["B?"]);
    expect(covering("other", said("A?", false, true))).toEqual(["A?", "B?"]);
  });

  test("a rule keeps its latest 200 corrections, and the texts of 50", () => {
    const words = Array.from({ length: 210 }, (_, n) => ({
      question: "A?",
      hash: `${n}`,
      text: `${n}`,
    }));
    const items = words.reduce(withCorrection, []);
    expect([items[0], items[149], items[150]]).toEqual([
      { question: "A?", hash: "10" },
      { question: "A?", hash: "159" },
      words[160],
    ]);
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
    expect(thresholds("mini")).toEqual(rulesOf(defaultSettings()).map((it) => it.threshold));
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

test.each([
  "you i\u200bd\u2060i\u00ado\ufefft",
  "you\u3164id\u200e\u{e0041}iot\ufe0f",
  "ｙｏｕ\u3000ｉｄｉｏｔ",
  "𝐲𝐨𝐮 𝓲𝒹𝕚𝚘𝔱",
  "ⓨⓞⓤ i\u0336d\u0336i\u0332o\u0332t",
  "ʏᴏᴜ ɪᴅɪᴏᴛ",
  "🅨🅞🅤 🅸🅳🅸🅾🆃",
  `you ${"\u200b".repeat(5000)}idiot`,
])("a model reads disguise %# as the plain text", (text) => {
  expect(passagesOf(text).map((passage) => passage.toLowerCase())).toEqual(["you idiot"]);
});

test.each([
  ["foo, bar", ["foo", "bar"]],
  [" foo ;bar baz\r\n\n,foo\t猫，犬", ["foo", "bar baz", "猫", "犬"]],
  ['1,000 likes, "yes, and", 5" nail', ["1,000 likes", "yes, and", '5" nail']],
  ['"""quoted"""\n"say ""a, b"""', ['"quoted"', 'say "a, b"']],
])("the typed words %j", (typed, words) => {
  expect(readMuted(typed)).toEqual({ words, problem: "" });
  expect(readMuted(writeMuted(words)).words).toEqual(words);
});

test.each([
  ["cooking", "Is this about cooking?"],
  ["hide posts about cooking", "Is this about cooking?"],
  ["Please block all comments that mention Bitcoin.", "Is this about Bitcoin?"],
  ["I don’t want to see anything related to the election", "Is this about the election?"],
  ["no politics", "Is this about politics?"],
  ["Can you hide posts about cooking?", "Is this about cooking?"],
  ["hide posts from bots", "Is this from bots?"],
  ["hide anything political", "Is this political?"],
  ["block chain", "Is this about block chain?"],
  ["no more football", "Is this about football?"],
  ["posts with spoilers", "Does this contain spoilers?"],
  ["hide comments that ask for money", "Does this ask for money?"],
  ["blur anything that asks for money", "Is this a post that asks for money?"],
  ["hide posts that are sarcastic", "Is this sarcastic?"],
  ["mute people complaining about trains", "Is this complaining about trains?"],
  ["hide angry comments", "Is this an angry post?"],
  ["does this spoil a film", "Does this spoil a film?"],
  ["hide and seek", "Is this about hide and seek?"],
  ["cover bands", "Is this about cover bands?"],
  ["Hide it?", "Hide it?"],
  ["hide pictures of spiders", "Does this picture show spiders?", true],
])("the rule %j asks %j", (words, question, pictures = false) => {
  expect(suggestQuestion(words, pictures)).toBe(question);
});

test("a site includes its subdomains, and the closest one decides", () => {
  const hosts = ["a.test", "www.a.test", "old.a.test", "nota.test"];
  const on = withSite({ all: false, on: [], off: [] }, "www.a.test", true);
  expect(hosts.map((host) => isOn(on, host))).toEqual([true, true, true, false]);
  const but = withSite(on, "old.a.test", false);
  expect(hosts.map((host) => isOn(but, host))).toEqual([true, true, false, false]);
  expect(withSite(but, "a.test", false)).toEqual({ all: false, on: [], off: [] });
  expect(["a.test", "10.0.0.1", "localhost"].map(widePatternOf)).toEqual([
    "*://*.a.test/*",
    "*://10.0.0.1/*",
    "*://localhost/*",
  ]);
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
    const settings = {
      ...defaultSettings(),
      rules: [rule],
      mutedWords: ["émoji 😀"],
      mutedAction: "badge",
    };
    settings.presets.spam.sensitivity = -2;
    const text = writePack(settings);
    for (const bytes of [text, `\ufeff${text}`, Buffer.from(`\ufeff${text}`, "utf16le")]) {
      expect(withPack(defaultSettings(), await readPack(new Blob([bytes])))).toEqual(settings);
    }
  });

  test("one without muted words leaves the action of the user's own", async () => {
    const settings = { ...defaultSettings(), mutedWords: ["a"] };
    const badged = await read({ ...pack, version: 2, mutedAction: "badge" });
    expect(withPack(settings, badged).mutedAction).toBe("hide");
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
    expect(() => withPack(settings, twenty)).toThrow("“rules” has more than 20 entries");
  });

  test.each([
    [[], "“format” is missing"],
    [{ ...pack, version: 3, more: 1 }, "version 3 needs a newer version"],
    [{ ...pack, rule: [] }, "“rule” is not a known field"],
    [{ ...pack, presets: { gossip: handling } }, "“gossip” of “presets” is not a known field"],
    [{ ...pack, rules: [{ ...rule, words: " " }] }, "“words” of rule 1 is empty"],
    [
      { ...pack, rules: [{ ...rule, sensitivity: 6 }] },
      "“sensitivity” of rule 1 is not a whole number from -5 to 5",
    ],
    [{ ...pack, rules: [rule, rule] }, "asks the same as another rule"],
    [{ ...pack, mutedWords: ["x".repeat(101)] }, "muted word 1 is longer than 100 characters"],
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
