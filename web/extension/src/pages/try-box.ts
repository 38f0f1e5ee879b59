/** Tries the rules on a sample. It is also where a post that was missed can be corrected. */

import type { Client } from "../client.js";
import { activate } from "../core/corrections.js";
import { questionOf, rulesOf } from "../core/settings.js";
import { MAX_POST_CHARACTERS, tidy } from "../core/text.js";
import { applies, percent } from "../core/verdict.js";
import * as store from "../store.js";
import { acting, byId, h, refill } from "./dom.js";
import { draftRule } from "./rule-list.js";

export function setUpTryBox(client: Client): void {
  const [form, list] = [byId("try", HTMLFormElement), byId("tried", HTMLElement)];
  const sample = form.elements.namedItem("sample") as HTMLTextAreaElement;
  let latest = new AbortController();

  form.onsubmit = acting(async () => {
    const [settings, text, draft] = [await store.settings.get(), tidy(sample.value), draftRule()];
    const { model } = settings;
    if (!model) throw new Error("Download a model first.");
    if (!text) throw new Error("The sample is empty.");
    if (text.length > MAX_POST_CHARACTERS) {
      throw new Error(
        `Only the first ${MAX_POST_CHARACTERS} characters of a post are judged. Shorten the sample.`,
      );
    }
    const isNew =
      draft && !rulesOf(settings).some(({ question }) => question === questionOf(draft.words));
    if (isNew) settings.rules.push(draft);
    const rules = rulesOf(settings).filter(({ handling }) => handling.enabled);
    if (!rules.length) throw new Error("No rule is on.");

    latest.abort();
    const { signal } = (latest = new AbortController());
    list.replaceChildren(h("li", { className: "note" }, "Asking the model…"));
    const job = { model, text, questions: rules.map(({ question }) => question), priority: 2 };
    const scored = await client.call(job, signal).catch((error: unknown) => {
      if (signal.aborted) return undefined;
      list.replaceChildren();
      throw error;
    });
    if (!scored) return;

    const draw = async () => {
      const { items } = await store.corrections.get();
      const rows = rules.map((rule) => {
        const { name, question } = rule;
        const [active, score] = [activate(rule, items, model.id), scored.scores[question] ?? 0];
        const acts = applies(active, scored);
        const correction = { question, model: model.id, score, applies: !acts, hash: scored.hash };
        const onclick = acting(() => store.correct(correction).then(draw));
        const reason =
          scored.hash in active.corrected
            ? "as you said"
            : `acts from ${percent(active.threshold)}`;
        return h(
          "li",
          { className: "spread" },
          h(
            "span",
            {},
            h(
              acts ? "b" : "span",
              {},
              `${name}: ${percent(score)}, ${acts ? "applies" : "does not apply"}`,
            ),
            ` (${reason})`,
          ),
          h("button", { onclick, ariaLabel: `${name}: this was wrong` }, "This was wrong"),
        );
      });
      refill(list, rows);
    };
    await draw();
  });
}
