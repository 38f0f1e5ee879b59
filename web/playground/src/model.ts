/** The playground's model. Picking one only inspects it: a download from elsewhere needs a click. */

import { Decider } from "decider-wgpu";
import { messageOf } from "decider-wgpu/internal";
import { choiceInAddress, isOnThisSite, optionsOf, type Choice } from "./choice.js";
import { find } from "./dom.js";
import { keepPagesOffline } from "./page.js";
import { listModels, setUpPicker } from "./picker.js";
import { save, type Saved } from "./saved.js";
import { findServed, SERVED, type Served } from "./served.js";
import { deviceName, showBusy, showProgress, showStatus, size } from "./status.js";
import { showStoredModels } from "./stored-models.js";
import { showDevice } from "./verify.js";

const button = find(HTMLButtonElement, "#load");

/** Calls `onModel` with each model that loads, and with undefined when the choice changes. */
export async function manageModel(
  saved: Saved,
  linked: Choice | undefined,
  onModel: (decider: Decider | undefined, choice: Choice) => void,
): Promise<void> {
  let decider: Decider | undefined;
  let current = new AbortController();

  /** Ends the previous step and unloads the model. Then it runs `step`, and shows any failure. */
  async function begin(
    step: (choice: Choice, signal: AbortSignal) => Promise<void>,
  ): Promise<void> {
    current.abort();
    const { signal } = (current = new AbortController());
    decider?.dispose();
    onModel((decider = undefined), read());
    showDevice(undefined, []);
    setButton("Load", false);
    showBusy(false);
    try {
      await step(read(), signal);
    } catch (error) {
      if (signal.aborted) return;
      showStatus(messageOf(error), true);
      setButton("Try again", true);
    }
    if (signal.aborted) return;
    showBusy(false);
    keepPagesOffline();
    await showStoredModels();
  }

  /** With `mayLoad`, a model that is stored or on this site then loads. Any other is offered. */
  async function inspect(choice: Choice, signal: AbortSignal, mayLoad: boolean): Promise<void> {
    if (!choice.model) {
      showStatus("Enter the URL of a converted folder or a GGUF file, or a name on the Hub.");
      return;
    }
    showStatus("Checking the model and this device…");
    const found = await Decider.inspect(choice.model, { ...(await optionsOf(choice)), signal });
    if (!found.canRun) {
      showStatus(`This cannot run here: ${found.reason ?? ""}`, true);
    } else if (mayLoad && (found.cached || isOnThisSite(choice.model))) {
      await load(choice, signal);
    } else {
      const stored = found.fitsStorage
        ? `It takes ${size(found.bytes)} in this browser's storage.`
        : "It will not be kept.";
      showStatus(
        `${found.name} will run on ${found.device ? deviceName(found.device) : ""}. ${stored}`,
      );
      setButton(found.downloadBytes ? `Download ${size(found.downloadBytes)}` : "Load", true);
    }
  }

  async function load(choice: Choice, signal: AbortSignal): Promise<void> {
    setButton("Loading…", false);
    showBusy(true);
    showStatus("Checking the device…");
    const [notes, warnings]: [string[], string[]] = [[], []];
    let showReady: (() => void) | undefined = undefined;
    decider = await Decider.load(choice.model, {
      ...(await optionsOf(choice)),
      signal,
      onProgress(progress) {
        // Progress also comes after the load: for the vision tower, or after a lost device.
        if (showReady && progress.total && progress.loaded === progress.total) showReady();
        else showProgress(progress);
      },
      onNotice({ code, message }) {
        if (code === "waiting") showStatus(message);
        else (code === "unverified" || code === "uncached" ? warnings : notes).push(message);
      },
    });
    const { model, device } = decider;
    const ready = `${model.name} at ${model.quant} is ready on ${deviceName(device)}.`;
    showReady = () => {
      showStatus([ready, ...warnings].join(" "), warnings.length > 0);
    };
    showReady();
    setButton("Loaded", false);
    showDevice(decider, notes);
    onModel(decider, choice);
  }

  const check = (mayLoad: boolean) =>
    void begin((choice, signal) => inspect(choice, signal, mayLoad));
  const served = await findServed();
  const remember = () => {
    save({ choice: read(), served: served.stamp ?? saved.served });
  };
  const initial = linked ?? choiceInAddress(earlierChoice(saved, served));
  const read = setUpPicker(listModels([], served), initial, () => {
    remember();
    check(true);
  });
  if (initial.model ?? initial.device) remember();
  find(HTMLFormElement, "#model").onsubmit = (event) => {
    event.preventDefault();
    // Enter in the address field submits too, possibly before the download's size has been shown.
    if (!button.disabled) void begin(load);
  };
  find(HTMLButtonElement, "#cancel").onclick = () => {
    check(false);
  };
  check(true);
}

/** The saved choice, less its model if the server has a new one to show or no longer has the chosen one. */
function earlierChoice({ choice, served: stamp }: Saved, served: Served): Partial<Choice> {
  const isNew = served.stamp !== undefined && served.stamp !== stamp;
  const isGone = choice?.model === SERVED && !served.isAvailable;
  return isNew || isGone ? { device: choice?.device } : { ...choice };
}

/** The button is disabled and never hidden, so that no other control moves into its place. */
function setButton(label: string, isEnabled: boolean): void {
  button.textContent = label;
  button.disabled = !isEnabled;
}
