export { benchmark, deviceReport } from "./bench.js";
export type { BenchOptions, BenchReport, DeviceReportOptions, Measurement } from "./bench.js";
export { Decider } from "./decider.js";
export { DeciderError, DeviceError, ModelError, RequestError } from "./errors.js";
export type { ErrorCode } from "./errors.js";
export type * from "./fit.js";
export { choice, noul, score } from "./questions.js";
export type * from "./types.js";
export type * from "./wire.js";
