/** The npm package's sizes and load times: `node budgets.js WORK FULL_SIZE_MODEL`. */

/* global console, performance, process, self, window */

import { mkdtempSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { brotliCompressSync, constants, gzipSync } from "node:zlib";
import { build } from "vite";
import { load, openSite } from "../../tests/browser/site.js";

const [work, fullSize] = process.argv.slice(2);
const root = join(import.meta.dirname, "../../web/package");
const manifest = JSON.parse(readFileSync(join(work, fullSize, "manifest.json"), "utf8"));

async function mainThreadBytes() {
  const rolldownOptions = { input: join(root, "dist/index.js"), preserveEntrySignatures: "strict" };
  const { output } = await build({
    root,
    logLevel: "error",
    build: { write: false, rolldownOptions },
  });
  return gzipSync(output.find((chunk) => chunk.isEntry).code).length;
}

function wasmBytes() {
  const wasm = readFileSync(join(root, "wasm/decider_wasm_bg.wasm"));
  return brotliCompressSync(wasm, { params: { [constants.BROTLI_PARAM_LGWIN]: 24 } }).length;
}

async function starterSeconds(site) {
  const seconds = [];
  // The first load converts it.
  for (let turn = 0; turn < 4; turn++) {
    const page = await site.tab();
    const started = performance.now();
    const outcome = await load(page, "starter");
    if (outcome.code) throw new Error(outcome.message);
    seconds.push((performance.now() - started) / 1000);
    await page.close();
  }
  return seconds.slice(1).sort((a, b) => a - b)[1];
}

/** The tokenizer is read first, and the next file is asked for once it is ready. */
async function fullSizeFigures(site) {
  site.tamper(`const instantiate = WebAssembly.instantiateStreaming;
    WebAssembly.instantiateStreaming = async (...args) => (self.wasm = await instantiate(...args));`);
  const page = await site.tab();
  const tokenizerSeconds = await page.evaluate(
    async ([model, size]) => {
      const times = [];
      const onProgress = ({ loaded }) =>
        (times[loaded > size ? 1 : 0] = times[1] ?? performance.now());
      window.decider = await window.api.Decider.load(model, {
        device: "gpu",
        cache: "off",
        onProgress,
      });
      return (times[1] - times[0]) / 1000;
    },
    [`/models/${fullSize}`, manifest.tokenizer.size],
  );
  const heap = await page
    .workers()[0]
    .evaluate(() => self.wasm.instance.exports.memory.buffer.byteLength);
  const embedding = manifest.embedding.parts.reduce((sum, { record }) => sum + record.size, 0);
  return { tokenizerSeconds, heapBytes: heap - embedding };
}

const profile = mkdtempSync(join(tmpdir(), "decider-profile-"));
const site = await openSite(work, { webgpu: true, profile });
try {
  const starter = await starterSeconds(site);
  const { tokenizerSeconds, heapBytes } = await fullSizeFigures(site);
  const rows = [
    [
      "Main-thread JavaScript, minified, gzip",
      `${((await mainThreadBytes()) / 1e3).toFixed(1)} kB`,
    ],
    ["wasm, brotli", `${(wasmBytes() / 1e6).toFixed(2)} MB`],
    ["wasm heap, 2B model on the GPU, less its embedding", `${(heapBytes / 1e6).toFixed(0)} MB`],
    ["Starter at `q8` ready from storage, on the CPU", `${starter.toFixed(2)} s`],
    ["The 248k tokenizer ready", `${tokenizerSeconds.toFixed(2)} s`],
  ];
  console.log(JSON.stringify(rows));
} finally {
  await site.close();
  rmSync(profile, { recursive: true });
}
