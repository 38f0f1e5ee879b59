/** Answers as probability bars. */

import type { Answer } from "decider-wgpu";
import { element } from "./dom.js";
import type { Asked, Row } from "./questions.js";
import { describeScore } from "./scale.js";

/**
 * Shows a card for each row. Without `answers` the bars are empty but take their space, so that the
 * page does not move when the answers come. Returns the verdicts as one line, for screen readers.
 */
export function showAnswers(
  container: HTMLElement,
  rows: Row[],
  answers: Record<string, Answer> = {},
): string {
  const fills = () => [...container.querySelectorAll<HTMLElement>(".fill")];
  const before = fills().map((fill) => fill.style.width);
  const cards = rows.map(({ asked, message = "" }, position) =>
    asked
      ? card(asked, answers[asked.name])
      : element("article", "note", `Question ${position + 1} is not asked. ${message}`),
  );
  container.replaceChildren(...cards);
  if (Object.keys(answers).length && !matchMedia("(prefers-reduced-motion)").matches) {
    for (const [index, fill] of fills().entries()) {
      fill.animate(
        { width: [before[index] ?? "0%", fill.style.width] },
        { duration: 200, easing: "ease-out" },
      );
    }
  }
  return Array.from(container.querySelectorAll(".verdict"), (one) => one.textContent).join("; ");
}

function card({ instructions, labels }: Asked, answer?: Answer): HTMLElement {
  const { verdict, probabilities = [] } = answer ? summarize(labels, answer) : {};
  const top = Math.max(...probabilities);
  return element(
    "article",
    "",
    element(
      "div",
      "headline",
      element("h3", "", instructions),
      verdict === undefined ? element("p", "pending", "…") : element("p", "verdict", verdict),
    ),
    ...labels.map((label, at) => bar(label, probabilities[at], probabilities[at] === top)),
  );
}

/** The answer in a few words, and the probability of each label. */
function summarize(labels: string[], answer: Answer): { verdict: string; probabilities: number[] } {
  if (answer.type === "noul") {
    const probabilities = [answer.noul, 1 - answer.noul];
    return { verdict: answer.noul >= 0.5 ? "yes" : "no", probabilities };
  }
  if (answer.type === "choice") {
    const probabilities = labels.map((label) => answer.probabilities[label] ?? 0);
    return { verdict: answer.choice, probabilities };
  }
  const probabilities = labels.map((_, level) => answer.probabilities[level] ?? 0);
  return { verdict: describeScore(labels, probabilities), probabilities };
}

export function bar(label: string, probability: number | undefined, isTop: boolean): HTMLElement {
  const percent = `${((probability ?? 0) * 100).toFixed(1)}%`;
  const fill = element("span", "fill");
  fill.style.width = percent;
  return element(
    "div",
    isTop ? "bar top" : "bar",
    element("span", "label", label),
    element("span", "track", fill),
    element("span", "value", probability === undefined ? "" : percent),
  );
}
