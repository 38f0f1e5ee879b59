/** Answers as probability bars. */

import type { Answer } from "decider-wgpu";
import { element } from "./dom.js";
import type { Draft } from "./editor.js";

export function answerCard(draft: Draft, answer: Answer): HTMLElement {
  const { verdict, bars } = summarize(draft, answer);
  const top = Math.max(...bars.map(([, probability]) => probability));
  return element(
    "article",
    "",
    element("h3", "", draft.instructions),
    element("p", "verdict", verdict),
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
    const options = [...new Set(draft.items)];
    return {
      verdict: answer.choice,
      bars: options.map((option) => [option, answer.probabilities[option] ?? 0]),
    };
  }
  return {
    verdict: `${answer.score.toFixed(2)} on a scale from 0 to ${draft.items.length - 1}`,
    bars: draft.items.map((level, index) => [level, answer.probabilities[index] ?? 0]),
  };
}

function bar(label: string, probability: number, isTop: boolean): HTMLElement {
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
