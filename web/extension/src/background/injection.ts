/** Puts the content script on the sites that are on, and on no others. */

import { ALL_SITES, patternOf, widePatternOf } from "../core/sites.js";
import { grants } from "../grants.js";
import type { Nudge } from "../protocol.js";
import * as store from "../store.js";

const SCRIPT = { id: "moderation", js: ["content.js"], allFrames: true };

/** Registers the script for new pages, and also reaches the tabs that are open already. */
export async function syncScripts(): Promise<void> {
  await navigator.locks.request("scripts", async () => {
    const wanted = await wantedPatterns();
    const [present] = await chrome.scripting.getRegisteredContentScripts();
    const listed = (patterns: string[] = []) => patterns.toSorted().join();
    if (listed(present?.matches) === listed(wanted)) return;
    if (present) await chrome.scripting.unregisterContentScripts();
    if (!wanted.length) return;
    await chrome.scripting.registerContentScripts([
      { ...SCRIPT, matches: wanted, runAt: "document_end" },
    ]);
    for (const { id: tabId } of await chrome.tabs.query({ url: wanted })) {
      if (tabId === undefined) continue;
      // Not awaited, since a frozen tab never answers. Some pages take no scripts.
      chrome.scripting
        .executeScript({ target: { tabId, allFrames: true }, files: SCRIPT.js })
        .catch(() => undefined);
    }
  });
}

/** The match patterns of the sites that the user has both switched on and granted. */
async function wantedPatterns(): Promise<string[]> {
  const { enabled, sites } = await store.settings.get();
  if (!enabled) return [];
  if (sites.all && (await grants.has(ALL_SITES))) return [ALL_SITES];
  // An earlier release asked for single hosts, such as `www.` alone, and those grants still hold.
  const singles = sites.on
    .flatMap((site) => (widePatternOf(site) === patternOf(site) ? [] : [site, `www.${site}`]))
    .map(patternOf);
  const patterns = [...new Set([...sites.on.map(widePatternOf), ...singles])];
  const granted = await Promise.all(patterns.map((pattern) => grants.has(pattern)));
  return patterns.filter((_, at) => granted[at]);
}

export async function tellTabs(): Promise<void> {
  for (const { id } of await chrome.tabs.query({})) {
    // Most tabs have no content script.
    if (id) chrome.tabs.sendMessage<Nudge>(id, { type: "changed" }).catch(() => undefined);
  }
}
