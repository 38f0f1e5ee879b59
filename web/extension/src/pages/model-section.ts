/** The options' choice of model, and the models that are stored. */

import { Decider } from "decider-wgpu";
import type { Client } from "../client.js";
import { modelOf, type Model } from "../core/settings.js";
import * as store from "../store.js";
import { acting, byId, drawOn, h, megabytes, say } from "./dom.js";
import { miniOffer } from "./mini-offer.js";
import { setupPanel, type Choice } from "./setup.js";

const [source, device] = [byId("source", HTMLSelectElement), byId("device", HTMLSelectElement)];
const [address, hub] = [byId("address", HTMLInputElement), byId("hub", HTMLInputElement)];
const vision = byId("vision", HTMLInputElement);

function choose(): Choice {
  const chosen = source.value || address.value.trim();
  if (!chosen) throw new Error("Type the model's address in the box above.");
  return {
    source: chosen,
    device: device.value as Choice["device"],
    hub: hub.value.trim() || undefined,
    vision: vision.checked || undefined,
  };
}

function showAddress(): void {
  byId("address-row", HTMLElement).hidden = source.value !== "";
}

async function drawStored(): Promise<void> {
  const rows = (await Decider.listCached()).map(({ key, source, bytes, complete }) => {
    const remove = async () => {
      await Decider.deleteCached(key);
      const { model } = await store.settings.get();
      // `inspect` asks the network about a model that is not stored, so the names are compared first.
      const isGone = async (own: Model) =>
        own.source === source ||
        !(await Decider.inspect(own.source, own).catch(() => undefined))?.cached;
      if (model && (await isGone(model))) {
        await store.settings.update((settings) => (settings.model = null));
      }
      await drawStored();
    };
    const size = `${source}: ${megabytes(bytes)} stored${complete ? "" : ", unfinished"}`;
    const button = h(
      "button",
      { onclick: acting(remove), ariaLabel: `Delete ${source}` },
      "Delete",
    );
    return h("li", { className: "spread" }, size, button);
  });
  byId("models", HTMLElement).replaceChildren(...rows);
}

export function setUpModels(client: Client): void {
  source.onchange = () => {
    device.value = source.value === "mini" ? "cpu" : "auto";
    showAddress();
  };
  byId("current", HTMLElement).after(miniOffer());
  byId("setup", HTMLElement).append(setupPanel(client, choose));
  let shown: string | undefined;
  drawOn([store.settings], async () => {
    const model = modelOf(await store.settings.get());
    if (shown === JSON.stringify(model)) return;
    shown = JSON.stringify(model);
    say("current", `In use: ${model.name}.`);
    [source.value, hub.value] = [model.source, model.hub ?? ""];
    device.value = model.device;
    if (source.value !== model.source) [source.value, address.value] = ["", model.source];
    vision.checked = model.vision ?? false;
    showAddress();
    await drawStored();
  });
}
