/** The part of `browser.py` that drives Chromium and Node: `node browser.js WORK TOKENS RUNS`. */

/* global console, performance, process */

import { readFileSync } from "node:fs";
import { join } from "node:path";
import { openSite } from "../../tests/browser/site.js";

const [work, tokens, runs] = process.argv.slice(2);

/** Times this project's package. It runs in a page, or in Node with another `entry` and `model`. */
async function ours({ device, threads, tokens, runs, entry, model }) {
  const { benchmark } = await import(entry ?? "/package/dist/index.js");
  const options = { device, threads, workloads: [tokens], runs };
  const report = await benchmark(model ?? "/models/starter-q4", options);
  if (device === "cpu" && report.device.threads !== threads) throw new Error("threads are missing");
  return report.workloads[0].median_ms / 1000;
}

async function onnxRuntime({ device, threads, tokens, runs, decoder }) {
  const ort = await import(`/ort/ort.${device === "gpu" ? "webgpu" : "wasm"}.min.mjs`);
  ort.env.wasm.numThreads = threads;
  const url = `/models/onnx-${device}/model.onnx`;
  const session = await ort.InferenceSession.create(url, {
    executionProviders: [device === "gpu" ? "webgpu" : "wasm"],
    externalData: [{ path: "model.onnx.data", data: `${url}.data` }],
  });
  if (ort.env.wasm.numThreads !== threads) throw new Error("onnxruntime's threads are missing");
  const integers = (value) =>
    new ort.Tensor("int64", BigInt64Array.from({ length: tokens }, value), [1, tokens]);
  const empty = [1, decoder.num_key_value_heads, 0, decoder.head_size];
  const input = (name) =>
    name.startsWith("past")
      ? new ort.Tensor("float32", [], empty)
      : integers((_, index) => BigInt(name === "attention_mask" ? 1 : index));
  const feeds = Object.fromEntries(session.inputNames.map((name) => [name, input(name)]));

  const seconds = [];
  for (let run = 0; run <= runs; run++) {
    const started = performance.now();
    const { hidden_states } = await session.run(feeds, ["hidden_states"]);
    seconds.push((performance.now() - started) / 1000);
    if (!hidden_states.data.every(Number.isFinite)) throw new Error("onnxruntime gave NaN");
  }
  return seconds.slice(1).sort((a, b) => a - b)[Math.ceil(runs / 2) - 1];
}

const ort = join(process.env.ONNXRUNTIME_WEB, "dist");
const site = await openSite(work, { webgpu: true, folders: { ort }, isolated: true });
const inNode = { entry: "../../web/package/dist/node.js", model: join(work, "starter-q4") };
const results = [];
try {
  for (const [device, threads] of [
    ["cpu", 1],
    ["cpu", 2],
    ["gpu", 1],
  ]) {
    const config = JSON.parse(readFileSync(join(work, `onnx-${device}/genai_config.json`), "utf8"));
    const settings = {
      device,
      threads,
      tokens: Number(tokens),
      // An emulated GPU takes a minute a run.
      runs: device === "gpu" ? 1 : Number(runs),
      decoder: config.model.decoder,
    };
    results.push({
      device,
      threads,
      node: device === "cpu" ? await ours({ ...settings, ...inNode }) : null,
      chromium: await (await site.open()).evaluate(ours, settings),
      peer: await (await site.open()).evaluate(onnxRuntime, settings),
    });
    // This closes the peer's page, whose threads could take time from the next run.
    await site.open();
  }
} finally {
  await site.close();
}
console.log(JSON.stringify(results));
