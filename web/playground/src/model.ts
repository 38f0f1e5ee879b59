/** The playground's model: looked at when it is picked, and downloaded only when asked. */

import { Decider } from "decider-wgpu";
import { messageOf } from "decider-wgpu/internal";
import { find } from "./dom.js";
import {
  deviceName,
  setUpPicker,
  showBusy,
  showProgress,
  showStatus,
  size,
  type Picked,
} from "./picker.js";

const button = find(HTMLButtonElement, "#load");

/** Calls `onModel` with each model that loads, and with nothing when it goes. */
export async function manageModel(
  onModel: (decider: Decider | undefined, picked: Picked) => void,
): Promise<void> {
  let decider: Decider | undefined;
  let current = new AbortController();

  /** Ends whatever came before, and shows why `step` fails, if it does. */
  async function begin(
    step: (picked: Picked, signal: AbortSignal) => Promise<void>,
  ): Promise<void> {
    current.abort();
    const { signal } = (current = new AbortController());
    decider?.dispose();
    onModel((decider = undefined), read());
    button.hidden = true;
    showBusy(false);
    try {
      await step(read(), signal);
    } catch (error) {
      if (signal.aborted) return;
      showStatus(messageOf(error), true);
      offer("Try again");
    }
    if (!signal.aborted) showBusy(false);
  }

  async function inspect(picked: Picked, signal: AbortSignal, load: boolean): Promise<void> {
    if (!picked.model) {
      showStatus(
        "Enter the address of a converted folder or a GGUF file, or a model's name on the Hub.",
      );
      return;
    }
    showStatus("Checking the model and this device…");
    const found = await Decider.inspect(picked.model, { ...picked.options, signal });
    if (!found.canRun) {
      showStatus(`This cannot run here: ${found.reason ?? ""}`, true);
    } else if (load && (found.cached || picked.preset)) {
      await loadPicked(picked, signal);
    } else {
      const stored = found.fitsStorage
        ? `It takes ${size(found.bytes)} in this browser's storage.`
        : "It will not be kept.";
      showStatus(
        `${found.name} will run on ${found.device ? deviceName(found.device) : ""}. ${stored}`,
      );
      offer(found.cached ? "Load" : `Download ${size(found.downloadBytes)}`);
    }
  }

  async function loadPicked(picked: Picked, signal: AbortSignal): Promise<void> {
    showBusy(true);
    showStatus("Checking the device…");
    const notes: string[] = [];
    let ready = "";
    let isUnverified = false as boolean;
    decider = await Decider.load(picked.model, {
      ...picked.options,
      signal,
      onProgress(progress) {
        // Later it is the tower, for the first picture, or the model again after a lost device.
        if (ready && progress.total && progress.loaded === progress.total)
          showStatus(ready, isUnverified);
        else showProgress(progress);
      },
      onNotice({ code, message }) {
        isUnverified ||= code === "unverified";
        notes.push(code === "unverified" ? message : `Note: ${message}.`);
      },
    });
    const { model, device } = decider;
    if (device.gpuRejected) notes.push(`The GPU was not used: ${device.gpuRejected}`);
    ready = [`${model.name} at ${model.quant} is ready on ${deviceName(device)}.`, ...notes].join(
      " ",
    );
    showStatus(ready, isUnverified);
    onModel(decider, picked);
  }

  const check = (load: boolean) => void begin((picked, signal) => inspect(picked, signal, load));
  const read = await setUpPicker([], () => {
    check(true);
  });
  find(HTMLFormElement, "#model").onsubmit = (event) => {
    event.preventDefault();
    // Enter in the address field submits too, before its size has been shown.
    if (!button.hidden) void begin(loadPicked);
  };
  find(HTMLButtonElement, "#cancel").onclick = () => {
    check(false);
  };
  check(true);
}

function offer(label: string): void {
  button.textContent = label;
  button.hidden = false;
}
