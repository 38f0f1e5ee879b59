/** What converting asks of the Hub and of memory, and the id that it gives a model. */

import { cpSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, inject, onTestFinished, test, vi } from "vitest";
import { startServer } from "./server.ts";
import { BASE, MODEL, useHub } from "./hub.ts";

const hub = useHub();

async function idOf(model, options) {
  const decider = await hub.load(model, options);
  decider.dispose();
  return decider.model.id;
}

async function idInTheBinary(model) {
  const { url, stop } = await startServer(model);
  onTestFinished(stop);
  return (await (await fetch(`${url}/health`)).json()).model_id;
}

test("tensors that lie together are fetched together", async () => {
  await hub.expectAnswers();
  // The base has 20 tensors and a header.
  expect(hub.fetched(BASE).length).toBeLessThanOrEqual(7);
});

test("the starter is fetched in few ranges, several at once, and keeps its id", async () => {
  const isRange = ({ url, headers }) => url.endsWith("/model.safetensors") && headers.range;
  let [open, mostOpen] = [0, 0];
  hub.site.overrides.set("*", (request, response, next) => {
    if (!isRange(request)) return next();
    mostOpen = Math.max(mostOpen, ++open);
    // A request counts as open only until its reply begins, as on a link with a long round trip.
    setTimeout(() => (open--, next()), 100);
  });
  // Policies that were tuned with version 0.1.0 hold this id.
  expect(await idOf("starter", { signal: undefined })).toBe("eb06b1cf36cec36b");
  // The base has 272 tensors.
  expect(hub.site.requests.filter(isRange).length).toBeLessThanOrEqual(272 / 3);
  expect(mostOpen).toBeGreaterThanOrEqual(2);
});

test("a checkpoint has the same id in the package and in the binary", async () => {
  for (const [model, folder, options] of [
    [MODEL, "llama-q8", {}],
    ["gemma/decider", "gemma-q8", {}],
    ["codes/decider", "codes-f32", { quant: "f32" }],
    // The binary converts the tower too, and the package only when it is asked to.
    ["vision/decider", "vision-f32", { quant: "f32" }],
  ]) {
    const expected = await idInTheBinary(join(inject("models"), folder));
    expect(await idOf(model, options), model).toBe(expected);
  }
});

const asJson = (change) => (bytes) => {
  const json = JSON.parse(bytes);
  change(json);
  return JSON.stringify(json);
};

test.each([
  ["lora_alpha", "decider/lora/adapter_config.json", asJson((config) => (config.lora_alpha = 12))],
  ["tokenizer", "decider/tokenizer.json", asJson(({ model }) => (model.merges.length = 10))],
  // The file ends with the final norm, in little-endian floats. This changes a weight's sign.
  ["base", "base/model.safetensors", (bytes) => bytes.with(-1, bytes.at(-1) ^ 0x80)],
])("another %s gives another id", async (_, file, change) => {
  const copy = join(inject("models"), "hub/changed");
  cpSync(join(inject("models"), "hub/micro"), copy, { recursive: true });
  onTestFinished(() => rmSync(copy, { recursive: true }));
  const edit = (file, change) =>
    writeFileSync(join(copy, file), change(readFileSync(join(copy, file))));
  edit(
    "decider/hobson_config.json",
    asJson((config) => (config.base_model = "changed/base")),
  );
  const original = await idOf(MODEL);
  expect(await idOf("changed/decider", { cache: "off" })).toBe(original);
  edit(file, change);
  expect(await idOf("changed/decider", { cache: "off" })).not.toBe(original);
});

test("a model too large for the machine's memory is refused before its weights are fetched", async () => {
  vi.stubEnv("DECIDER_WGPU_MEMORY", "0.00001");
  for (const model of [MODEL, hub.url("/models/llama-q8")]) {
    expect(await hub.refusal(model)).toMatchObject({ code: "model_too_large" });
  }
  const weights = hub.fetched("").filter(({ url }) => /\.(bpk|safetensors)$/.test(url));
  expect(weights).toEqual([]);
});
