import { invalidOption } from "../errors.js";
import type { Answer } from "../wire.js";

export type Tier = "act" | "note" | "ignore";

/** A value reaches a tier if it is at least that tier's threshold. A tier without one is never reached. */
export interface Thresholds {
  act?: number | null;
  note?: number | null;
}

export function tier(value: number, { act, note }: Thresholds): Tier {
  if (
    [value, act ?? 0, note ?? 0].some(
      (number) => typeof number !== "number" || Number.isNaN(number),
    )
  ) {
    throw invalidOption("a value and its thresholds must be numbers");
  }
  return value >= (act ?? Infinity) ? "act" : value >= (note ?? Infinity) ? "note" : "ignore";
}

/**
 * An answer as a number from 0 to 1: the probability of `option`, if one is named. Otherwise a
 * noul's probability of yes, a choice's confidence, or a score as a share of its top level.
 */
export function signal(answer: Answer, option?: string | null): number {
  if (option != null) {
    const odds = oddsOf(answer);
    const probability = Object.hasOwn(odds, option) ? odds[option] : undefined;
    if (probability === undefined) throw invalidOption(`the answer has no option "${option}"`);
    return probability;
  }
  if (answer.type === "noul") return answer.noul;
  if (answer.type === "choice") return answer.confidence;
  return answer.score / Math.max(1, Object.keys(answer.probabilities).length - 1);
}

/** The answer's most probable option if it is at least as probable as `threshold`, or else null. */
export function topOption(answer: Answer, threshold: number | null): string | null {
  const ranked = Object.entries(oddsOf(answer)).sort(([, a], [, b]) => b - a);
  const option = answer.type === "choice" ? answer.choice : (ranked[0]?.[0] ?? "");
  return tier(signal(answer, option), { act: threshold }) === "act" ? option : null;
}

/** Probabilities by option. A noul's `false` is rounded to four decimals, so that 1 − 0.9 reaches 0.1. */
function oddsOf(answer: Answer): Record<string, number> {
  if (answer.type !== "noul") return answer.probabilities;
  return { false: Math.round((1 - answer.noul) * 1e4) / 1e4, true: answer.noul };
}
