/** What the user has chosen (format version 1), and the rules that follow from it. */

import * as v from "valibot";
import { line, listOf } from "./format.js";
import PRESETS from "./presets.json" with { type: "json" };
import { tidy } from "./text.js";
import { MAX_SENSITIVITY } from "./thresholds.js";
import { ACTIONS } from "./verdict.js";

export const LIMITS = { rules: 20, name: 40, words: 300, mutedWords: 500, mutedWord: 100 };

export type PresetId = keyof typeof PRESETS;
export const PRESET_IDS = Object.keys(PRESETS) as PresetId[];

/** For a model that nothing was measured on. Deciders are calibrated, so this is even odds. */
const UNMEASURED_THRESHOLD = 0.5;

const RANGE = `is not a whole number from -${MAX_SENSITIVITY} to ${MAX_SENSITIVITY}`;

export const Handling = v.strictObject({
  enabled: v.boolean(),
  action: v.picklist(ACTIONS),
  sensitivity: v.pipe(
    v.number(),
    v.check((steps) => Number.isInteger(steps) && Math.abs(steps) <= MAX_SENSITIVITY, RANGE),
  ),
});
export type Handling = v.InferOutput<typeof Handling>;

const OwnRule = v.strictObject({
  name: line(LIMITS.name),
  words: line(LIMITS.words),
  ...Handling.entries,
});
export type OwnRule = v.InferOutput<typeof OwnRule>;

export const OwnRules = v.pipe(
  listOf(OwnRule, LIMITS.rules),
  v.check((rules) => {
    const presets = Object.values(PRESETS).map(({ question }) => question);
    const questions = [...presets, ...rules.map(({ words }) => questionOf(words))];
    return new Set(questions).size === questions.length;
  }, "has a rule that asks the same as another rule"),
);

export const MutedWords = listOf(line(LIMITS.mutedWord), LIMITS.mutedWords);

/** A model that has been downloaded and has passed the self-test. */
const Model = v.strictObject({
  /** What `Decider.load` takes. */
  source: v.string(),
  hub: v.optional(v.string()),
  device: v.picklist(["auto", "cpu"]),
  id: v.string(),
  name: v.string(),
});
export type Model = v.InferOutput<typeof Model>;

export const Settings = v.strictObject({
  version: v.literal(1),
  enabled: v.boolean(),
  model: v.nullable(Model),
  /** A host in `on` or `off` is an exception to `all`. */
  sites: v.strictObject({ all: v.boolean(), on: v.array(v.string()), off: v.array(v.string()) }),
  presets: v.strictObject(v.entriesFromList(PRESET_IDS, Handling)),
  rules: OwnRules,
  mutedWords: MutedWords,
  mutedAction: v.picklist(ACTIONS),
  /** How long a post is veiled while it waits for its verdict. */
  veil: v.picklist(["never", "briefly", "until-judged"]),
});
export type Settings = v.InferOutput<typeof Settings>;

export function defaultSettings(): Settings {
  const blur = (): Handling => ({ enabled: true, action: "blur", sensitivity: 0 });
  return {
    version: 1,
    enabled: true,
    model: null,
    sites: { all: false, on: [], off: [] },
    presets: {
      insults: blur(),
      hate: blur(),
      sexism: blur(),
      threats: blur(),
      profanity: { ...blur(), enabled: false },
      spam: blur(),
    },
    rules: [],
    mutedWords: [],
    mutedAction: "hide",
    veil: "briefly",
  };
}

/** A preset or one of the user's own. Its question identifies it. */
export interface Rule {
  name: string;
  question: string;
  /** Before sensitivity and corrections. */
  threshold: number;
  /** The object in the settings, so that a change to it is a change to them. */
  handling: Handling;
  own: boolean;
}

export function rulesOf(settings: Settings, model = settings.model): Rule[] {
  const measured = (model?.source ?? "starter") === "starter";
  const presets = PRESET_IDS.map((id) => ({
    ...PRESETS[id],
    ...(!measured && { threshold: UNMEASURED_THRESHOLD }),
    handling: settings.presets[id],
    own: false,
  }));
  const own = settings.rules.map((rule) => ({
    name: rule.name,
    question: questionOf(rule.words),
    threshold: UNMEASURED_THRESHOLD,
    handling: rule,
    own: true,
  }));
  return [...presets, ...own];
}

/** A question is asked as it is. Other words are taken to name what a post may be about. */
export function questionOf(words: string): string {
  return /[?？؟]/.test(words) ? tidy(words) : `Is this about ${tidy(words).replace(/\.$/, "")}?`;
}
