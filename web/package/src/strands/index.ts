/** A gate and a routing strategy for `@strands-agents/sdk`, which must be installed. */

export type { Asker } from "./ask.js";
export { DeciderGate } from "./gate.js";
export type {
  Action,
  GateDecision,
  GateInput,
  GateOptions,
  GateRule,
  PolicyGateOptions,
} from "./gate.js";
export { DeciderStrategy } from "./strategy.js";
export type { StrategyOptions } from "./strategy.js";
