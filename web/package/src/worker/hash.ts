import * as wasm from "../../wasm/decider_wasm.js";
import type { Bytes } from "./platform.js";

/** In lower-case hexadecimal. */
export async function sha256(bytes: Bytes): Promise<string> {
  // A page that is not a secure context has no `subtle`.
  if (!(crypto as Partial<Crypto>).subtle) return wasm.sha256(bytes);
  const digest = new Uint8Array(await crypto.subtle.digest("SHA-256", bytes));
  return Array.from(digest, (byte) => byte.toString(16).padStart(2, "0")).join("");
}
