/** Tries the rules on a sample. Each rule's answer can be corrected there too. */

import type { Client } from "../client.js";
import { activate, type Correction } from "../core/corrections.js";
import { encodePicture, MAX_CAPTION_CHARACTERS } from "../core/picture.js";
import { modelOf, rulesInForce, rulesOf, type Rule } from "../core/settings.js";
import { MAX_POST_CHARACTERS, tidy } from "../core/text.js";
import { applies, percent, type Scored } from "../core/verdict.js";
import { questionOf } from "../core/wording.js";
import * as store from "../store.js";
import { acting, byId, drawOn, h, refill } from "./dom.js";
import { draftRule } from "./rule-form.js";

export function setUpTryBox(client: Client): void {
  const [form, list] = [byId("try", HTMLFormElement), byId("tried", HTMLElement)];
  const sample = form.elements.namedItem("sample") as HTMLTextAreaElement;
  const chooser = form.elements.namedItem("picture") as HTMLInputElement;
  let latest = new AbortController();

  drawOn([store.settings], async () => {
    const sees = (await store.settings.get()).model?.vision;
    byId("sample-picture", HTMLElement).hidden = !sees;
    if (!sees) chooser.value = "";
  });
  // So that the next sample can be a text again.
  byId("no-picture", HTMLElement).onclick = () => (chooser.value = "");

  form.onsubmit = acting(async () => {
    const [settings, text, draft] = [await store.settings.get(), tidy(sample.value), draftRule()];
    const model = modelOf(settings);
    const file = chooser.files?.[0];
    if (!text && !file) throw new Error("The sample is empty.");
    const limit = file ? MAX_CAPTION_CHARACTERS : MAX_POST_CHARACTERS;
    if (text.length > limit) {
      throw new Error(`Only the first ${limit} characters are judged. Shorten the sample.`);
    }
    const picture = file && (await readPicture(file));
    const isNew =
      draft && !rulesOf(settings).some(({ question }) => question === questionOf(draft));
    if (isNew) settings.rules.push(draft);
    const rules = rulesInForce(settings).filter(({ pictures }) => pictures === Boolean(file));
    if (!rules.length) throw new Error(`No rule for ${file ? "pictures" : "text"} is on.`);

    latest.abort();
    const { signal } = (latest = new AbortController());
    list.replaceChildren(h("li", { className: "note" }, "Asking the model…"));
    const questions = rules.map(({ question }) => question);
    const job = { model, text, picture, questions, priority: 2 };
    const scored = await client.call(job, signal).catch((error: unknown) => {
      if (signal.aborted) return undefined;
      list.replaceChildren();
      throw error;
    });
    if (!scored) return;

    await drawTrial(list, rules, scored, { model: model.id, text: file ? undefined : text });
  });
}

async function drawTrial(
  list: HTMLElement,
  rules: Rule[],
  scored: Scored,
  sample: Pick<Correction, "model" | "text">,
): Promise<void> {
  const { items } = await store.corrections.get();
  const rows = rules.map((rule) => {
    const { name, question } = rule;
    const [active, score] = [activate(rule, items), scored.scores[question] ?? 0];
    const acts = applies(active, scored);
    const onclick = acting(async () => {
      // A rule that is only typed could never be told to forget the text.
      if (!rulesOf(await store.settings.get()).some((added) => added.question === question)) {
        throw new Error("Add the rule first, and then correct it.");
      }
      await store.correct({ ...sample, question, score, applies: !acts, hash: scored.hash });
      await drawTrial(list, rules, scored, sample);
    });
    const outcome = `${name}: ${percent(score)}, ${acts ? "applies" : "does not apply"}`;
    const reason =
      scored.hash in active.corrected ? "as you said" : `acts from ${percent(active.threshold)}`;
    return h(
      "li",
      { className: "spread" },
      h("span", {}, h(acts ? "b" : "span", {}, outcome), ` (${reason})`),
      h("button", { onclick, ariaLabel: `${name}: this was wrong` }, "This was wrong"),
    );
  });
  refill(list, rows);
}

/** As the content script would, so that a correction here settles the same picture on a page. */
async function readPicture(file: File): Promise<string> {
  const picture = h("img", { src: URL.createObjectURL(file) });
  try {
    await picture.decode();
    return encodePicture(picture);
  } catch (cause) {
    throw new Error(`${file.name} is not a picture that this browser can read.`, { cause });
  } finally {
    URL.revokeObjectURL(picture.src);
  }
}
