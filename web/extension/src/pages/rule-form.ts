/** The options' form that adds a rule of the user's own. */

import { defaultHandling, LIMITS, measuredAs, modelOf, rulesOf } from "../core/settings.js";
import type { OwnRule, Settings } from "../core/settings.js";
import { questionOf, suggestQuestion, withQuestionMark } from "../core/wording.js";
import * as store from "../store.js";
import { acting, byId, drawOn, say } from "./dom.js";

const CAUTIONS = {
  mini: "Mini is good at rules about a subject, such as “cooking” or “elections”, and weak at those that take reasoning. Try a rule on samples first. It learns when you correct it.",
  starter:
    "The starter model is weak at rules of your own. It learned the presets, moods and everyday topics, and on other questions it often does little better than chance. Try a rule on samples first; a muted word may serve you better.",
  other:
    "Rules of your own have not been measured on this model. Deciders can miss the point of an unfamiliar question, so try a rule on samples first.",
};

const form = byId("add", HTMLFormElement);
const field = (name: string) => form.elements.namedItem(name) as HTMLInputElement;
const [title, words, pictures] = [field("title"), field("words"), field("pictures")];
const asked = field("asked");

/** The rule that is typed in the form, but not yet added. */
export function draftRule(): OwnRule | undefined {
  if (!asked.value.trim()) return undefined;
  const name = title.value.trim() || "New rule";
  const rule = { name, words: withQuestionMark(asked.value), ...defaultHandling() };
  return pictures.checked ? { ...rule, pictures: true } : rule;
}

/** Throws, in plain words, if `question` cannot be that of a further rule. */
export function checkQuestion(settings: Settings, question: string): void {
  const twin = rulesOf(settings).find((rule) => rule.question === question);
  if (twin)
    throw new Error(`The rule “${twin.name}” asks that already. Use it, or reword this one.`);
  if (!/[\p{L}\p{N}]/u.test(question)) throw new Error("The question has no words. Type some.");
  if (question.length > LIMITS.words) {
    throw new Error(
      `The question has ${question.length} characters. Shorten it to ${LIMITS.words}.`,
    );
  }
}

export function setUpRuleForm(): void {
  title.maxLength = LIMITS.name;
  words.oninput = pictures.onchange = () => {
    asked.value = words.value.trim() && suggestQuestion(words.value, pictures.checked);
  };
  form.onsubmit = acting(async () => {
    const rule = draftRule();
    if (!rule) throw new Error("The rule has no words. Type a topic or a question.");
    await store.settings.update((settings) => {
      if (settings.rules.length >= LIMITS.rules) {
        throw new Error(`You have ${LIMITS.rules} rules, which is the most. Delete one first.`);
      }
      checkQuestion(settings, questionOf(rule));
      settings.rules.push(rule);
    });
    form.reset();
  });
  drawOn([store.settings], async () => {
    const model = modelOf(await store.settings.get());
    byId("pictures-row", HTMLElement).hidden = !model.vision;
    pictures.checked &&= Boolean(model.vision);
    say("caution", CAUTIONS[measuredAs(model) ?? "other"]);
  });
}
