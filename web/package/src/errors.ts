const REQUEST = [
  "invalid_json",
  "invalid_request",
  "request_too_large",
  "window_exceeded",
] as const;
const MODEL = [
  "model_unreadable",
  "model_damaged",
  "model_too_large",
  "invalid_model",
  "unsupported_version",
  "non_finite",
] as const;
const DEVICE = ["no_gpu", "device_failed", "self_check_failed"] as const;

/** Why a call failed. The codes are stable; the messages are for people. */
export type ErrorCode =
  | (typeof REQUEST | typeof MODEL | typeof DEVICE)[number]
  | "invalid_option"
  | "invalid_fit"
  | "invalid_policy"
  | "storage_failed"
  | "cancelled"
  | "disposed"
  | "worker_failed"
  | "internal";

/** An error as it crosses from the worker. */
export interface Failure {
  code: ErrorCode;
  message: string;
  path?: readonly string[];
}

export class DeciderError extends Error {
  override readonly name: string = "DeciderError";
  readonly code: ErrorCode;
  /** For a fault in a request, the keys that lead to the field. */
  readonly path: readonly string[];

  constructor({ code, message, path = [] }: Failure, options?: ErrorOptions) {
    super(message, options);
    this.code = code;
    this.path = path;
  }
}

/** The request is at fault. Sending it again will not help. */
export class RequestError extends DeciderError {
  override readonly name = "RequestError";
}

/** The model cannot be fetched, read or run. */
export class ModelError extends DeciderError {
  override readonly name = "ModelError";
}

/** The GPU is missing, wrong or lost. */
export class DeviceError extends DeciderError {
  override readonly name = "DeviceError";
}

/** The error of the class that the failure's code belongs to. */
export function errorOf(failure: Failure, options?: ErrorOptions): DeciderError {
  const among = (codes: readonly string[]) => codes.includes(failure.code);
  if (among(REQUEST)) return new RequestError(failure, options);
  if (among(MODEL)) return new ModelError(failure, options);
  return new (among(DEVICE) ? DeviceError : DeciderError)(failure, options);
}

export function invalidOption(message: string): DeciderError {
  return new DeciderError({ code: "invalid_option", message });
}

/** An error for one field of a request, in the engine's "path: reason" form. */
export function invalidField(path: string[], reason: string, options?: ErrorOptions): RequestError {
  return new RequestError(
    { code: "invalid_request", message: `${path.join(".")}: ${reason}`, path },
    options,
  );
}

/** The Rust library throws plain `Failure` objects. Anything else is reported as `worker_failed`. */
export function toFailure(error: unknown): Failure {
  const { code, message, path } = Object(error) as Partial<Failure>;
  return code && message && path
    ? { code, message, path }
    : { code: "worker_failed", message: messageOf(error) };
}

export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}
