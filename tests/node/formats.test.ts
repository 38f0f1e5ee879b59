/** What earlier releases stored must go on opening. Add fixtures for a new format; change none. */

import { createHash } from "node:crypto";
import { copyFileSync, mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { afterEach, expect, onTestFinished, test, vi } from "vitest";
import { activate } from "../../web/extension/src/core/corrections.js";
import { readPack, withPack } from "../../web/extension/src/core/pack.js";
import { defaultSettings, rulesInForce } from "../../web/extension/src/core/settings.js";
import { hashOf } from "../../web/extension/src/core/text.js";
import * as store from "../../web/extension/src/store.js";
import { Decider } from "../../web/package/dist/node.js";
import { decide, loadPolicy } from "../../web/package/dist/policy/index.js";

const FORMATS = "tests/fixtures/formats";
const text = (name) => readFileSync(join(FORMATS, name), "utf8");
const sha256 = (text) => createHash("sha256").update(text).digest("hex");

afterEach(() => {
  vi.unstubAllEnvs();
  vi.unstubAllGlobals();
});

test("a policy file", () => {
  const { model, questions, rules } = JSON.parse(text("policy.json"));
  const policy = loadPolicy(text("policy.json"), { model, onWarning: expect.unreachable });
  expect(policy).toEqual({
    model: { id: model.id },
    questions,
    rules: rules.map(({ name, question, option, act, note }) => ({
      name,
      question,
      option,
      act,
      note,
    })),
  });
  const answers = {
    abusive: { type: "noul", noul: 1 },
    team: { type: "choice", probabilities: { billing: 0 } },
  };
  expect(decide(policy, answers)).toEqual({ abusive: "act", "team=billing": "ignore" });
});

test.each(["rule-pack.json", "rule-pack-2.json"])("the rule pack %s", async (name) => {
  const { presets, rules, mutedWords, mutedAction = "hide" } = JSON.parse(text(name));
  const pack = await readPack(new Blob([text(name)]));
  expect(withPack(defaultSettings(), pack)).toEqual({
    ...defaultSettings(),
    presets,
    rules,
    mutedWords,
    mutedAction,
  });
});

test("version 2 of the extension's storage", async () => {
  const stored = JSON.parse(text("extension-storage-2.json"));
  vi.stubGlobal("chrome", { storage: { local: { get: async () => structuredClone(stored) } } });
  for (const key of ["settings", "corrections", "lessons"]) {
    expect(await store[key].get()).toEqual(stored[key]);
  }
});

test("the extension's storage, whose corrections still find their rules and texts", async () => {
  const stored = JSON.parse(text("extension-storage.json"));
  vi.stubGlobal("chrome", { storage: { local: { get: async () => structuredClone(stored) } } });
  const [settings, { items }] = [await store.settings.get(), await store.corrections.get()];
  expect(settings).toEqual({ ...stored.settings, version: 2, declinedMini: false, siteRules: [] });
  expect(items).toMatchObject(stored.corrections.items);
  expect(await store.review.get()).toEqual(stored.review);
  const rules = rulesInForce(settings);
  expect(rules.slice(-2).map(({ question }) => question)).toEqual([
    "Is this about film endings?",
    "Does this picture show a spider?",
  ]);
  const settled = { [await hashOf("That solo was insanely good.")]: false };
  for (const rule of rules) expect(activate(rule, items).corrected).toEqual(settled);
});

test("a model in the package's storage, with no network", async () => {
  const cache = mkdtempSync(join(tmpdir(), "decider-formats-"));
  onTestFinished(() => rmSync(cache, { recursive: true }));
  vi.stubEnv("DECIDER_WGPU_CACHE", cache);
  // No client connects to this port, so the address cannot be fetched.
  const [source, manifest] = ["http://127.0.0.1:1/model/", text("model/manifest.json")];
  const shelf = join(cache, "node", sha256(`${source} `).slice(0, 24));
  mkdirSync(shelf, { recursive: true });
  const { name, quantization } = JSON.parse(manifest, (_, value) => {
    if (value?.file) copyFileSync(join(FORMATS, "model", value.file), join(shelf, value.sha256));
    return value;
  });
  const entry = {
    format_version: 1,
    source,
    quant: quantization.format,
    manifest,
    manifest_sha256: sha256(manifest),
  };
  writeFileSync(join(shelf, "entry.json"), JSON.stringify(entry));

  expect(await Decider.listCached()).toMatchObject([{ source, complete: true }]);
  const decider = await Decider.load(source);
  onTestFinished(() => decider.dispose());
  expect(decider.model.name).toBe(name);
  const { checks } = await decider.verify();
  expect(checks.filter(({ passed }) => passed).map(({ name }) => name)).toEqual([
    "files",
    "device",
    "replay",
  ]);
});
