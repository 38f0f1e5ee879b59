import { openClient } from "../client.js";
import { isWhole, type ReviewItem } from "../core/review.js";
import { modelOf, rulesOf, type Settings } from "../core/settings.js";
import { hostOf, siteOf } from "../core/sites.js";
import { describe } from "../core/verdict.js";
import { grants } from "../grants.js";
import type { Aim, EngineStatus, Nudge } from "../protocol.js";
import * as store from "../store.js";
import { isSiteOn, switchSite } from "./access.js";
import { acting, byId, counted, drawOn, h, say } from "./dom.js";
import { miniOffer } from "./mini-offer.js";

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
  return engine.state === "loading" ? "is loading." : "loads when it is needed.";
}

async function draw(): Promise<void> {
  const settings = await store.settings.get();
  enabled.checked = settings.enabled;
  site.checked = host !== undefined && (await isSiteOn(settings, host));
  byId("site-row", HTMLElement).hidden = !host;
  say("host", siteOf(host ?? ""));
  say("state", `The model (${modelOf(settings).name}) ${stateOf(status)}`);
  const count = Number(await chrome.action.getBadgeText({ tabId: tab?.id }));
  const active = settings.enabled && site.checked;
  say("count", active ? `${counted(count, "post")} marked on this page` : "This page is not read.");
  byId("point", HTMLElement).hidden = !active;
  await drawFrames(settings);
}

/** A tab without a content script does not answer. */
async function nudge(message: Nudge, frameId?: number): Promise<unknown> {
  const frame = frameId === undefined ? {} : { frameId };
  return chrome.tabs.sendMessage(tab?.id ?? -1, message, frame).catch(() => undefined);
}

/** Offers the hosts of the page's comment frames that are not yet on. */
async function drawFrames(settings: Settings): Promise<void> {
  const hosts = ((await nudge({ type: "frames" }, 0)) ?? []) as string[];
  const areOn = await Promise.all(hosts.map((other) => isSiteOn(settings, other)));
  const offered = hosts.filter((_, at) => !areOn[at]).map(siteOf);
  const list = byId("frames", HTMLElement);
  // The engine's reports redraw the popup often, and a button must outlast its click.
  if (list.dataset.hosts === offered.join()) return;
  list.dataset.hosts = offered.join();
  const row = (other: string) =>
    h(
      "div",
      { className: "stack caution" },
      `This page's comments seem to be in a frame from ${other}, which is not read.`,
      h("button", { onclick: acting(() => switchSite(other, true)) }, `Moderate ${other} too`),
    );
  list.replaceChildren(...offered.map(row));
}

function pointing(aim: Aim): () => void {
  return acting(async () => {
    await nudge({ type: "point", aim });
    close();
  });
}

/** The text is folded away, since the user has asked not to see it. */
function reviewRow({ hash, text, host, name, judged }: ReviewItem): HTMLElement {
  const wrong = async () => {
    if (!judged) return;
    // A text that was cut may lack the words that were judged, so the rule must not learn from it.
    const teaches =
      isWhole(text) &&
      rulesOf(await store.settings.get()).some(({ question }) => question === judged.question);
    const said = { hash, applies: false, everyRule: true, text: teaches ? text : undefined };
    await store.correct({ ...judged, ...said });
  };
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
byId("missed", HTMLElement).onclick = pointing("missed");
byId("example", HTMLElement).onclick = pointing("example");
byId("state", HTMLElement).after(miniOffer());
byId("clear", HTMLElement).onclick = acting(() => store.review.clear());
drawOn([store.settings, grants, engine, counts], draw);
drawOn([store.review], drawReview);
