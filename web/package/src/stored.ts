/** Reads a fit, a policy or a file of rows from the text, bytes or Blob that a caller passes. */

import { errorOf, invalidOption, messageOf } from "./errors.js";
import { kindOf } from "./serialize.js";
import type { StoredFile } from "./types.js";

/** Larger files are refused without being read. The engine's own limit for a fit is 32 MiB. */
const MAX_BYTES = 64 << 20;

/** A copy of the bytes of `file`. `what` names it in errors. */
export async function bytesOf(what: string, file: StoredFile): Promise<Uint8Array> {
  if (!["String", "Blob", "File", "ArrayBuffer", "Uint8Array"].includes(kindOf(file))) {
    throw invalidOption(`${what} is not the text, the bytes or the Blob of a file`);
  }
  const blob = new Blob([file as BlobPart]);
  if (blob.size > MAX_BYTES) {
    throw invalidOption(`${what} has ${blob.size} bytes, and the limit is ${MAX_BYTES}`);
  }
  try {
    return new Uint8Array(await blob.arrayBuffer());
  } catch (cause) {
    const message = `${what} cannot be read: ${messageOf(cause)}`;
    throw errorOf({ code: "invalid_option", message }, { cause });
  }
}
