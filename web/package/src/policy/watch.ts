import type { Tier } from "./tiers.js";

/** Whether `cooldown` has passed since `last`, in any one unit. */
export function cooledDown(last: number | undefined, now: number, cooldown: number): boolean {
  return last === undefined || now - last >= cooldown;
}

/** How many of the latest `values` in a row pass `test`. */
export function streak<T>(values: readonly T[], test: (value: T) => boolean): number {
  return values.length - 1 - values.findLastIndex((value) => !test(value));
}

export interface WatchRules {
  /** Act only when this many observations in a row ask for it. By default 1. */
  streak?: number;
  /** The least time between two acts, in the unit of `at`. By default 0. */
  cooldown?: number;
}

/** One answer about a stream of items, such as the messages of a chat. */
export interface Observation {
  tier: Tier;
  at: number;
  /**
   * The ids of the items that the model was shown, oldest first. At an act, the newest item becomes
   * the trigger, and further acts are held back for as long as the trigger is in the window.
   */
  window?: readonly (string | number)[];
  /** Skips the cooldown, as when the agent is addressed by name. */
  exempt?: boolean;
  /**
   * Names the question, where several share one state. They then share its cooldown, and each keeps
   * a streak and a trigger of its own.
   */
  question?: string;
}

/** What `watch` remembers between calls. It is plain data, so it can be stored. Begin with `{}`. */
export interface WatchState {
  streak?: number;
  lastAct?: number;
  trigger?: string | number;
  /** The streak and the trigger of each question that observations have named. */
  questions?: Record<string, Pick<WatchState, "streak" | "trigger">>;
}

export interface Verdict {
  tier: Tier;
  /** Why an act became a note. */
  heldBy?: "streak" | "repeat" | "cooldown";
  /** The state to pass to the next call of `watch`. */
  state: WatchState;
}

/**
 * Decides whether an observation that asks for an act gets one. Keep one state per question, or name
 * the `question` of each observation so that they share a cooldown.
 */
export function watch(state: WatchState, seen: Observation, rules: WatchRules = {}): Verdict {
  const [{ question }, { questions = {} }] = [seen, state];
  if (question === undefined) {
    const verdict = watchOne(state, seen, rules);
    return { ...verdict, state: { ...state, ...verdict.state } };
  }
  const own = Object.hasOwn(questions, question) ? questions[question] : {};
  const verdict = watchOne({ ...own, lastAct: state.lastAct }, seen, rules);
  const { lastAct, ...kept } = verdict.state;
  return {
    ...verdict,
    state: { ...state, lastAct, questions: { ...questions, [question]: kept } },
  };
}

function watchOne(state: WatchState, seen: Observation, rules: WatchRules): Verdict {
  if (seen.tier !== "act") return { tier: seen.tier, state: { ...state, streak: 0 } };
  const streak = (state.streak ?? 0) + 1;
  const held = (heldBy: Verdict["heldBy"]): Verdict => ({
    tier: "note",
    heldBy,
    state: { ...state, streak },
  });
  if (streak < (rules.streak ?? 1)) return held("streak");
  if (state.trigger !== undefined && seen.window?.includes(state.trigger)) return held("repeat");
  if (!seen.exempt && !cooledDown(state.lastAct, seen.at, rules.cooldown ?? 0))
    return held("cooldown");
  return { tier: "act", state: { streak: 0, lastAct: seen.at, trigger: seen.window?.at(-1) } };
}
