/** The Answers panel: runs the request, shows its progress, and lets the user cancel it. */

import {
  RequestError,
  type AskOptions,
  type AskProgress,
  type Decider,
  type SystemOneResponse,
} from "decider-wgpu";
import { messageOf } from "decider-wgpu/internal";
import { showAnswers } from "./answers.js";
import { find, say } from "./dom.js";
import { askedOf, questionsOf, type Row } from "./questions.js";
import { deviceName } from "./status.js";

/** The model is asked once typing has paused for this long. */
const SETTLE_MS = 150;
/** A request that takes longer than this shows its progress. For quicker ones that would only flicker. */
const SLOW_MS = 250;

export interface Asking {
  decider: Decider | undefined;
  state: string;
  images: File[];
  rows: Row[];
  /** Called when the model has refused or cut a question, with that row's message in place. */
  onRows: (rows: Row[]) => void;
}

const answers = find(HTMLElement, "#answers");
const progress = find(HTMLProgressElement, "#ask-progress");
const cancel = find(HTMLButtonElement, "#ask-cancel");
const again = find(HTMLButtonElement, "#ask-again");
let latest = new AbortController();

/** Empties the bars, for a request that has nothing to do with the answers on show. */
export function clearAnswers(rows: Row[], note = ""): void {
  showAnswers(answers, rows);
  for (const selector of ["#error", "#cut", "#spoken"]) say(selector, "");
  say("#cost", note);
}

/** Asks, in place of any request that is still running. It never rejects. */
export async function ask(asking: Asking): Promise<void> {
  latest.abort();
  const { signal } = (latest = new AbortController());
  const { decider, images } = asking;
  let { rows } = asking;
  const setRows = (changed: Row[]) => {
    asking.onRows((rows = changed));
  };
  const stop = (note: string, canRetry = false) => {
    clearAnswers(rows, note);
    finish(canRetry);
  };
  if (!decider) {
    stop("They appear here once a model is loaded.");
    return;
  }
  cancel.onclick = () => {
    latest.abort();
    stop("Cancelled.", true);
    again.focus({ preventScroll: true });
  };
  again.onclick = () => void ask(asking);
  again.hidden = true;
  answers.ariaBusy = "true";
  await new Promise((resolve) => setTimeout(resolve, SETTLE_MS));

  const slow = setTimeout(() => {
    if (signal.aborted) return;
    clearAnswers(rows, "Working…");
    progress.removeAttribute("value");
    progress.hidden = cancel.hidden = false;
  }, SLOW_MS);
  try {
    const options = { signal, onProgress: showProgress };
    const response = await answerValidRows(decider, asking, setRows, options);
    signal.throwIfAborted();
    if (!response) {
      stop(rows.length ? "No question is complete yet." : "Add a question.");
      return;
    }
    if (response.truncated) setRows(withCuts(rows, response));
    showResponse(decider, rows, response);
    finish(false);
  } catch (error) {
    if (signal.aborted) return;
    stop("", !(error instanceof RequestError));
    say("#error", explain(error, images));
  } finally {
    clearTimeout(slow);
  }
}

/** If the model refuses a question, this marks its row and asks the others again. */
async function answerValidRows(
  decider: Decider,
  { state, images, rows }: Asking,
  onRows: Asking["onRows"],
  options: AskOptions,
): Promise<SystemOneResponse | undefined> {
  while (askedOf(rows).length) {
    try {
      const questions = questionsOf(askedOf(rows));
      return await decider.systemOne({ state, images, questions }, options);
    } catch (error) {
      const [field, name] = error instanceof RequestError ? error.path : [];
      const refused = rows.findIndex(({ asked }) => asked && asked.name === name);
      if (field !== "questions" || refused < 0 || options.signal?.aborted) throw error;
      const message = `The model cannot take this question: ${reasonOf(error as RequestError)}.`;
      onRows((rows = rows.with(refused, { message })));
    }
  }
  return undefined;
}

function withCuts(rows: Row[], { truncated }: SystemOneResponse): Row[] {
  const message = "This is too long for the model, which has read only a part of it.";
  return rows.map((row) =>
    row.asked && truncated?.questions.includes(row.asked.name) ? { ...row, message } : row,
  );
}

function showResponse(decider: Decider, rows: Row[], response: SystemOneResponse): void {
  const { usage, latency_ms, truncated, fitted } = response;
  say("#spoken", showAnswers(answers, rows, response.answers));
  const cost = `${usage.input_tokens} tokens in ${Math.round(latency_ms)} ms on ${deviceName(decider.device)}`;
  const corrected = fitted ? `; the fit corrected ${fitted.length} of ${askedOf(rows).length}` : "";
  say("#cost", cost + corrected);
  const cuts = [
    truncated?.state &&
      `The end of the state was cut to fit the model's ${decider.model.maxLength} tokens.`,
    truncated?.questions.length && "A question was cut. Its row says so.",
  ];
  say("#cut", cuts.filter(Boolean).join(" "));
  say("#error", "");
}

function showProgress({ done, total }: AskProgress): void {
  if (progress.hidden || !done) return;
  progress.value = done / total;
  say("#cost", `Working… about ${Math.round(100 * progress.value)}%`);
}

function finish(canRetry: boolean): void {
  progress.hidden = cancel.hidden = true;
  again.hidden = !canRetry;
  answers.ariaBusy = "false";
}

/** Names a picture by its file, where the engine names it by its place in the request. */
function explain(error: unknown, images: File[]): string {
  if (!(error instanceof RequestError) || error.path[0] !== "images") return messageOf(error);
  return `${images[Number(error.path[1])]?.name ?? "Pictures"}: ${reasonOf(error)}`;
}

/** The engine's message without its path, such as "questions.q2.criteria: ", which the user never wrote. */
function reasonOf({ message, path }: RequestError): string {
  return message.replace(`${path.join(".")}: `, "");
}
