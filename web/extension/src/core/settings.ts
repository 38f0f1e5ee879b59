/** What the user has chosen (format version 2), and the rules that follow from it. */

import * as v from "valibot";
import { line, listOf, Version2 } from "./format.js";
import PRESETS_FIT from "./presets.fit.json" with { type: "json" };
import PRESETS from "./presets.json" with { type: "json" };
import { SiteRules } from "./site-rules.js";
import { MAX_SENSITIVITY } from "./thresholds.js";
import { ACTIONS } from "./verdict.js";
import { questionOf } from "./wording.js";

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
  /** Whether it is asked of pictures, and not of texts. */
  pictures: v.optional(v.boolean()),
  ...Handling.entries,
});
export type OwnRule = v.InferOutput<typeof OwnRule>;

export const OwnRules = v.pipe(
  listOf(OwnRule, LIMITS.rules),
  v.check((rules) => {
    const presets = Object.values(PRESETS).map(({ question }) => question);
    const questions = [...presets, ...rules.map(questionOf)];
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
  /** Whether its vision tower was downloaded too. */
  vision: v.optional(v.boolean()),
  id: v.string(),
  name: v.string(),
});
export type Model = v.InferOutput<typeof Model>;

/** The model inside the extension. It is so small that a GPU would take longer to start than it saves. */
const MINI: Model = { source: "mini", device: "cpu", id: PRESETS_FIT.model.id, name: "mini" };

export const Settings = v.strictObject({
  version: Version2,
  enabled: v.boolean(),
  /** The model that the user has chosen. Without one it is `mini`. */
  model: v.nullable(Model),
  /** Whether the user has preferred another model since `mini` became the default. */
  declinedMini: v.optional(v.boolean(), false),
  /** A site in `on` or `off` is an exception to `all`. */
  sites: v.strictObject({ all: v.boolean(), on: v.array(v.string()), off: v.array(v.string()) }),
  siteRules: v.optional(SiteRules, () => []),
  presets: v.strictObject(v.entriesFromList(PRESET_IDS, Handling)),
  rules: OwnRules,
  mutedWords: MutedWords,
  mutedAction: v.picklist(ACTIONS),
  /** How long a post is veiled while it waits for its verdict. */
  veil: v.picklist(["never", "briefly", "until-judged"]),
});
export type Settings = v.InferOutput<typeof Settings>;

export function defaultHandling(): Handling {
  return { enabled: true, action: "blur", sensitivity: 0 };
}

export function defaultSettings(): Settings {
  return {
    version: 2,
    enabled: true,
    model: null,
    declinedMini: false,
    sites: { all: false, on: [], off: [] },
    siteRules: [],
    presets: {
      insults: defaultHandling(),
      hate: defaultHandling(),
      sexism: defaultHandling(),
      threats: defaultHandling(),
      profanity: { ...defaultHandling(), enabled: false },
      spam: defaultHandling(),
    },
    rules: [],
    mutedWords: [],
    mutedAction: "hide",
    veil: "until-judged",
  };
}

/** A preset or one of the user's own. Its question identifies it. */
export interface Rule {
  name: string;
  question: string;
  /** The threshold before sensitivity moves it. */
  threshold: number;
  /** The object in the settings, so that a change to it is a change to them. */
  handling: Handling;
  /** Which preset it is. A rule of the user's own has none. */
  preset?: PresetId;
  pictures: boolean;
}

/** The model in use. An update may have replaced `mini`, so the stored id does not count for that. */
export function modelOf({ model }: Pick<Settings, "model">): Model {
  return model && model.source !== MINI.source ? model : { ...MINI, ...model, id: MINI.id };
}

/** The model's name, if the presets' thresholds were measured on it. */
export function measuredAs({ source }: Model): "mini" | "starter" | undefined {
  return source === "mini" || source === "starter" ? source : undefined;
}

export function rulesOf(settings: Settings, model = modelOf(settings)): Rule[] {
  const measured = measuredAs(model);
  const presets = PRESET_IDS.map((id) => ({
    name: PRESETS[id].name,
    question: PRESETS[id].question,
    threshold: measured ? PRESETS[id].thresholds[measured] : UNMEASURED_THRESHOLD,
    handling: settings.presets[id],
    preset: id,
    pictures: false,
  }));
  const own = settings.rules.map((rule) => ({
    name: rule.name,
    question: questionOf(rule),
    threshold: UNMEASURED_THRESHOLD,
    handling: rule,
    pictures: rule.pictures ?? false,
  }));
  return [...presets, ...own];
}

/** The rules that are on, and that the model can answer. */
export function rulesInForce(settings: Settings): Rule[] {
  const { vision } = modelOf(settings);
  return rulesOf(settings).filter(
    ({ handling, pictures }) => handling.enabled && (!pictures || vision),
  );
}
