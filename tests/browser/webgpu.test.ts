import { afterAll, beforeAll, expect, inject, test } from "vitest";
import { replay, TOLERANCE, under } from "./recorded.ts";
import { ask, load, openSite } from "./site.js";

let site;
beforeAll(async () => {
  site = await openSite(inject("models"), { webgpu: true });
});
afterAll(() => site.close());

test.each([
  ["qwen", "f32", ""],
  ["qwen", "q8", "plain/"],
  ["llama", "q8", "plain/"],
  ["gemma", "f32", "plain/"],
  ["vision", "f32", "png/two"],
])("%s at %s gives the reference's answers", async (family, quant, prefix) => {
  const page = await site.open();
  expect(await load(page, `${family}-${quant}`, { device: "gpu" })).toMatchObject({ kind: "gpu" });
  const chosen = under(family, prefix);
  await replay(chosen, TOLERANCE[quant], (body) => ask(page, body));
});

test.each(["tower", "tower-unified"])(
  "%s gives the oracle's answer to a picture",
  async (family) => {
    const page = await site.open();
    expect(await load(page, `${family}-f32`, { device: "gpu" })).toMatchObject({ kind: "gpu" });
    await replay(under(family, "png/one"), TOLERANCE.codes, (body) => ask(page, body));
  },
);

test("auto takes the CPU over an emulated GPU, and a real one over the CPU", async () => {
  const page = await site.open();
  const emulated = await page.evaluate(
    async () => (await navigator.gpu.requestAdapter()).info.isFallbackAdapter,
  );
  expect(await load(page, "qwen-q8")).toMatchObject({ kind: emulated ? "cpu" : "gpu" });
});
