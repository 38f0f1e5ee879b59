/** What the user has said was wrong (format version 2), and the rules as that leaves them. */

import * as v from "valibot";
import type { Rule } from "./settings.js";
import { thresholdAt } from "./thresholds.js";
import type { ActiveRule } from "./verdict.js";

/** Beyond these a rule's oldest corrections lose their text, and are then forgotten. */
const MAX_TEXTS_PER_RULE = 50;
const MAX_PER_RULE = 200;

const Correction = v.strictObject({
  question: v.string(),
  /** The id of the model that gave `score`. */
  model: v.string(),
  score: v.number(),
  applies: v.boolean(),
  /** Identifies the post. Version 1 left it out in a private window. */
  hash: v.optional(v.string()),
  /** The post, which the rule learns from. A picture has none, and version 1 kept none. */
  text: v.optional(v.string()),
  /** Whether the user said that the post should not be covered at all. */
  everyRule: v.optional(v.boolean()),
});
export type Correction = v.InferOutput<typeof Correction>;

/** Version 1 could not say `everyRule`, though that is what its "This was wrong" meant. */
export const Corrections = v.pipe(
  v.strictObject({ version: v.picklist([1, 2]), items: v.array(Correction) }),
  v.transform(({ version, items }) => ({
    version: 2 as const,
    items: items.map((item) =>
      version === 1 && !item.applies ? { ...item, everyRule: true } : item,
    ),
  })),
);

/** The latest word on a post takes the place of those that it contradicts. */
export function withCorrection(items: readonly Correction[], added: Correction): Correction[] {
  const ofRule = ({ question }: Correction) => question === added.question;
  const kept = items.filter(
    (item) => item.hash !== added.hash || !(ofRule(item) || (added.everyRule && item.applies)),
  );
  const own = [...kept.filter(ofRule), added].slice(-MAX_PER_RULE);
  const aged = own.map(({ text, ...rest }, at) =>
    text !== undefined && at >= own.length - MAX_TEXTS_PER_RULE ? { ...rest, text } : rest,
  );
  return [...kept.filter((item) => !ofRule(item)), ...aged];
}

export function activate(
  { name, question, threshold, handling, pictures }: Rule,
  corrections: readonly Correction[],
): ActiveRule {
  // The rule's own corrections come last, so they outrank those that hold for every rule.
  const binding = [
    ...corrections.filter(({ everyRule }) => everyRule),
    ...corrections.filter((item) => item.question === question),
  ];
  return {
    name,
    question,
    pictures,
    action: handling.action,
    threshold: thresholdAt(threshold, handling.sensitivity),
    corrected: Object.fromEntries(
      binding.flatMap(({ hash, applies }) => (hash ? [[hash, applies]] : [])),
    ),
  };
}
