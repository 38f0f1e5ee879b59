/** Switching sites on and off. The extension holds a site's permission only while it is on. */

import type { Settings } from "../core/settings.js";
import {
  ALL_SITES,
  isOn,
  isWithin,
  patternOf,
  siteOf,
  widePatternOf,
  withSite,
} from "../core/sites.js";
import { grants } from "../grants.js";
import * as store from "../store.js";

export async function isSiteOn({ sites }: Settings, host: string): Promise<boolean> {
  return isOn(sites, host) && grants.has(patternOf(host));
}

/** Call it straight from a click. The browser's prompt can close a popup, so nothing waits for it. */
export async function switchSite(host: string, on: boolean): Promise<void> {
  const site = siteOf(host);
  const stored = store.settings.update((settings) => {
    settings.sites = withSite(settings.sites, site, on);
  });
  const granted = on && (await chrome.permissions.request({ origins: [widePatternOf(site)] }));
  await stored;
  if (on && !granted) {
    throw new Error(`The browser did not allow access to ${site}. Try again, and choose Allow.`);
  }
  if (on) return;
  // A grant that covers more than this site, such as that of all sites, is still needed.
  const { origins = [] } = await chrome.permissions.getAll();
  const isOwn = (origin: string) => isWithin(/:\/\/([^/:]+)/.exec(origin)?.[1] ?? "", site);
  await chrome.permissions.remove({ origins: origins.filter(isOwn) });
}

export async function switchAllSites(on: boolean): Promise<void> {
  const origins = [ALL_SITES];
  if (on && !(await chrome.permissions.request({ origins }))) {
    throw new Error("The browser did not allow access to all sites.");
  }
  await store.settings.update(({ sites }) => {
    sites.all = on;
  });
  if (on) return;
  await chrome.permissions.remove({ origins });
  // Giving up all sites gives up each one. Those that were granted singly come back unprompted.
  const singles = (await store.settings.get()).sites.on.map(widePatternOf);
  if (singles.length) await chrome.permissions.request({ origins: singles }).catch(() => false);
}
