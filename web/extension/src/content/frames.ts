/** Frames of other hosts that seem to hold the page's comments, as Disqus's does. */

import { hostOf } from "../core/sites.js";

const COMMENTS =
  /comment|disqus|discuss|discourse|giscus|utteranc|coral|remark|hyvor|spot\.?im|openweb|cusdis|chat/i;
/** How many wrappers above a frame may name it. */
const LEVELS = 3;

export function commentHosts(): string[] {
  const hosts = Array.from(document.querySelectorAll("iframe"), (frame) => {
    const host = hostOf(frame.src);
    if (!host || host === location.hostname || frame.clientWidth < 150) return [];
    // An advert's query string may quote the page's own address, so that is left out.
    const names = [host, new URL(frame.src).pathname, frame.title, frame.name];
    let at: Element | null = frame;
    for (let level = 0; at && at !== document.body && level <= LEVELS; level++) {
      names.push(at.id, at.className);
      at = at.parentElement;
    }
    return COMMENTS.test(names.join(" ")) ? [host] : [];
  });
  return [...new Set(hosts.flat())];
}
