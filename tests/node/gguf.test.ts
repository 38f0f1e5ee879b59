/** GGUF files and converted folders on the Hub, in the package. */

import { cpSync, mkdirSync, readFileSync, statSync } from "node:fs";
import { join } from "node:path";
import { expect, inject, test } from "vitest";
import { Decider } from "../../web/package/dist/node.js";
import { cases, replay, TOLERANCE } from "../browser/recorded.ts";
import { COMMIT } from "../browser/site.js";
import { MODEL, useHub } from "./hub.ts";

const hub = useHub();
const HALF = "micro/gguf/llama-F16.gguf";
const SIX = "gguf/wide-Q6_K.gguf";
const lines = (file) => readFileSync(file, "utf8").trim().split("\n").map(JSON.parse);

async function expectSix(model) {
  const decider = await hub.load(model);
  const recorded = lines("tests/fixtures/gguf/wide-Q6_K.jsonl");
  await replay(recorded, TOLERANCE.q8, (body) => decider.systemOne(body));
  decider.dispose();
  return hub.notices;
}

test("a file on the Hub is read in ranges, without its decider's adapter or base", async () => {
  const model = `${HALF}#${MODEL}`;
  const { downloadBytes } = await Decider.inspect(model, { hub: hub.url() });
  const own = [`hub/${HALF}`, `hub/${MODEL}/head.safetensors`];
  const [file, head] = own.map((path) => statSync(join(inject("models"), path)).size);
  // The header's vocabulary is not counted, and nor is a tokenizer whose length a page cannot see.
  expect(downloadBytes).toBeGreaterThan(0.9 * file + head);
  expect(downloadBytes).toBeLessThan(file + head);

  await hub.expectAnswers(model);
  expect(hub.fetched(".gguf").map(({ headers }) => Boolean(headers.range))).not.toContain(false);
  expect([hub.fetched("lora/"), hub.fetched("micro/base")]).toEqual([[], []]);
  hub.site.reset();
  await hub.expectAnswers(model);
  expect(hub.site.requests).toEqual([]);
  expect(await Decider.listCached()).toMatchObject([{ source: model, complete: true }]);
});

test("a load that fails goes on from the records that it made", async () => {
  const path = `/hub/micro/gguf/resolve/${COMMIT}/llama-F16.gguf`;
  const ranges = () => hub.fetched(".gguf").map(({ headers }) => headers.range);
  // The header and the embedding come, and the layers do not.
  hub.site.overrides.set(path, (request, response, next) =>
    ranges().length > 2 ? response.writeHead(500).end() : next(),
  );
  const refusal = await hub.refusal(`${HALF}#${MODEL}`, { patience: 0 });
  expect(refusal).toMatchObject({ code: "model_unreadable" });
  const [, embedding] = ranges();
  hub.site.reset();
  await hub.expectAnswers(`${HALF}#${MODEL}`);
  expect(ranges()).not.toContain(embedding);
});

test("a URL has its head beside it, and a second rounding is told", async () => {
  expect(await expectSix(hub.url(`/models/hub/micro/${SIX}?key=a`))).toEqual(["requantized"]);
  expect(hub.site.requests.filter(({ url }) => !url.endsWith("?key=a"))).toEqual([]);
});

test("a site that answers every address with its front page has no head beside the file", async () => {
  hub.site.overrides.set("*", (request, response, next) =>
    request.url.endsWith("F16.gguf")
      ? next()
      : response.writeHead(200, { "content-type": "text/html" }).end("<!doctype html>"),
  );
  expect((await hub.refusal(hub.url(`/models/hub/${HALF}`))).message).toContain("only a torso");
  expect((await hub.refusal(hub.url("/other.gguf"))).message).toContain("a web page came");
});

test("a path is read again when its file changes", async () => {
  const folder = join(hub.cache, "own #1");
  mkdirSync(folder);
  cpSync("tests/fixtures/gguf", folder, { recursive: true });
  const path = join(folder, "wide-Q6_K.gguf");
  expect([await expectSix(path), await expectSix(path)]).toEqual([["requantized"], []]);
  cpSync(join(folder, "llama-BF16.gguf"), path);
  expect(await hub.refusal(path)).toMatchObject({ code: "invalid_model" });
  await hub.expectAnswers(`${path}#${MODEL}`);
});

test("a converted folder on the Hub is downloaded as it is, with its tower on demand", async () => {
  const calibrated = await hub.load("published/calibrated");
  expect(calibrated.model.quant).toBe("q4");
  expect((await calibrated.verify()).checks.map(({ passed }) => passed)).toEqual([
    true,
    true,
    true,
    null,
  ]);
  calibrated.dispose();

  const decider = await hub.load("published/vision");
  expect([decider.model.vision, hub.fetched("vision-000.bpk")]).toEqual([true, []]);
  decider.dispose();
  hub.site.reset();
  const stored = await hub.load("published/vision");
  expect(hub.site.requests).toEqual([]);
  await replay(cases("vision").slice(1, 2), TOLERANCE.f32, (body) => stored.systemOne(body));
  stored.dispose();
  expect(hub.fetched(`published/vision/resolve/${COMMIT}/vision-000.bpk`)).toHaveLength(1);
});
