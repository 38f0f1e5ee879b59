/** What content scripts tell the background, other than their jobs. */

import { withItem } from "../core/review.js";
import { hostOf } from "../core/sites.js";
import { hashOf } from "../core/text.js";
import type { Note, View } from "../protocol.js";
import * as store from "../store.js";
import { setCount } from "./counts.js";
import { isModerated, viewOf } from "./view.js";

/** Returns the view, `true` for another note that was acted on, or null. */
export async function hear(
  note: Note,
  sender: chrome.runtime.MessageSender,
): Promise<View | true | null> {
  if (note.type === "count") return setCount(sender, note.count).then(() => true);
  const settings = await store.settings.get();
  if (!(await isModerated(settings, sender))) return null;
  if (note.type === "view") return viewOf(settings);

  // A short text can be guessed from its hash, so a private window's is not kept either.
  const hash = sender.tab?.incognito ? undefined : (note.pictureHash ?? (await hashOf(note.text)));
  if (note.type === "wrong") {
    const { question, model, score } = note;
    await store.correct({ question, model, score, applies: false, hash });
  } else if (hash) {
    const { verdict, model = "" } = note;
    const text = note.pictureHash ? `[Picture] ${note.text}`.trim() : note.text;
    const judged = verdict.judged && { ...verdict.judged, model };
    const item = { hash, text, host: hostOf(sender.tab?.url) ?? "", name: verdict.name, judged };
    await store.review.update((stored) => {
      stored.items = withItem(stored.items, item);
    });
  }
  return true;
}
