import { messageOf } from "decider-wgpu/internal";
import { openClient } from "../client.js";
import { readPack, withPack, writePack, type Pack } from "../core/pack.js";
import type { Settings } from "../core/settings.js";
import type { Action } from "../core/verdict.js";
import { clearScores } from "../score-cache.js";
import * as store from "../store.js";
import { acting, byId, counted, drawOn, h, say } from "./dom.js";
import { setUpModels } from "./model-section.js";
import { setUpMutedBox } from "./muted-box.js";
import { setUpRuleForm } from "./rule-form.js";
import { actionOptions, setUpRules } from "./rule-list.js";
import { siteList } from "./site-list.js";
import { setUpSiteRules } from "./site-rule-list.js";
import { setUpTryBox } from "./try-box.js";

function setUpFields(): void {
  const [action, veil] = [byId("muted-action", HTMLSelectElement), byId("veil", HTMLSelectElement)];
  const saving = (read: () => Partial<Settings>) =>
    acting(() => {
      // Now, since the redraw after an earlier change may reset the field.
      const changed = read();
      return store.settings.update((settings) => Object.assign(settings, changed));
    });
  action.append(...actionOptions());
  action.onchange = saving(() => ({ mutedAction: action.value as Action }));
  veil.onchange = saving(() => ({ veil: veil.value as Settings["veil"] }));
  drawOn([store.settings], async () => {
    const settings = await store.settings.get();
    [action.value, veil.value] = [settings.mutedAction, settings.veil];
  });
}

async function importPack(file: File): Promise<Pack> {
  try {
    const pack = await readPack(file);
    await store.settings.update((settings) => Object.assign(settings, withPack(settings, pack)));
    return pack;
  } catch (cause) {
    throw new Error(`${messageOf(cause)}. Nothing was imported: mend that, and import it again.`, {
      cause,
    });
  }
}

function setUpPacks(): void {
  byId("export", HTMLElement).onclick = acting(async () => {
    const pack = new Blob([writePack(await store.settings.get())], { type: "application/json" });
    h("a", { href: URL.createObjectURL(pack), download: "decider-rules.json" }).click();
  });
  const input = byId("import", HTMLInputElement);
  input.onchange = acting(async () => {
    const file = input.files?.[0];
    say("imported", "");
    if (!file) return;
    const before = (await store.settings.get()).mutedAction;
    // The input is emptied, so that the same file can be chosen again once it is mended.
    const pack = await importPack(file).finally(() => (input.value = ""));
    const [presets, rules, words] = [Object.keys(pack.presets), pack.rules, pack.mutedWords];
    const { mutedAction } = await store.settings.get();
    const change = mutedAction === before ? "" : ` All muted words are now set to ${mutedAction}.`;
    say(
      "imported",
      `Imported ${counted(presets.length, "preset")}, ${counted(rules.length, "rule")} and ${counted(words.length, "muted word")}.${change}`,
    );
  });
}

function setUpClearing(): void {
  const clearText = () => Promise.all([store.review.clear(), clearScores()]);
  byId("clear-text", HTMLElement).onclick = acting(async () => {
    await clearText();
    say("cleared", "The review list and the scores are cleared.");
  });
  const clearCorrections = () => Promise.all([store.corrections.clear(), store.lessons.clear()]);
  byId("clear-corrections", HTMLElement).onclick = acting(async () => {
    await clearCorrections();
    say("cleared", "The corrections, their texts and what the rules learned are cleared.");
  });
  byId("reset", HTMLElement).onclick = acting(async () => {
    if (!confirm("Delete your rules, sites, corrections and review list?")) return;
    await Promise.all([clearText(), clearCorrections(), store.settings.clear()]);
    const { origins = [] } = await chrome.permissions.getAll();
    await chrome.permissions.remove({ origins });
    location.reload();
  });
}

const client = openClient();
setUpRules();
setUpRuleForm();
setUpMutedBox();
setUpSiteRules();
setUpTryBox(client);
setUpFields();
setUpModels(client);
setUpPacks();
setUpClearing();
byId("sites", HTMLElement).append(siteList());
