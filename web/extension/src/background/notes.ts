/** What content scripts tell the background, other than their jobs. */

import { PICTURE_MARK, withItem } from "../core/review.js";
import { withAuthor, withExample } from "../core/site-rules.js";
import { homeOf, hostOf, siteOf } from "../core/sites.js";
import { hashOf } from "../core/text.js";
import type { Note, Nudge, Outcome, Subject, Word } from "../protocol.js";
import * as store from "../store.js";
import { setCount } from "./counts.js";
import { isModerated, viewOf, type Site } from "./view.js";

/** Only `view` and the user's words need an answer. The other notes get null. */
export async function hear(note: Note, sender: chrome.runtime.MessageSender): Promise<Outcome> {
  if (note.type === "count") return setCount(sender, note.count).then(() => null);
  const settings = await store.settings.get();
  if (!(await isModerated(settings, sender))) return null;
  const site = {
    ofAuthors: homeOf(settings.sites, hostOf(sender.tab?.url) ?? ""),
    ofMarkup: siteOf(hostOf(sender.url) ?? ""),
  };
  switch (note.type) {
    case "view":
      return viewOf(site);
    case "pointed":
      // The tab's other frames were asked to point too.
      await chrome.tabs.sendMessage<Nudge>(sender.tab?.id ?? -1, { type: "point", aim: null });
      return null;
    case "covered":
      if (!sender.tab?.incognito) await listForReview(note, hostOf(sender.tab?.url) ?? "");
      return null;
    default:
      // A short text can be guessed from its hash, so a private window leaves not even that.
      if (sender.tab?.incognito) return "private";
      await keep(note, site);
      return viewOf(site);
  }
}

async function hashOfSubject({ pictureHash, text }: Subject): Promise<string> {
  return pictureHash ?? hashOf(text);
}

async function listForReview(note: Note & { type: "covered" }, host: string): Promise<void> {
  const { verdict, model } = note;
  const text = note.pictureHash ? `${PICTURE_MARK} ${note.text}`.trim() : note.text;
  const judged = verdict.judged && { ...verdict.judged, model };
  const item = { hash: await hashOfSubject(note), text, host, name: verdict.name, judged };
  await store.review.update((stored) => {
    stored.items = withItem(stored.items, item);
  });
}

async function keep(word: Word, site: Site): Promise<void> {
  if (word.type === "wrong") {
    const { model, applies, pictureHash } = word;
    const [hash, text] = [await hashOfSubject(word), pictureHash ? undefined : word.text];
    const shared = { model, applies, hash, text, everyRule: !applies };
    const scores = Object.entries(word.scores);
    return store.correct(...scores.map(([question, score]) => ({ ...shared, question, score })));
  }
  await store.settings.update((settings) => {
    settings.siteRules =
      word.type === "author"
        ? withAuthor(settings.siteRules, site.ofAuthors, word.name, word.standing)
        : withExample(settings.siteRules, site.ofMarkup, word.example);
  });
}
