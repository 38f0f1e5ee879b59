import * as wasm from "../../wasm/decider_wasm.js";
import { digest } from "../digest.js";
import type { Bytes } from "./platform.js";

/** In lower-case hexadecimal. */
export async function sha256(bytes: Bytes): Promise<string> {
  // A page that is not a secure context has no `subtle`.
  return (crypto as Partial<Crypto>).subtle ? digest(bytes) : wasm.sha256(bytes);
}

export function hashOfText(text: string): Promise<string> {
  return sha256(new TextEncoder().encode(text));
}
