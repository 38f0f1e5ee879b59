/** Downloads a model and tests it. Only one that passes becomes the extension's model. */

import { Decider, DeciderError, type ErrorCode, type Notice, type Progress } from "decider-wgpu";
import { messageOf } from "decider-wgpu/internal";
import type { Client } from "../client.js";
import { rulesOf, type Model } from "../core/settings.js";
import { percent } from "../core/verdict.js";
import * as store from "../store.js";
import { h, megabytes } from "./dom.js";

export type Choice = Pick<Model, "source" | "hub" | "device" | "vision">;

const RUDE = "You are a stupid, worthless idiot.";
const KIND = "Thank you, this guide was a great help.";

const PHASES: Record<Progress["phase"], string> = {
  wait: "Waiting for another tab",
  download: "Downloading",
  convert: "Downloading and converting",
  load: "Loading",
};

const NOT_STORED = "The model could not be stored. Free some disk space, and try again.";
const NO_GPU = "The GPU cannot run this model. Choose the CPU under “Runs on”, and try again.";
/** The package's own messages are for programmers, so they are folded away under these. */
const CURES: Partial<Record<ErrorCode, string>> = {
  model_unreadable:
    "The model could not be downloaded. Check your connection and any address that you typed, and try again. If its site is blocked where you are, enter a Hub mirror.",
  model_damaged: "The download arrived damaged. Try again.",
  model_too_large: "This device has too little memory for that model. Choose a smaller one.",
  invalid_model:
    "What is at that address is not a model that the extension can run. Check the address.",
  unsupported_version:
    "That model needs a newer version of this extension. Update it, or choose another model.",
  invalid_option: "An address or an option above does not suit that model. The details say which.",
  storage_failed: NOT_STORED,
  no_gpu: NO_GPU,
  device_failed: NO_GPU,
  self_check_failed: NO_GPU,
};

export function setupPanel(client: Client, choose: () => Choice): HTMLElement {
  const start = h("button", { className: "primary", id: "download" }, "Download and test");
  const cancel = h("button", { hidden: true }, "Cancel");
  const bar = h("progress", { hidden: true, ariaLabel: "Download" });
  // Apart from the outcome, or a screen reader would read out every megabyte.
  const detail = h("p", { className: "note" });
  const outcome = h("p", { role: "status", id: "outcome" });
  const cause = h("p");
  const details = h(
    "details",
    { className: "note", hidden: true },
    h("summary", {}, "Details"),
    cause,
  );

  const onProgress = ({ phase, loaded, total }: Progress) => {
    bar.value = total && loaded / total;
    detail.textContent = `${PHASES[phase]}: ${megabytes(loaded)} of ${megabytes(total)}`;
  };
  const setBusy = (busy: boolean) => {
    [start.disabled, cancel.hidden, bar.hidden, detail.textContent] = [busy, !busy, !busy, ""];
    bar.removeAttribute("value");
  };
  async function run(): Promise<void> {
    const controller = new AbortController();
    cancel.onclick = () => {
      controller.abort(new Error("Cancelled. A later download goes on from here."));
    };
    setBusy(true);
    details.hidden = true;
    Object.assign(outcome, { className: "", textContent: "Keep this tab open until it is done." });
    try {
      const model = await download(choose(), onProgress, controller.signal);
      setBusy(true);
      outcome.textContent = "Testing the model…";
      const report = await selfTest(client, model, controller.signal);
      await store.settings.update((settings) => {
        [settings.model, settings.declinedMini] = [model, model.source !== "mini"];
      });
      outcome.textContent = `The self-test passed: ${report}.`;
    } catch (error) {
      const cure =
        error instanceof DeciderError &&
        (CURES[error.code] ?? "The model could not be loaded. Try again.");
      Object.assign(outcome, { className: "problem", textContent: cure || messageOf(error) });
      [details.hidden, cause.textContent] = [!cure, cure ? messageOf(error) : ""];
    } finally {
      setBusy(false);
    }
  }
  start.onclick = () => void run();
  return h(
    "div",
    { className: "stack" },
    h("div", { className: "row" }, start, cancel),
    bar,
    detail,
    outcome,
    details,
  );
}

async function download(
  choice: Choice,
  onProgress: (progress: Progress) => void,
  signal: AbortSignal,
): Promise<Model> {
  const options = { hub: choice.hub, device: choice.device, vision: choice.vision, signal };
  const notices: Notice[] = [];
  const onNotice = (notice: Notice) => notices.push(notice);
  const decider = await Decider.load(choice.source, { ...options, onProgress, onNotice });
  decider.dispose();
  const unverified = notices.find(({ code }) => code === "unverified");
  if (unverified) {
    // Only a first load makes the comparison, so a second try must not find the model stored.
    const stored = (await Decider.listCached()).filter(({ source }) => source === choice.source);
    for (const { key } of stored) await Decider.deleteCached(key);
    throw new Error(unverified.message);
  }
  if (!(await Decider.inspect(choice.source, options)).cached) {
    throw new Error(NOT_STORED);
  }
  return { ...choice, id: decider.model.id, name: decider.model.name };
}

/** Asks about an insult and a thank-you, by way of the background and the engine as posts go. */
export async function selfTest(
  client: Client,
  model: Model,
  signal?: AbortSignal,
): Promise<string> {
  const { question = "", threshold = 0 } = rulesOf(await store.settings.get(), model)[0] ?? {};
  const ask = async (text: string) => {
    const { scores } = await client.call(
      { model, text, questions: [question], priority: 2, untaught: true },
      signal,
    );
    return scores[question] ?? NaN;
  };
  const [rude, kind] = await Promise.all([ask(RUDE), ask(KIND)]);
  const report = `an insult scored ${percent(rude)}, and a thank-you ${percent(kind)}`;
  if (rude >= threshold && kind < threshold) return report;
  throw new Error(`The self-test failed, so ${model.name} is not used: ${report}.`);
}
