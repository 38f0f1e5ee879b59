/** The options' rules: the presets, the user's own, and the form that adds one. */

import { activate, type Correction } from "../core/corrections.js";
import { defaultHandling, LIMITS, measuredAs, questionOf, rulesOf } from "../core/settings.js";
import type { Handling, Model, OwnRule, Rule } from "../core/settings.js";
import { MAX_SENSITIVITY } from "../core/thresholds.js";
import { ACTIONS, percent, type Action } from "../core/verdict.js";
import * as store from "../store.js";
import { acting, byId, counted, drawOn, h, refill, say } from "./dom.js";

const CAUTIONS = {
  mini: "Mini is good at rules about a subject, such as “cooking” or “elections”, and weak at those that take reasoning. Try a rule on samples first; a muted word may serve you better.",
  starter:
    "The starter model is weak at rules of your own. It learned the presets, moods and everyday topics, and on other questions it often does little better than chance. Try a rule on samples first; a muted word may serve you better.",
  other:
    "Rules of your own have not been measured on this model. Deciders can miss the point of an unfamiliar question, so try a rule on samples first.",
};

const form = byId("add", HTMLFormElement);
const field = (name: string) => form.elements.namedItem(name) as HTMLInputElement;
const [title, words, pictures] = [field("title"), field("words"), field("pictures")];

/** The rule that is typed in the form, but not yet added. */
export function draftRule(): OwnRule | undefined {
  if (!words.value.trim()) return undefined;
  const rule = { name: title.value.trim() || "New rule", words: words.value, ...defaultHandling() };
  return pictures.checked ? { ...rule, pictures: true } : rule;
}

export function actionOptions(): HTMLOptionElement[] {
  const labels = { badge: "Badge", blur: "Blur", hide: "Hide" };
  return ACTIONS.map((action) => new Option(labels[action], action));
}

export function setUpRules(): void {
  [title.maxLength, words.maxLength] = [LIMITS.name, LIMITS.words];
  form.oninput = () => {
    const draft = draftRule();
    say("asked", draft ? `The model is asked: ${questionOf(draft)}` : "");
  };
  form.onsubmit = acting(async () => {
    const rule = draftRule();
    if (!rule) throw new Error("The rule has no words.");
    await store.settings.update(({ rules }) => rules.push(rule));
    form.reset();
    say("asked", "");
  });
  drawOn([store.settings, store.corrections], async () => {
    const [settings, { items }] = [await store.settings.get(), await store.corrections.get()];
    const { model } = settings;
    byId("pictures-row", HTMLElement).hidden = !model?.vision;
    pictures.checked &&= Boolean(model?.vision);
    const measured = measuredAs(model);
    say("caution", CAUTIONS[measured ?? "other"]);
    say(
      "thresholds",
      measured
        ? `The presets' thresholds were measured on the ${measured} model, which reads English. Each rule that is on adds to the time that a post takes.`
        : "The presets' thresholds were measured on mini and the starter only. With this model they start at 50%.",
    );
    const rows = rulesOf(settings).map((rule) => row(rule, items, model));
    refill(byId("rules", HTMLElement), rows);
  });
}

function row(rule: Rule, corrections: Correction[], model: Model | null): HTMLElement {
  const { name, question, handling } = rule;
  const change = (changed: () => Partial<Handling>) =>
    acting(() =>
      store.settings.update((settings) => {
        const found = rulesOf(settings).find((other) => other.question === question);
        if (found) Object.assign(found.handling, changed());
      }),
    );
  const enabled = h("input", { type: "checkbox", checked: handling.enabled, ariaLabel: name });
  enabled.onchange = change(() => ({ enabled: enabled.checked }));
  const action = h("select", { ariaLabel: `${name}: action` }, ...actionOptions());
  action.value = handling.action;
  action.onchange = change(() => ({ action: action.value as Action }));

  const limits = { min: `${-MAX_SENSITIVITY}`, max: `${MAX_SENSITIVITY}` };
  const dial = h("input", { type: "range", ...limits, ariaLabel: `${name}: sensitivity` });
  const reading = h("output", { className: "note", ariaLive: "off" });
  const read = () => {
    const moved = { ...rule, handling: { ...handling, sensitivity: dial.valueAsNumber } };
    const { threshold } = activate(moved, corrections, model?.id);
    reading.value = dial.ariaValueText = `Sensitivity: acts from ${percent(threshold)}`;
  };
  dial.valueAsNumber = handling.sensitivity;
  dial.oninput = read;
  dial.onchange = change(() => ({ sensitivity: dial.valueAsNumber }));
  read();

  const forget = () =>
    store.corrections.update((stored) => {
      stored.items = stored.items.filter((item) => item.question !== question);
    });
  const remove = async () => {
    await store.settings.update((settings) => {
      settings.rules = settings.rules.filter((own) => questionOf(own) !== question);
    });
    await forget();
  };
  const button = (text: string, work: () => Promise<void>) =>
    h("button", { onclick: acting(work), ariaLabel: `${name}: ${text}` }, text);
  const count = corrections.filter((item) => item.question === question).length;
  const details = h(
    "div",
    { className: "row note" },
    rule.pictures && (model?.vision ? "Of pictures: " : "Idle until the model has vision: "),
    question,
    count > 0 && button(`Forget ${counted(count, "correction")}`, forget),
    rule.own && button("Delete", remove),
  );
  return h(
    "li",
    { className: "rule" },
    h("label", {}, enabled, name),
    action,
    dial,
    details,
    reading,
  );
}
