/** What the user has said was wrong (format version 1), and the rules as that leaves them. */

import * as v from "valibot";
import type { Rule } from "./settings.js";
import { fitThreshold } from "./thresholds.js";
import type { ActiveRule } from "./verdict.js";

/** The oldest go first. */
const MAX_PER_RULE = 200;

const Correction = v.strictObject({
  question: v.string(),
  /** The id of the model that gave `score`. */
  model: v.string(),
  score: v.number(),
  applies: v.boolean(),
  /** Of the text, which is not kept. Absent for a private window. */
  hash: v.optional(v.string()),
});
export type Correction = v.InferOutput<typeof Correction>;

export const Corrections = v.strictObject({ version: v.literal(1), items: v.array(Correction) });

/** A second correction of one text takes the first one's place. */
export function withCorrection(items: readonly Correction[], added: Correction): Correction[] {
  const ofRule = ({ question }: Correction) => question === added.question;
  const kept = items.filter((item) => ofRule(item) && !(added.hash && item.hash === added.hash));
  return [...items.filter((item) => !ofRule(item)), ...[...kept, added].slice(-MAX_PER_RULE)];
}

export function activate(
  { name, question, threshold, handling, pictures }: Rule,
  corrections: readonly Correction[],
  model: string | undefined,
): ActiveRule {
  const own = corrections.filter((item) => item.question === question);
  // Another model's scores say nothing of this one's threshold, but the user's word on a text stands.
  const comparable = own.filter((item) => item.model === model);
  return {
    name,
    question,
    pictures,
    action: handling.action,
    threshold: fitThreshold(threshold, handling.sensitivity, comparable),
    corrected: Object.fromEntries(
      own.flatMap(({ hash, applies }) => (hash ? [[hash, applies]] : [])),
    ),
  };
}
