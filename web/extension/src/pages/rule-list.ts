/** The options' list of rules: the presets, and the user's own. */

import type { Correction } from "../core/corrections.js";
import { measuredAs, modelOf, rulesOf } from "../core/settings.js";
import type { Handling, Model, Rule } from "../core/settings.js";
import { MAX_SENSITIVITY, thresholdAt } from "../core/thresholds.js";
import { ACTIONS, percent, type Action } from "../core/verdict.js";
import { questionOf, withQuestionMark } from "../core/wording.js";
import * as store from "../store.js";
import { acting, byId, counted, drawOn, h, refill, say } from "./dom.js";
import { checkQuestion } from "./rule-form.js";

export function actionOptions(): HTMLOptionElement[] {
  const labels = { badge: "Badge", blur: "Blur", hide: "Hide" };
  return ACTIONS.map((action) => new Option(labels[action], action));
}

export function setUpRules(): void {
  drawOn([store.settings, store.corrections], async () => {
    const [settings, { items }] = [await store.settings.get(), await store.corrections.get()];
    const model = modelOf(settings);
    const measured = measuredAs(model);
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

function row(rule: Rule, corrections: Correction[], model: Model): HTMLElement {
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
    const threshold = thresholdAt(rule.threshold, dial.valueAsNumber);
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
    rule.pictures && (model.vision ? "Of pictures: " : "Idle until the model has vision: "),
    rule.preset ? question : questionField(rule),
    count > 0 && button(`Forget ${counted(count, "correction")}`, forget),
    !rule.preset && button("Delete", remove),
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

/** Rewording a rule keeps its corrections, since they say what the user meant by it. */
function questionField({ name, question }: Rule): HTMLElement {
  const field = h("input", { value: question, className: "wide", ariaLabel: `${name}: question` });
  field.onchange = acting(async () => {
    const words = withQuestionMark(field.value);
    if (words === question) return;
    await store.settings.update((settings) => {
      checkQuestion(settings, words);
      for (const rule of settings.rules) if (questionOf(rule) === question) rule.words = words;
    });
    await store.corrections.update(({ items }) => {
      for (const item of items) if (item.question === question) item.question = words;
    });
  });
  return field;
}
