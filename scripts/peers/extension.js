/**
 * The content script's longest task on a page of 2,000 comments, or on a saved page, which may be
 * gzipped: `node extension.js [FILE]`.
 */

/* global console, document, process, scrollBy */

import { mkdtempSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { gunzipSync } from "node:zlib";
import { launch, servePages, setUp } from "../../tests/browser/extension.js";

const [COMMENTS, SCROLLS, LIMIT_MS] = [2000, 30, 50];
/** These are muted on a saved page, so that covers are drawn however civil it is. */
const COMMON_WORDS = ["a", "the", "to", "is"];
const [file] = process.argv.slice(2);

/** Every fifth comment is abusive. Twenty texts recur, so that many covers are drawn in the time. */
function comment(index) {
  const text = index % 5 ? "Thanks, that was a good read" : "You are a stupid idiot";
  return `<article class="comment"><header><a href="#">user_${index}</a> <time>today</time></header>
    <div class="body"><p>${text}, <b>number ${index % 20}</b>.</p><p>That is all.</p></div>
    <div class="actions"><span><a href="#">Reply</a></span> <span><a href="#">Share</a></span></div></article>`;
}
const comments = Array.from({ length: COMMENTS }, (_, index) => comment(index)).join("");

/** The renderer's tasks in which the extension's code ran, in milliseconds. */
function tasksOf(events, id) {
  const ours = events.filter(({ args }) => args?.data?.url?.includes(`${id}/content.js`));
  const holds = (task) => (event) =>
    event.tid === task.tid && event.ts >= task.ts && event.ts < task.ts + task.dur;
  return events
    .filter((task) => task.name === "RunTask" && task.dur && ours.some(holds(task)))
    .map(({ dur, tdur }) => ({ wall: dur / 1000, cpu: (tdur ?? 0) / 1000 }));
}

const saved = file && (file.endsWith(".gz") ? gunzipSync(readFileSync(file)) : readFileSync(file));
const profile = mkdtempSync(join(tmpdir(), "decider-profile-"));
// The extension brings its model, so the server needs none.
const server = await servePages(join(profile, "models"));
server.overrides.set("/comments", saved || `<!doctype html><main>${comments}</main>`);
const browser = await launch(profile, server);
try {
  await setUp(browser, await browser.open("welcome.html"), server);
  const options = await browser.open("options.html");
  if (file) {
    await options.locator("#muted").fill(COMMON_WORDS.join("\n"));
    await options.locator("#muted-action").selectOption("blur");
  }
  const page = await browser.context.newPage();
  const categories = ["devtools.timeline", "disabled-by-default-devtools.timeline"];
  await browser.context.browser().startTracing(page, { categories });

  await page.goto(`${server.origin}/comments`);
  for (let step = 0; step < SCROLLS; step++) {
    await page.waitForTimeout(500);
    await page.evaluate((far) => far && scrollBy(0, 700), step >= SCROLLS / 3);
  }
  await options.getByLabel("Insults: sensitivity").fill("1");
  await page.waitForTimeout(1000);
  const covered = await page.evaluate(() => document.querySelectorAll("span[data-decider]").length);
  await options.getByLabel("127.0.0.1", { exact: true }).uncheck();
  await page.waitForTimeout(1000);

  const { traceEvents } = JSON.parse(await browser.context.browser().stopTracing());
  const tasks = tasksOf(traceEvents, browser.id);
  // One such element is always there, to speak to screen readers.
  if (covered < 2 || !tasks.length) throw new Error("the content script covered nothing");
  const longest = (clock) => Math.max(...tasks.map((task) => task[clock]));
  const name = file ?? `${COMMENTS} comments`;
  console.log(`${name}: ${covered} covers, ${tasks.length} tasks of the content script`);
  console.log(
    `Longest: ${longest("wall").toFixed(1)} ms (limit ${LIMIT_MS}); in CPU time, ${longest("cpu").toFixed(1)} ms`,
  );
  process.exitCode = Number(longest("wall") > LIMIT_MS);
} finally {
  await browser.close();
  server.close();
  rmSync(profile, { recursive: true });
}
