/** The options' list of what was said on each site: authors, and examples of comments. */

import { withAuthor, withExample, type SiteRule } from "../core/site-rules.js";
import * as store from "../store.js";
import { acting, byId, drawOn, h, refill } from "./dom.js";

function row(words: string, without: (rules: SiteRule[]) => SiteRule[]): HTMLElement {
  const onclick = acting(() =>
    store.settings.update((settings) => (settings.siteRules = without(settings.siteRules))),
  );
  const button = h("button", { onclick, ariaLabel: `Forget: ${words}` }, "Forget");
  return h("li", { className: "spread" }, words, button);
}

function rowsOf({ site, example, authors }: SiteRule): HTMLElement[] {
  const rows = authors.map(({ name, standing }) =>
    row(`${name} is always ${standing} on ${site}`, (rules) => withAuthor(rules, site, name)),
  );
  if (example) {
    rows.unshift(
      row(`${site} follows your example of a comment`, (rules) => withExample(rules, site)),
    );
  }
  return rows;
}

export function setUpSiteRules(): void {
  drawOn([store.settings], async () => {
    refill(byId("site-rules", HTMLElement), (await store.settings.get()).siteRules.flatMap(rowsOf));
  });
}
