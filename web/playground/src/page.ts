/** What both pages do, whatever they show. */

import { plainAddress } from "./choice.js";

export function setUpPage(): void {
  // The other page needs the same mirror of the Hub.
  for (const link of document.querySelectorAll<HTMLAnchorElement>("nav a[href^='./']")) {
    link.href = plainAddress(link.pathname).href;
  }
  guardDoubleClicks();
}

/** Installs the service worker. Call it once the engine has loaded, so that it comes from the HTTP cache. */
export function keepPagesOffline(): void {
  if (!import.meta.env.PROD || !("serviceWorker" in navigator)) return;
  // Without the worker the page still works, for as long as its host is up.
  navigator.serviceWorker.register("./service-worker.js").catch(() => undefined);
}

/**
 * Ignores the second half of a double click if it lands on another control than the first did. That
 * happens where a click has to move things, as when it removes a question.
 */
function guardDoubleClicks(): void {
  let first: Element | null = null;
  const guard = (event: MouseEvent) => {
    const hit = (event.target as Element).closest("a, button, input, label, select, textarea");
    const control = hit instanceof HTMLLabelElement ? hit.control : hit;
    if (event.detail === 1) first = control;
    else if (event.detail > 1 && control && control !== first) {
      event.preventDefault();
      event.stopPropagation();
    }
  };
  for (const type of ["mousedown", "click"] as const) addEventListener(type, guard, true);
}
