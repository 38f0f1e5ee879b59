/** `mini` beside the starter and transformers.js, in Chromium on one thread: `node mini.js WORK`. */

/* global Buffer, console, fetch, performance, process, window */

import { existsSync, mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { gzipSync } from "node:zlib";
import { load, openSite } from "../../tests/browser/site.js";

const [work] = process.argv.slice(2);
const PACKAGE = join(import.meta.dirname, "../../web/package");
const HUB = process.env.HF_ENDPOINT ?? "https://huggingface.co";
/** The encoder that `mini` was trained from, as transformers.js runs it at eight bits. */
const PEER = "Xenova/all-MiniLM-L6-v2";
const PEER_FILES = [
  "config.json",
  "tokenizer.json",
  "tokenizer_config.json",
  "onnx/model_quantized.onnx",
];
const WORDS =
  `I watched the whole thing twice and still think the second half makes no sense, but the
  music was lovely and my sister laughed at every single joke in it`.split(/\s+/);
const QUESTIONS = Object.values(
  JSON.parse(readFileSync(join(PACKAGE, "../extension/src/core/presets.json"), "utf8")),
).map(({ question }) => question);
const [ROUNDS, RUNS] = [3, 5];

const median = (values) => values.toSorted((a, b) => a - b)[values.length >> 1];

/** Comments that are rotations of the same thirty words, so that none is ever cached. */
function comments(round) {
  return Array.from({ length: RUNS + 1 }, (_, run) => {
    const first = round * (RUNS + 1) + run;
    return [...WORDS.slice(first), ...WORDS.slice(0, first)].join(" ");
  });
}

async function timeOurs({ states, questions }) {
  const asked = Object.fromEntries(questions.map((text) => [text, window.api.noul(text)]));
  const times = [];
  for (const state of states) {
    const started = performance.now();
    await window.decider.systemOne({ state, questions: asked });
    times.push(performance.now() - started);
  }
  return times;
}

/** Times the peer on the comment and the question as a pair, the same tokens that `mini` reads. */
async function timePeer({ states, questions: [question], peer }) {
  const { AutoModel, AutoTokenizer, env } =
    await import("/modules/@huggingface/transformers/dist/transformers.js");
  Object.assign(env, { allowLocalModels: true, allowRemoteModels: false, useBrowserCache: false });
  env.localModelPath = "/models/";
  Object.assign(env.backends.onnx.wasm, {
    numThreads: 1,
    wasmPaths: "/modules/onnxruntime-web/dist/",
  });
  window.peer ??= [
    await AutoTokenizer.from_pretrained(peer),
    await AutoModel.from_pretrained(peer, { dtype: "q8", device: "wasm" }),
  ];
  const [[tokenizer, model], times] = [window.peer, []];
  for (const state of states) {
    const started = performance.now();
    const { last_hidden_state } = await model(tokenizer(state, { text_pair: question }));
    times.push(performance.now() - started);
    if (!last_hidden_state.data.every(Number.isFinite)) throw new Error("the peer gave NaN");
  }
  return times;
}

async function fetchPeer() {
  for (const file of PEER_FILES.filter((file) => !existsSync(join(work, PEER, file)))) {
    const reply = await fetch(`${HUB}/${PEER}/resolve/main/${file}`);
    if (!reply.ok) throw new Error(`${reply.url} answered ${reply.status}`);
    mkdirSync(dirname(join(work, PEER, file)), { recursive: true });
    writeFileSync(join(work, PEER, file), Buffer.from(await reply.arrayBuffer()));
  }
}

/** A new tab with `model` loaded, and the milliseconds that loading took. */
async function loaded(site, model) {
  const page = await site.tab();
  const started = performance.now();
  const outcome = await load(page, model, { device: "cpu" });
  if (outcome.code) throw new Error(outcome.message);
  return { page, time: performance.now() - started };
}

function row(what, peer, ours, theirs) {
  const cells = [ours, theirs].map((time) => `${time.toFixed(0)} ms`).join(" | ");
  console.log(`| ${what} | ${peer} | ${cells} | ${(theirs / ours).toFixed(1)}× |`);
}

await fetchPeer();
const profile = mkdtempSync(join(tmpdir(), "decider-mini-"));
const folders = { modules: process.env.TRANSFORMERS_JS };
const site = await openSite(work, { webgpu: false, folders, profile });
try {
  const mini = await loaded(site, "mini");
  const files = new Set(site.requests.map(({ url }) => url).filter((url) => url !== "/"));
  const contents = [...files].map((url) => readFileSync(join(PACKAGE, "..", url)));
  const megabytes = (all) => (all.reduce((sum, bytes) => sum + bytes.length, 0) / 1e6).toFixed(1);
  const sizes = `${megabytes(contents.map((it) => gzipSync(it)))} MB with gzip, ${megabytes(contents)} without`;
  console.log(`A first visit: ${sizes}, ready in ${mini.time.toFixed(0)} ms\n`);

  const pages = { mini: mini.page, starter: (await loaded(site, "starter-q8")).page };
  pages.peer = await site.tab();
  const [one, six] = [QUESTIONS.slice(0, 1), QUESTIONS];
  const times = {};
  // A shared machine's speed drifts, so the engines take turns. Each turn's first run warms up.
  for (let round = 0; round < ROUNDS; round++) {
    for (const [name, questions] of [
      ["mini", one],
      ["peer", one],
      ["starter", one],
      ["mini", six],
      ["starter", six],
    ]) {
      const states = comments(round).map((text) => (questions === six ? `${text}.` : text));
      const time = name === "peer" ? timePeer : timeOurs;
      const found = await pages[name].evaluate(time, { states, questions, peer: PEER });
      (times[`${name} ${questions.length}`] ??= []).push(...found.slice(1));
    }
  }
  for (const page of Object.values(pages)) await page.close();
  for (let round = 0; round < ROUNDS; round++) {
    for (const [name, model] of Object.entries({ mini: "mini", starter: "starter-q8" })) {
      const { page, time } = await loaded(site, model);
      (times[`${name} ready`] ??= []).push(time);
      await page.close();
    }
  }

  const pair = (ours, theirs) => [ours, theirs].map((key) => median(times[key]));
  console.log("| Workload | Peer | `mini` | Peer's | Ratio |\n| --- | --- | --- | --- | --- |");
  row("One question", "The starter", ...pair("mini 1", "starter 1"));
  row("Six questions", "The starter", ...pair("mini 6", "starter 6"));
  row("One question", "transformers.js", ...pair("mini 1", "peer 1"));
  row("Ready from storage", "The starter", ...pair("mini ready", "starter ready"));
} finally {
  await site.close();
  rmSync(profile, { recursive: true });
}
