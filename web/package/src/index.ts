export { Decider } from "./decider.js";
export type { CallOptions, LoadOptions } from "./decider.js";
export { DeciderError } from "./errors.js";
export type { ErrorCode } from "./errors.js";
export type { DeviceChoice, DeviceInfo, ModelInfo, Progress } from "./protocol.js";
export { choice, noul, score } from "./questions.js";
export type * from "./wire.js";
