/** How sensitivity moves a rule's threshold. */

export const MAX_SENSITIVITY = 5;
const LOG_ODDS_PER_STEP = 0.6;

/** Each step up lowers the log odds of `base` by the same amount, so that more posts pass it. */
export function thresholdAt(base: number, sensitivity: number): number {
  const odds = (base / (1 - base)) * Math.exp(-sensitivity * LOG_ODDS_PER_STEP);
  return odds / (1 + odds);
}
