/** What a content script may know and do, which depends on where it runs. */

import { activate } from "../core/corrections.js";
import { rulesInForce, type Settings } from "../core/settings.js";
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

export async function viewOf(settings: Settings): Promise<View> {
  const { model, mutedWords, mutedAction, veil } = settings;
  const { items } = await store.corrections.get();
  const rules = rulesInForce(settings).map((rule) => activate(rule, items, model?.id));
  return { model: model?.id, rules, mutedWords, mutedAction, veil };
}
