/** Builders for questions. They return plain objects in the wire format. */

import type { ChoiceQuestion, Content, NoulQuestion, ScoreQuestion } from "./wire.js";

/** A yes/no question. `criteria` may say what counts as true and as false. */
export function noul(instructions: Content, criteria?: NoulQuestion["criteria"]): NoulQuestion {
  return criteria ? { type: "noul", instructions, criteria } : { type: "noul", instructions };
}

/** A choice among options, each with a description or `null`. */
export function choice<const Criteria extends ChoiceQuestion["criteria"]>(
  instructions: Content,
  criteria: Criteria,
): { readonly type: "choice"; readonly instructions: Content; readonly criteria: Criteria } {
  return { type: "choice", instructions, criteria };
}

/** A rating on up to ten levels, lowest first. */
export function score<const Levels extends readonly Content[]>(
  instructions: Content,
  levels: Levels,
): ScoreQuestion<Levels> {
  return { type: "score", instructions, criteria: levels };
}
