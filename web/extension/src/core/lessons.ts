/**
 * What each rule has learned from its corrections (format version 1). A lesson is a fit's file. It
 * holds no text, and is learned again whenever the corrections or the model change.
 */

import * as v from "valibot";
import type { Correction } from "./corrections.js";
import type { PresetId, Rule } from "./settings.js";
import { thresholdAt } from "./thresholds.js";

const Lesson = v.strictObject({
  question: v.string(),
  /** The model's id. */
  model: v.string(),
  /** A hash of all that it was learned from. */
  key: v.string(),
  file: v.string(),
});
export type Lesson = v.InferOutput<typeof Lesson>;

export const Lessons = v.strictObject({ version: v.literal(1), items: v.array(Lesson) });

/** What one rule is to learn. */
export interface Course {
  question: string;
  threshold: number;
  preset?: PresetId;
  corrections: { text: string; applies: boolean }[];
}

/** Undefined if none of the rule's corrections has a text. */
export function courseOf(
  { question, threshold: base, handling, preset }: Rule,
  items: readonly Correction[],
): Course | undefined {
  const corrections = items.flatMap((item) =>
    item.question === question && item.text ? [{ text: item.text, applies: item.applies }] : [],
  );
  // A correction must cross the threshold at which the user saw the mistake.
  const threshold = thresholdAt(base, handling.sensitivity);
  return corrections.length ? { question, threshold, preset, corrections } : undefined;
}

/** The lessons that `model` can use. */
export function lessonsFor(items: readonly Lesson[], model: string): Lesson[] {
  return items.filter((lesson) => lesson.model === model);
}
