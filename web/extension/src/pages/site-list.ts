import { ALL_SITES, hostOf, siteOf, widePatternOf } from "../core/sites.js";
import { grants } from "../grants.js";
import * as store from "../store.js";
import { isSiteOn, switchAllSites, switchSite } from "./access.js";
import { acting, drawOn, h, refill } from "./dom.js";

/** The switch for all sites, and one for each site that the user has named. */
export function siteList(): HTMLElement {
  const all = h("input", { type: "checkbox", role: "switch", id: "all-sites" });
  const address = h("input", { required: true, placeholder: "forum.example.com", id: "site" });
  const list = h("ul", { className: "list" });
  // A site that is switched off stays listed until the page is closed, to be switched on again.
  const listed = new Set<string>();

  async function draw(): Promise<void> {
    const settings = await store.settings.get();
    all.checked = settings.sites.all && (await grants.has(ALL_SITES));
    for (const host of [...settings.sites.on, ...settings.sites.off]) listed.add(host);
    const rows = [...listed].sort().map(async (host) => {
      const checked = await isSiteOn(settings, host);
      const box = h("input", { type: "checkbox", role: "switch", checked, ariaLabel: host });
      box.onchange = acting(() => switchSite(host, box.checked).finally(draw));
      // An earlier release was granted single hosts, and the browser must be asked for more.
      const isNarrow = checked && !(await grants.has(widePatternOf(siteOf(host))));
      const onclick = acting(() => switchSite(host, true).finally(draw));
      const widen =
        isNarrow && h("button", { onclick }, `This host only: add all of ${siteOf(host)}`);
      return h("li", { className: "spread" }, h("label", {}, box, host), widen);
    });
    refill(list, await Promise.all(rows));
  }

  const add = async () => {
    const typed = address.value.trim();
    const host = hostOf(typed.includes("://") ? typed : `https://${typed}`);
    if (!host)
      throw new Error(`“${typed}” is not the address of a web site. Type one like example.com.`);
    await switchSite(host, true);
    address.value = "";
  };
  all.onchange = acting(() => switchAllSites(all.checked).finally(draw));
  drawOn([store.settings, grants], draw);
  return h(
    "div",
    { className: "stack" },
    h("label", {}, all, "Moderate all sites, except those switched off below"),
    list,
    h("p", { className: "note" }, "A site includes www and its other subdomains."),
    h(
      "form",
      { onsubmit: acting(add) },
      h(
        "div",
        { className: "row" },
        h("label", { className: "wide" }, "A site", address),
        h("button", { id: "add-site" }, "Switch it on"),
      ),
    ),
  );
}
