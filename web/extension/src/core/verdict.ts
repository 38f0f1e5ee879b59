/** From a post's scores to what is done with it. */

/** Mildest first. */
export const ACTIONS = ["badge", "blur", "hide"] as const;
export type Action = (typeof ACTIONS)[number];

/** A rule as it acts now. */
export interface ActiveRule {
  name: string;
  question: string;
  /** Whether it is asked of pictures, and not of texts. */
  pictures: boolean;
  action: Action;
  threshold: number;
  /** Whether the rule applies, by the hash of each text that the user has corrected. */
  corrected: Partial<Record<string, boolean>>;
  /** The key of the lesson that its scores come from. Scores from another are out of date. */
  lesson?: string;
}

/** What the model says of a text or a picture. */
export interface Scored {
  hash: string;
  /** The probability of yes, by question. */
  scores: Partial<Record<string, number>>;
}

export interface Verdict {
  name: string;
  action: Action;
  /** Absent for a muted word or a covered author. */
  judged?: { question: string; score: number };
  /** Whether the user has its author always covered. */
  byAuthor?: boolean;
}

export function applies(rule: ActiveRule, { hash, scores }: Scored): boolean {
  const score = scores[rule.question];
  return score !== undefined && (rule.corrected[hash] ?? score >= rule.threshold);
}

export function verdictsOf(rules: readonly ActiveRule[], scored: Scored): Verdict[] {
  return rules
    .filter((rule) => applies(rule, scored))
    .map(({ name, action, question }) => ({
      name,
      action,
      judged: { question, score: scored.scores[question] ?? 0 },
    }));
}

/** The one with the strictest action, and of those the most certain. */
export function strictest(verdicts: readonly Verdict[]): Verdict | undefined {
  const rank = ({ action, judged }: Verdict) => 2 * ACTIONS.indexOf(action) + (judged?.score ?? 1);
  return verdicts.toSorted((a, b) => rank(b) - rank(a))[0];
}

/** "Insults, 97%" */
export function describe({ name, judged }: Pick<Verdict, "name" | "judged">): string {
  return judged ? `${name}, ${percent(judged.score)}` : name;
}

/** A model is never certain, so rounding does not make it so. */
export function percent(probability: number): string {
  if (probability >= 0.97) return `${Math.min(probability * 100, 99.9).toFixed(1)}%`;
  return probability < 0.01 ? "<1%" : `${Math.round(probability * 100)}%`;
}
