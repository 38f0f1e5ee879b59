/** The options' box of muted words, which saves as it is typed in. */

import { readMuted, writeMuted } from "../core/muted.js";
import type { Typed } from "../protocol.js";
import * as store from "../store.js";
import { acting, byId, counted, drawOn, say } from "./dom.js";

export function setUpMutedBox(): void {
  const box = byId("muted", HTMLTextAreaElement);
  const describe = () => {
    const { words, problem } = readMuted(box.value);
    const first = words.slice(0, 8).map((word) => `“${word}”`);
    const list = `${first.join(", ")}${words.length > first.length ? ", …" : ""}`;
    say("muted-count", words.length ? `${counted(words.length, "muted word")}: ${list}` : "");
    say("muted-problem", problem);
    box.ariaInvalid = String(Boolean(problem));
    return words;
  };
  const save = (done: boolean) =>
    acting(async () => {
      const typed: Typed = { type: "muted", words: describe(), done };
      if ((await chrome.runtime.sendMessage<Typed, unknown>(typed)) === null) {
        throw new Error("The words could not be saved. Reload this page to see why.");
      }
    });
  [box.oninput, box.onchange] = [save(false), save(true)];

  let shown = "";
  drawOn([store.settings], async () => {
    const words = writeMuted((await store.settings.get()).mutedWords);
    // The box keeps what is being typed, and words that could not be saved, so they can be mended.
    const isTyping = document.hasFocus() && document.activeElement === box;
    const isOwnChange = words === writeMuted(readMuted(box.value).words);
    if (words !== shown && !isTyping && !isOwnChange) box.value = words;
    shown = words;
    describe();
  });
}
