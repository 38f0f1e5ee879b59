/**
 * Builders for questions. They return plain objects in the wire format, whose types are exact
 * enough for TypeSafe's SDK to take them too.
 */

import type { ChoiceQuestion, Content, NoulQuestion } from "./wire.js";

/** A yes/no question. `criteria` may say what counts as true and as false. */
export function noul<
  Instructions extends Content,
  Criteria extends NoulQuestion["criteria"] = null,
>(
  instructions: Instructions,
  criteria?: Criteria,
): { type: "noul"; instructions: Instructions; criteria?: Criteria } {
  return { type: "noul", instructions, ...(criteria && { criteria }) };
}

/** A choice among options, each with a description or `null`. */
export function choice<
  const Criteria extends ChoiceQuestion["criteria"],
  Instructions extends Content = string,
>(
  instructions: Instructions,
  criteria: Criteria,
): { type: "choice"; instructions: Instructions; criteria: Criteria } {
  return { type: "choice", instructions, criteria };
}

/** A rating on up to ten levels, lowest first. */
export function score<
  const Levels extends readonly Content[],
  Instructions extends Content = string,
>(
  instructions: Instructions,
  levels: Levels,
): { type: "score"; instructions: Instructions; criteria: Levels } {
  return { type: "score", instructions, criteria: levels };
}
