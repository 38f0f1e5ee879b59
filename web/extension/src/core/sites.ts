/** Which sites are moderated. A site is a host name, on any port, over HTTP or HTTPS. */

import type { Settings } from "./settings.js";

type Sites = Settings["sites"];

export const ALL_SITES = "*://*/*";

export function patternOf(host: string): string {
  return `*://${host}/*`;
}

/** Undefined for anything but a web page. */
export function hostOf(address: string | undefined): string | undefined {
  const url = address && URL.canParse(address) ? new URL(address) : undefined;
  return url && /^https?:$/.test(url.protocol) && !/[*%]/.test(url.hostname)
    ? url.hostname
    : undefined;
}

export function isOn({ all, on, off }: Sites, host: string | undefined): boolean {
  return host !== undefined && (all ? !off.includes(host) : on.includes(host));
}

export function withSite({ all, on, off }: Sites, host: string, enabled: boolean): Sites {
  const without = (hosts: string[]) => hosts.filter((other) => other !== host);
  return {
    all,
    on: enabled ? [...without(on), host] : without(on),
    off: !enabled && all ? [...without(off), host] : without(off),
  };
}
