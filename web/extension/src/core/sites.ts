/** Which sites are moderated. A site is a host name with its subdomains, on any port, over HTTP or HTTPS. */

import type { Settings } from "./settings.js";

type Sites = Settings["sites"];

export const ALL_SITES = "*://*/*";

/** The match pattern of this host alone. */
export function patternOf(host: string): string {
  return `*://${host}/*`;
}

/** The match pattern of a site with its subdomains. An IP address and a bare name have none. */
export function widePatternOf(site: string): string {
  return patternOf(/\.(?!\d+$)[^.]+$/.test(site) ? `*.${site}` : site);
}

/** Nobody thinks of `www.` as part of a site's name. */
export function siteOf(host: string): string {
  return host.replace(/^www\.(?=.+\.)/, "");
}

export function isWithin(host: string, site: string): boolean {
  return host === site || host.endsWith(`.${site}`);
}

/** Undefined for anything but a web page. */
export function hostOf(address: string | undefined): string | undefined {
  const url = address && URL.canParse(address) ? new URL(address) : undefined;
  return url && /^https?:$/.test(url.protocol) && !/[*%]/.test(url.hostname)
    ? url.hostname
    : undefined;
}

/** The most specific site that is named decides. */
export function isOn({ all, on, off }: Sites, host: string | undefined): boolean {
  if (host === undefined) return false;
  const closest = (sites: string[]) =>
    Math.max(0, ...sites.filter((site) => isWithin(host, site)).map(({ length }) => length));
  const [nearestOn, nearestOff] = [closest(on), closest(off)];
  return nearestOn || nearestOff ? nearestOn > nearestOff : all;
}

/** The switch of a site decides for all of its subdomains, whatever was said of them before. */
export function withSite({ all, on, off }: Sites, host: string, enabled: boolean): Sites {
  const site = siteOf(host);
  const without = (hosts: string[]) => hosts.filter((other) => !isWithin(other, site));
  const rest = { all, on: without(on), off: without(off) };
  if (enabled) rest.on.push(site);
  else if (isOn(rest, site)) rest.off.push(site);
  return rest;
}

/** The widest site that is on and includes `host`. Its authors are the same on every subdomain. */
export function homeOf({ on }: Sites, host: string): string {
  const [widest] = on.filter((site) => isWithin(host, site)).sort((a, b) => a.length - b.length);
  return siteOf(widest ?? host);
}
