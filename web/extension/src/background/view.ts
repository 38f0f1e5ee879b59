/** What a content script may know and do, which depends on where it runs. */

import { activate } from "../core/corrections.js";
import { lessonsFor } from "../core/lessons.js";
import { modelOf, rulesInForce, type Settings } from "../core/settings.js";
import { ruleFor } from "../core/site-rules.js";
import { hostOf, isOn, patternOf } from "../core/sites.js";
import { grants } from "../grants.js";
import type { View } from "../protocol.js";
import * as store from "../store.js";

/** A frame is moderated if both its own site and its tab's are on. */
export async function isModerated(
  { enabled, sites }: Settings,
  sender: chrome.runtime.MessageSender,
): Promise<boolean> {
  const hosts = [hostOf(sender.url), hostOf(sender.tab?.url)];
  if (!enabled || !hosts.every((host) => isOn(sites, host))) return false;
  return grants.has(...hosts.map((host) => patternOf(host ?? "")));
}

/** Authors belong to the tab's site. Markup belongs to the frame's host, as Disqus's does. */
export type Site = Record<"ofAuthors" | "ofMarkup", string>;

export async function viewOf(site: Site): Promise<View> {
  const [settings, { items }] = [await store.settings.get(), await store.corrections.get()];
  const [{ mutedWords, mutedAction, veil }, model] = [settings, modelOf(settings).id];
  const lessons = lessonsFor((await store.lessons.get()).items, model);
  const rules = rulesInForce(settings).map((rule) => ({
    ...activate(rule, items),
    lesson: lessons.find(({ question }) => question === rule.question)?.key,
  }));
  const { authors } = ruleFor(settings.siteRules, site.ofAuthors);
  const { example } = ruleFor(settings.siteRules, site.ofMarkup);
  return { model, rules, mutedWords, mutedAction, veil, authors, example };
}
