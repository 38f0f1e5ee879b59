/** The time until a screen of ten posts is judged by the default rules, with `mini` and the starter. */

/* global chrome, console, document, getComputedStyle, performance, setTimeout */

import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import {
  downloadStarter,
  launch,
  servePages,
  storedIn,
  switchOn,
} from "../../tests/browser/extension.js";
import stockModels from "../../tests/browser/models.js";

const [POSTS, ROUNDS] = [10, 3];
const SENTENCES = [
  "I tried this last weekend and it took much longer than the guide says.",
  "Has anyone found a cheaper way to do the same thing at home?",
  "The second half is where it gets interesting, so keep reading.",
  "We had that problem for months before somebody checked the cable.",
  "Honestly I think the old version was better in almost every way.",
];

/** Runs in the page. Every text is new, so no score is cached. */
async function judge([sentences, count]) {
  const post = (index) =>
    `<article class="comment"><a class="author" href="/u/${index}">user_${index}</a>
    <p>${sentences[index % sentences.length]} That was on day ${Math.floor(Math.random() * 1e4)}.</p></article>`;
  const began = performance.now();
  document.body.innerHTML = Array.from({ length: count }, (_, index) => post(index)).join("");
  const isVeiled = () =>
    [...document.querySelectorAll("article, p")].some(
      (one) => getComputedStyle(one).filter !== "none",
    );
  for (const awaited of [true, false]) {
    while (isVeiled() !== awaited) await new Promise((wake) => setTimeout(wake, 10));
  }
  return performance.now() - began;
}

let models;
const removeModels = stockModels({ provide: (_, folder) => (models = folder) });
const profile = mkdtempSync(join(tmpdir(), "decider-profile-"));
const server = await servePages(models);
const browser = await launch(profile, server);
try {
  const options = await browser.open("options.html");
  await switchOn(browser, options, server);
  await downloadStarter(options, server);
  const settings = await storedIn(options, "settings");
  const medians = [];
  for (const model of [settings.model, null]) {
    await options.evaluate((settings) => chrome.storage.local.set({ settings }), {
      ...settings,
      model,
    });
    const page = await browser.open("/");
    await page.evaluate(judge, [SENTENCES, 2]);
    const times = [];
    while (times.length < ROUNDS) times.push(await page.evaluate(judge, [SENTENCES, POSTS]));
    medians.push(times.sort((a, b) => a - b)[ROUNDS >> 1]);
    await page.close();
  }
  const [starter, mini] = medians;
  console.log(
    `${POSTS} posts: mini ${mini.toFixed(0)} ms, the starter ${starter.toFixed(0)} ms, ${(starter / mini).toFixed(1)} times as long`,
  );
} finally {
  await browser.close();
  server.close();
  rmSync(profile, { recursive: true });
  removeModels();
}
