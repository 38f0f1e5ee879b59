/** The models in this browser's storage, each with its size and a button that deletes it. */

import { Decider, type CachedModel } from "decider-wgpu";
import { messageOf } from "decider-wgpu/internal";
import { button, element, find, say } from "./dom.js";
import { size } from "./status.js";

const list = find(HTMLElement, "#stored");
/** The sizes of the listed models that have not been deleted, by key. */
let sizes = new Map<string, number>();

export async function showStoredModels(): Promise<void> {
  try {
    const models = await Decider.listCached();
    sizes = new Map(models.map(({ key, bytes }) => [key, bytes]));
    list.replaceChildren(...models.map(item));
    showTotal();
  } catch (error) {
    say("#stored-note", `Storage cannot be read: ${messageOf(error)}`);
  }
}

function item({ key, source, quant, bytes, complete }: CachedModel): HTMLElement {
  const name = quant ? `${source} at ${quant}` : source;
  const remove = button("Delete", async () => {
    remove.disabled = true;
    say("#stored-note", "Deleting. This waits for any download of the model to end.");
    try {
      await Decider.deleteCached(key);
      // The row stays, so that the next model's button does not move under the pointer.
      row.className = "deleted";
      remove.textContent = "Deleted";
      sizes.delete(key);
      showTotal(" A model that is loaded goes on answering, and is fetched again next time.");
    } catch (error) {
      remove.disabled = false;
      say("#stored-note", `${name} was not deleted: ${messageOf(error)}`);
    }
  });
  remove.ariaLabel = `Delete ${name}`;
  const amount = complete ? size(bytes) : `${size(bytes)}, unfinished`;
  const row = element("li", "", element("span", "", name), element("span", "note", amount), remove);
  return row;
}

function showTotal(more = ""): void {
  const total = [...sizes.values()].reduce((sum, bytes) => sum + bytes, 0);
  say("#stored-note", (sizes.size ? `${size(total)} in all.` : "No model is stored.") + more);
}
