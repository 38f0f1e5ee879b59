import type { Note } from "../protocol.js";

/** Sends a note to the background. Undefined means that it could not be reached. */
export async function tell(note: Note): Promise<unknown> {
  try {
    return await chrome.runtime.sendMessage<Note, unknown>(note);
  } catch {
    return undefined;
  }
}

/** A content script goes on running after its extension has been updated or removed. */
export function isOrphan(): boolean {
  return !(chrome.runtime as { id?: string } | undefined)?.id;
}
