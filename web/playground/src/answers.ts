/** Answers as probability bars. */

import type { Answer } from "decider-wgpu";
import { element } from "./dom.js";
import { options, type Draft } from "./editor.js";

/** Returns the verdicts as one sentence, for screen readers. */
export function showAnswers(container: HTMLElement, drafts: Draft[], answers: Answer[]): string {
  const fills = () => [...container.querySelectorAll<HTMLElement>(".fill")];
  const before = fills().map((fill) => fill.style.width);
  const cards = drafts.flatMap((draft, index) =>
    answers[index] ? answerCard(draft, answers[index]) : [],
  );
  container.replaceChildren(...cards);
  if (!matchMedia("(prefers-reduced-motion)").matches) {
    for (const [index, fill] of fills().entries()) {
      fill.animate(
        { width: [before[index] ?? "0%", fill.style.width] },
        { duration: 200, easing: "ease-out" },
      );
    }
  }
  return cards.map((card) => card.querySelector(".verdict")?.textContent).join("; ");
}

function answerCard(draft: Draft, answer: Answer): HTMLElement {
  const { verdict, bars } = summarize(draft, answer);
  const top = Math.max(...bars.map(([, probability]) => probability));
  return element(
    "article",
    "",
    element(
      "div",
      "row spread",
      element("h3", "", draft.instructions),
      element("p", "verdict", verdict),
    ),
    ...bars.map(([label, probability]) => bar(label, probability, probability === top)),
  );
}

function summarize(draft: Draft, answer: Answer): { verdict: string; bars: [string, number][] } {
  if (answer.type === "noul") {
    return {
      verdict: answer.noul >= 0.5 ? "yes" : "no",
      bars: [
        ["yes", answer.noul],
        ["no", 1 - answer.noul],
      ],
    };
  }
  if (answer.type === "choice") {
    return {
      verdict: answer.choice,
      bars: options(draft).map(([option]) => [option, answer.probabilities[option] ?? 0]),
    };
  }
  return {
    verdict: `${answer.score.toFixed(2)} of ${draft.items.length - 1}`,
    bars: draft.items.map((level, index) => [level, answer.probabilities[index] ?? 0]),
  };
}

export function bar(label: string, probability: number, isTop: boolean): HTMLElement {
  const percent = `${(probability * 100).toFixed(1)}%`;
  const fill = element("span", "fill");
  fill.style.width = percent;
  return element(
    "div",
    isTop ? "bar top" : "bar",
    element("span", "label", label),
    element("span", "track", fill),
    element("span", "value", percent),
  );
}
