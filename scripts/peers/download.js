/** The cost of a first load in Chromium, on the CPU: `node download.js ROOT MODEL…`. */

/* global console, performance, process */

import { mkdtempSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { ask, load, openSite } from "../../tests/browser/site.js";

const [root, ...models] = process.argv.slice(2);
const REQUEST = {
  state: "It is late.",
  questions: { q: { type: "noul", instructions: "Is it?" } },
};

/** The largest resident size that any page's process has had. */
async function peakBytes(page) {
  const session = await page.context().browser().newBrowserCDPSession();
  const { processInfo } = await session.send("SystemInfo.getProcessInfo");
  const peakOf = ({ id }) => /VmHWM:\s*(\d+)/.exec(readFileSync(`/proc/${id}/status`, "utf8"))[1];
  return 1024 * Math.max(...processInfo.filter(({ type }) => type === "renderer").map(peakOf));
}

async function measure(site, model) {
  let [fetched, requests] = [0, 0];
  site.overrides.set("*", (request, response, next) => {
    const { socket } = request;
    const before = socket.bytesWritten;
    if (request.url.startsWith("/hub/")) {
      requests++;
      response.on("close", () => (fetched += socket.bytesWritten - before));
    }
    next();
  });
  const [page, started] = [await site.tab(), performance.now()];
  const loaded = await load(page, model, { device: "cpu" });
  const seconds = (performance.now() - started) / 1000;
  const outcome = loaded.code ? loaded : await ask(page, REQUEST);
  if (outcome.code) throw new Error(outcome.message);
  const gigabytes = (bytes) => `${(bytes / 1e9).toFixed(3)} GB`;
  return [
    model,
    gigabytes(fetched),
    requests,
    gigabytes(await peakBytes(page)),
    `${seconds.toFixed(0)} s`,
  ];
}

console.log(
  "| Model | Fetched | Requests | Peak memory | Ready |\n| --- | --- | --- | --- | --- |",
);
for (const model of models) {
  const profile = mkdtempSync(join(tmpdir(), "decider-profile-"));
  const site = await openSite(root, { profile });
  try {
    console.log(`| ${(await measure(site, model)).join(" | ")} |`);
  } finally {
    await site.close();
    rmSync(profile, { recursive: true });
  }
}
