/** Saves muted words while they are typed, so that closing the options loses none. */

import type { Typed } from "../protocol.js";
import * as store from "../store.js";

/** Half a word would cover posts on open pages, so saving waits for a pause. */
const PAUSE_MS = 800;

let latest: Typed | undefined;

export async function saveTyped(typed: Typed): Promise<true> {
  latest = typed;
  if (!typed.done) await new Promise((wake) => setTimeout(wake, PAUSE_MS));
  if (latest === typed)
    await store.settings.update((settings) => (settings.mutedWords = typed.words));
  return true;
}
