/** A fit's figures before and after, for each question that had labels. */

import type { Estimate, FitReport, QuestionFit } from "decider-wgpu";
import { bar } from "./answers.js";
import { element } from "./dom.js";
import type { Asked } from "./questions.js";

/** `places` says where the visitor can find each example. */
export function showFitReport(
  container: HTMLElement,
  asked: Asked[],
  report: FitReport,
  places: string[],
): void {
  const cards = report.questions.flatMap((one, at) =>
    one.rows ? [card(asked[at]?.instructions ?? one.question, one)] : [],
  );
  const refused = report.left_out
    .slice(0, 3)
    .map(({ example, reason }) => `${places[example] ?? ""} is left out: ${reason}.`);
  const cut = report.truncated_rows ? [`${report.truncated_rows} examples were cut to fit.`] : [];
  const warnings = [...refused, ...cut].map((text) => element("p", "warning", text));
  container.replaceChildren(...cards, ...warnings);
}

function card(title: string, { rows, verdict, before, after, remarks }: QuestionFit): HTMLElement {
  const isCorrected = verdict === "corrected";
  const figures = `Accuracy on ${rows} examples that were held out in turn: ${range(after.accuracy)}.`;
  return element(
    "article",
    "",
    element("h3", "", title),
    bar("Before", before.accuracy?.value ?? 0, !isCorrected),
    bar("After", after.accuracy?.value ?? 0, isCorrected),
    element("p", "note", [figures, ...remarks].join(" ")),
  );
}

function range(estimate: Estimate | null): string {
  const [low, high] = [estimate?.low ?? 0, estimate?.high ?? 1].map((end) => Math.round(100 * end));
  return `probably between ${low ?? 0}% and ${high ?? 100}%`;
}
