/** The part of `browser.py` that drives Chromium: `node browser.js WORK TOKENS RUNS`. */

/* global console, performance, process */

import { readFileSync } from "node:fs";
import { join } from "node:path";
import { openSite } from "../../tests/browser/site.js";

const [work, tokens, runs] = process.argv.slice(2);

async function ours({ device, tokens, runs }) {
  const { benchmark } = await import("/package/dist/bench.js");
  const report = await benchmark("/models/starter-q4", { device, workloads: [tokens], runs });
  return report.workloads[0].median_ms / 1000;
}

async function onnxRuntime({ device, tokens, runs, decoder }) {
  const ort = await import(`/ort/ort.${device === "gpu" ? "webgpu" : "wasm"}.min.mjs`);
  ort.env.wasm.numThreads = 1;
  const url = `/models/onnx-${device}/model.onnx`;
  const session = await ort.InferenceSession.create(url, {
    executionProviders: [device === "gpu" ? "webgpu" : "wasm"],
    externalData: [{ path: "model.onnx.data", data: `${url}.data` }],
  });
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
const site = await openSite(work, { webgpu: true, folders: { ort } });
const results = {};
try {
  for (const device of ["cpu", "gpu"]) {
    const config = JSON.parse(readFileSync(join(work, `onnx-${device}/genai_config.json`), "utf8"));
    const settings = {
      device,
      tokens: Number(tokens),
      // An emulated GPU takes a minute a run.
      runs: device === "gpu" ? 1 : Number(runs),
      decoder: config.model.decoder,
    };
    results[device] = {
      ours: await (await site.open()).evaluate(ours, settings),
      peer: await (await site.open()).evaluate(onnxRuntime, settings),
    };
  }
} finally {
  await site.close();
}
console.log(JSON.stringify(results));
