/** Why a call failed. The codes are stable; the messages are for people. */
export type ErrorCode =
  | "invalid_json"
  | "invalid_request"
  | "request_too_large"
  | "window_exceeded"
  | "invalid_option"
  | "model_unreadable"
  | "model_damaged"
  | "invalid_model"
  | "unsupported_version"
  | "no_gpu"
  | "device_failed"
  | "self_check_failed"
  | "non_finite"
  | "cancelled"
  | "disposed"
  | "worker_failed"
  | "internal";

/** An error as it crosses from the worker. */
export interface Failure {
  code: ErrorCode;
  message: string;
  path?: string[];
}

export class DeciderError extends Error {
  override readonly name = "DeciderError";
  readonly code: ErrorCode;
  /** For a fault in a request, the keys that lead to the field. */
  readonly path: readonly string[];

  constructor({ code, message, path = [] }: Failure, options?: ErrorOptions) {
    super(message, options);
    this.code = code;
    this.path = path;
  }
}

export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}
