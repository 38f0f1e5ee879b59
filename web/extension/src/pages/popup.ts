import { openClient } from "../client.js";
import type { ReviewItem } from "../core/review.js";
import { hostOf } from "../core/sites.js";
import { describe } from "../core/verdict.js";
import { grants } from "../grants.js";
import type { EngineStatus } from "../protocol.js";
import * as store from "../store.js";
import { isSiteOn, switchSite } from "./access.js";
import { acting, byId, counted, drawOn, h, say } from "./dom.js";

const [tab] = await chrome.tabs.query({ active: true, currentWindow: true });
const host = hostOf(tab?.url);
const [enabled, site] = [byId("enabled", HTMLInputElement), byId("site", HTMLInputElement)];
let status: EngineStatus = { state: "asleep" };

const engine = {
  watch(listener: () => void): void {
    openClient((reported) => {
      status = reported;
      listener();
    }).connect();
  },
};
const counts = {
  watch(listener: () => void): void {
    chrome.storage.session.onChanged.addListener(listener);
  },
};

function stateOf(engine: EngineStatus): string {
  if (engine.state === "ready") return `is running on the ${engine.device.toUpperCase()}.`;
  if (engine.state === "failed") return `has failed, so new posts are shown. ${engine.message}`;
  return engine.state === "loading" ? "is loading." : "is stored, and loads when it is needed.";
}

async function draw(): Promise<void> {
  const settings = await store.settings.get();
  enabled.checked = settings.enabled;
  site.checked = host !== undefined && (await isSiteOn(settings, host));
  byId("site-row", HTMLElement).hidden = !host;
  byId("set-up", HTMLElement).hidden = settings.model !== null;
  say("host", host ?? "");
  say(
    "state",
    settings.model
      ? `The model (${settings.model.name}) ${stateOf(status)}`
      : "There is no model yet.",
  );
  const count = Number(await chrome.action.getBadgeText({ tabId: tab?.id }));
  const active = settings.enabled && site.checked;
  say("count", active ? `${counted(count, "post")} marked on this page` : "This page is not read.");
}

/** The text is folded away, since the user has asked not to see it. */
function reviewRow({ hash, text, host, name, judged }: ReviewItem): HTMLElement {
  const wrong = () => judged && store.correct({ ...judged, hash, applies: false });
  const summary = h(
    "summary",
    {},
    describe({ name, judged }),
    h("span", { className: "note" }, ` on ${host}`),
  );
  const button = judged !== undefined && h("button", { onclick: acting(wrong) }, "This was wrong");
  return h("li", {}, h("details", {}, summary, h("blockquote", { dir: "auto" }, text), button));
}

/** By hash. Rows are kept, so that a new post does not fold the one that is being read. */
let rows = new Map<string, HTMLElement>();

async function drawReview(): Promise<void> {
  const { items } = await store.review.get();
  rows = new Map(items.map((item) => [item.hash, rows.get(item.hash) ?? reviewRow(item)]));
  const empty = h("li", { className: "note" }, "Nothing yet.");
  byId("review", HTMLElement).replaceChildren(...(items.length ? rows.values() : [empty]));
}

enabled.onchange = acting(() => {
  const { checked } = enabled;
  return store.settings.update((settings) => (settings.enabled = checked));
});
site.onchange = acting(() => host && switchSite(host, site.checked).finally(draw));
byId("clear", HTMLElement).onclick = acting(() => store.review.clear());
drawOn([store.settings, grants, engine, counts], draw);
drawOn([store.review], drawReview);
