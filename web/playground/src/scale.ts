/** Puts a score into the user's own terms. The engine counts levels from 0, which a user did not write. */

/** A level that begins with a number, and has no other: "4", "-0.5", "$10", "5 stars", "1: poor". */
const NUMBERED = /^(\p{Sc}?)([-+]?\d+(?:\.\d+)?)(\D*)$/u;

/** For numbered levels, the expected value on their scale. For any others, the most probable level. */
export function describeScore(levels: string[], probabilities: number[]): string {
  const values = valuesOf(levels);
  if (!values) return levels[probabilities.indexOf(Math.max(...probabilities))] ?? "";
  const weighted = values.reduce((sum, value, at) => sum + value * (probabilities[at] ?? 0), 0);
  // The probabilities are rounded, and on a scale such as 2020 to 2024 their sum's error would show.
  const mean = weighted / probabilities.reduce((sum, probability) => sum + probability);
  return `${mean.toFixed(2).replace(/^-(?=0\.00)/, "")} (from ${values[0] ?? 0} to ${values.at(-1) ?? 0})`;
}

/** The levels' numbers, if averaging them makes sense. It does not for "30 minutes" and "2 days". */
function valuesOf(levels: string[]): number[] | undefined {
  const matches = levels.map((level) => NUMBERED.exec(level.replace("−", "-")));
  if (!matches.every((match) => match !== null)) return undefined;
  const values = matches.map(([, , number]) => Number(number));
  const steps = values.slice(1).map((value, at) => value - (values[at] ?? 0));
  const units = matches.map(([, currency = "", , rest = ""]) =>
    // Words after punctuation describe the level, as in "1: poor", and are no unit.
    /^\s*[-–—:=(.)]/.test(rest) ? currency : currency + rest.trim().replace(/s$/, ""),
  );
  const isOrdered = steps.every((step) => step > 0) || steps.every((step) => step < 0);
  const isComparable = new Set(units).size === 1 || steps.every((step) => Math.abs(step) === 1);
  return isOrdered && isComparable ? values : undefined;
}
