/** From probabilities to decisions. Nothing here runs a model, reads a clock or keeps state. */

export { decide, loadPolicy, route } from "./file.js";
export type { Policy, PolicyOptions, PolicyRoute, PolicyRule } from "./file.js";
export { signal, tier, topOption } from "./tiers.js";
export type { Thresholds, Tier } from "./tiers.js";
export { cooledDown, streak, watch } from "./watch.js";
export type { Observation, Verdict, WatchRules, WatchState } from "./watch.js";
