/** How sensitivity and corrections move a rule's threshold. Both act on its log-odds. */

export const MAX_SENSITIVITY = 5;
const LOG_ODDS_PER_STEP = 0.6;
/** Probabilities come with four digits, so 0 and 1 stand for anything beyond these. */
const SMALLEST = 5e-5;

export interface Labelled {
  /** The model's probability. */
  score: number;
  /** What the user said. */
  applies: boolean;
}

/**
 * The most probable threshold `t`, if the user agrees that the rule applies to a post of log-odds
 * `x` with probability `sigmoid(x - t)`, and `t` has a unit normal prior around the chosen one:
 * `t = chosen + Σ (sigmoid(x - t) - applies)`. So no one correction moves it by more than 1.
 */
export function fitThreshold(
  base: number,
  sensitivity: number,
  corrections: readonly Labelled[],
): number {
  const chosen = logOdds(base) - sensitivity * LOG_ODDS_PER_STEP;
  let [low, high] = [chosen - corrections.length, chosen + corrections.length];
  while (high - low > 1e-6) {
    const t = (low + high) / 2;
    let wanted = chosen;
    for (const { score, applies } of corrections) {
      wanted += sigmoid(logOdds(score) - t) - Number(applies);
    }
    [low, high] = wanted > t ? [t, high] : [low, t];
  }
  return sigmoid((low + high) / 2);
}

function logOdds(probability: number): number {
  const p = Math.min(Math.max(probability, SMALLEST), 1 - SMALLEST);
  return Math.log(p / (1 - p));
}

function sigmoid(x: number): number {
  return 1 / (1 + Math.exp(-x));
}
