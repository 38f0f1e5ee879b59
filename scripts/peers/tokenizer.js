/**
 * What a tokenizer costs in Chromium: `node tokenizer.js TOKENIZER_JSON`. A micro model is loaded
 * from storage with its own tokenizer and with that one, so the difference is the tokenizer's.
 */

/* global console, performance, process, self */

import { createHash } from "node:crypto";
import { cpSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { load, manifestOf, openSite } from "../../tests/browser/site.js";

const MICRO = join(import.meta.dirname, "../../tests/fixtures/formats/model-codes");
const ROUNDS = 5;
/**
 * A script that finds the engine's wasm memory, by the module that has wasm-bindgen's allocator.
 */
const WATCH_MEMORY = `for (const name of ["instantiate", "instantiateStreaming"]) {
  const original = WebAssembly[name];
  WebAssembly[name] = async (...args) => {
    const made = await original(...args);
    const { exports } = made.instance ?? made;
    if (Object.keys(exports).some((key) => key.startsWith("__wbindgen"))) self.memory = exports.memory;
    return made;
  };
}`;

function stock(work, tokenizer) {
  for (const name of ["micro", "measured"]) cpSync(MICRO, join(work, name), { recursive: true });
  const manifest = manifestOf(work, "measured");
  manifest.tokenizer.size = tokenizer.length;
  manifest.tokenizer.sha256 = createHash("sha256").update(tokenizer).digest("hex");
  writeFileSync(join(work, "measured/tokenizer.json"), tokenizer);
  writeFileSync(join(work, "measured/manifest.json"), JSON.stringify(manifest));
}

/** The milliseconds of loading `model` in a new tab, and the bytes that wasm's memory grew to. */
async function measure(site, model) {
  const page = await site.tab();
  const started = performance.now();
  const outcome = await load(page, model, { device: "cpu" });
  const time = performance.now() - started;
  if (outcome.code) throw new Error(outcome.message);
  const bytes = await page.workers()[0].evaluate(() => self.memory.buffer.byteLength);
  await page.close();
  return { time, bytes };
}

const work = mkdtempSync(join(tmpdir(), "decider-tokenizer-"));
const tokenizer = readFileSync(process.argv[2]);
stock(work, tokenizer);
const site = await openSite(work, { webgpu: false, profile: join(work, "profile") });
try {
  site.tamper(WATCH_MEMORY);
  const runs = { micro: [], measured: [] };
  // The first round fills the storage. A shared machine's speed drifts, so the two take turns.
  for (let round = 0; round <= ROUNDS; round++) {
    for (const [model, own] of Object.entries(runs)) own.push(await measure(site, model));
  }
  console.log("| Tokenizer | Ready from storage | wasm memory |\n| --- | --- | --- |");
  const names = {
    micro: "The micro model's",
    measured: `${(tokenizer.length / 1e6).toFixed(1)} MB`,
  };
  for (const [model, [, ...own]] of Object.entries(runs)) {
    const { time, bytes } = own.toSorted((a, b) => a.time - b.time)[ROUNDS >> 1];
    console.log(`| ${names[model]} | ${time.toFixed(0)} ms | ${(bytes / 1e6).toFixed(0)} MB |`);
  }
} finally {
  await site.close();
  rmSync(work, { recursive: true });
}
