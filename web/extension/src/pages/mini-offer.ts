/** Offers `mini` to a user who chose another model before it was the default. */

import { modelOf } from "../core/settings.js";
import * as store from "../store.js";
import { acting, drawOn, h } from "./dom.js";

const OFFER =
  "Mini, the model inside the extension, judges a post at once, and the presets are tuned for it. Your rules, corrections and downloads stay.";

export function miniOffer(): HTMLElement {
  const take = acting(() => store.settings.update((settings) => (settings.model = null)));
  const decline = acting(() => store.settings.update((settings) => (settings.declinedMini = true)));
  const offer = h(
    "div",
    { className: "stack caution", hidden: true },
    h("p", {}, OFFER),
    h(
      "div",
      { className: "row" },
      h("button", { className: "primary", onclick: take }, "Use mini"),
      h("button", { onclick: decline }, "Keep my model"),
    ),
  );
  drawOn([store.settings], async () => {
    const settings = await store.settings.get();
    offer.hidden = settings.declinedMini || modelOf(settings).source === "mini";
  });
  return offer;
}
