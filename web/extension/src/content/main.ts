/** The content script. It reads nothing of the page until the background says that the site is on. */

import { openClient } from "../client.js";
import type { Nudge, View } from "../protocol.js";
import { commentHosts } from "./frames.js";
import { Moderator } from "./moderator.js";
import { isOrphan, tell } from "./notes.js";
import { clearLeftovers } from "./restyle.js";

const RETRY_MS = 2000;

function main(): void {
  const client = openClient();
  let moderator: Moderator | undefined;
  let latest = 0;

  async function refresh(): Promise<void> {
    const turn = ++latest;
    const view = (await tell({ type: "view" })) as View | null | undefined;
    if (turn !== latest) return;
    if (view === undefined && !isOrphan()) setTimeout(() => void refresh(), RETRY_MS);
    else if (!view) {
      moderator?.stop();
      moderator = undefined;
    } else if (moderator) moderator.setView(view);
    else moderator = new Moderator(client, view);
  }

  chrome.runtime.onMessage.addListener((nudge: Nudge, _sender, respond) => {
    if (nudge.type === "changed") void refresh();
    else if (nudge.type === "frames") respond(moderator ? commentHosts() : []);
    else if (nudge.type === "point") moderator?.feedback.point(nudge.aim);
  });
  // The browser closes the port of a page that it keeps in its history, and it misses any change.
  addEventListener("pagehide", client.disconnect.bind(client));
  addEventListener("pageshow", ({ persisted }) => void (persisted && refresh()));
  const watch = setInterval(() => {
    if (!isOrphan()) return;
    clearInterval(watch);
    void refresh();
  }, RETRY_MS);
  clearLeftovers();
  void refresh();
}

// It is injected again when the list of sites changes. The page has other globals than these.
const world = globalThis as { deciderIsRunning?: () => boolean };
if (!world.deciderIsRunning?.()) {
  const { runtime } = chrome;
  world.deciderIsRunning = () => Boolean(runtime.id);
  main();
}
