/** Gemma 4: a table that stays in storage, and version 2 checkpoints. */

import { readFileSync } from "node:fs";
import { afterAll, beforeAll, beforeEach, describe, expect, inject, test } from "vitest";
import { cases, named, replay, TOLERANCE, under } from "./recorded.ts";
import { ask, call, COMMIT, damage, load, manifestOf, openSite } from "./site.js";

let site;
beforeAll(async () => {
  site = await openSite(inject("models"), { webgpu: false });
});
beforeEach(() => site.reset());
afterAll(() => site.close());

async function loaded(model, options = {}) {
  const page = await site.open();
  expect(await load(page, model, options)).toMatchObject({ kind: "cpu" });
  return page;
}
const notices = (page) => page.evaluate(() => window.notices.map(({ code }) => code));
const weightsFetched = () =>
  site.requests.filter(({ method, url }) => method === "GET" && /\.(bpk|safetensors)$/.test(url));

test.each([
  ["gemma-f32", "f32"],
  ["gemma-q8", "q8"],
  ["gemma/decider", "f32"],
])("%s gives the reference's answers at %s", async (model, quant) => {
  const page = await loaded(model, { quant });
  await replay(cases("gemma"), TOLERANCE[quant], (body) => ask(page, body));
});

describe("the per-layer table", () => {
  const plain = under("gemma", "plain/");
  const expectAnswers = (page) => replay(plain, TOLERANCE.f32, (body) => ask(page, body));
  const table = () => manifestOf(inject("models"), "gemma-f32").per_layer_embedding.parts[0].record;

  test("is read from storage by row, in two tabs at once", async () => {
    site.tamper(`const read = FileReaderSync.prototype.readAsArrayBuffer;
      FileReaderSync.prototype.readAsArrayBuffer = function (blob) { self.bytes += blob.size; return read.call(this, blob); };`);
    const [first, second] = [await loaded("gemma-f32"), await site.tab()];
    await load(second, "gemma-f32");
    for (const page of [first, second]) {
      const [worker] = page.workers();
      await worker.evaluate(() => (self.bytes = 0));
      await replay(plain.slice(0, 1), TOLERANCE.f32, (body) => ask(page, body));
      const bytes = await worker.evaluate(() => self.bytes);
      expect(bytes).toBeGreaterThan(0);
      expect(bytes).toBeLessThan(table().size / 2);
    }
  });

  test("heals when it is damaged", async () => {
    const page = await loaded("gemma-f32");
    await damage(page, table().size);
    await load(page, "gemma-f32");
    await expectAnswers(page);
    expect(await notices(page)).toEqual(["repaired"]);
  });

  test.each([
    ["deleted", (page) => call(page, "deleteCached")],
    ["changed", (page) => damage(page, table().size)],
  ])("fails one call if it is %s under the model, which then loads again", async (_, harm) => {
    const page = await loaded("gemma-f32");
    await harm(page);
    expect(await ask(page, plain[0].body)).toMatchObject({ code: "model_unreadable" });
    await expectAnswers(page);
  });

  test("is held in memory without storage", async () => {
    await expectAnswers(await loaded("gemma-f32", { cache: "off" }));
  });

  test.each([
    ["gemma-f32", 60_000],
    ["gemma-f32", 600_000],
    ["gemma/decider", 60_000],
    ["gemma/decider", 600_000],
  ])("of %s outlasts a quota of %i bytes", async (model, quotaSize) => {
    const page = await site.open();
    const devtools = await page.context().newCDPSession(page);
    await devtools.send("Storage.overrideQuotaForOrigin", { origin: site.origin, quotaSize });
    await load(page, model, { quant: "f32" });
    await expectAnswers(page);
    expect(await notices(page)).toEqual(["uncached"]);
  });

  test("does not count against wasm's memory", async () => {
    const manifest = manifestOf(inject("models"), "gemma-f32");
    const [part] = manifest.per_layer_embedding.parts;
    part.offset += 4e9 - part.record.size;
    part.record.size = 4e9;
    site.overrides.set("/models/gemma-f32/manifest.json", JSON.stringify(manifest));
    site.tamper(`Object.defineProperty(navigator, "deviceMemory", { value: 2 });`);
    const page = await site.open();
    const inspect = (options) => call(page, "inspect", "/models/gemma-f32", options);
    expect(await inspect()).toMatchObject({ canRun: true });
    expect(await inspect({ cache: "off" })).toMatchObject({
      canRun: false,
      reason: expect.stringMatching(/4\.0 GB of memory, and 2\.1 GB/),
    });
  });
});

test("a checkpoint too large for the device is refused from its configuration alone", async () => {
  const config = JSON.parse(readFileSync("tests/fixtures/gemma-micro/base/config.json", "utf8"));
  Object.assign(config.text_config, { hidden_size: 16384, intermediate_size: 16384 });
  site.overrides.set(`/hub/gemma/base/resolve/${COMMIT}/config.json`, JSON.stringify(config));
  expect(await load(await site.open(), "gemma/decider")).toMatchObject({
    code: "model_too_large",
    message: expect.stringMatching(/needs \d+\.\d GB of wasm memory, and 3\.4 GB/),
  });
  expect(weightsFetched()).toEqual([]);
});

describe("version 2", () => {
  const GOLDENS = `/hub/codes/decider/resolve/${COMMIT}/golden_vectors.jsonl`;
  const goldensCheck = async (page) =>
    (await page.evaluate(() => window.decider.verify())).checks.find(
      ({ name }) => name === "goldens",
    );

  test.each(["codes-f32", "codes/decider"])("%s gives the oracle's answers", async (model) => {
    const page = await loaded(model, { quant: "f32" });
    await replay(cases("codes"), TOLERANCE.codes, (body) => ask(page, body));
    expect([await goldensCheck(page), await notices(page)]).toMatchObject([{ passed: true }, []]);
  });

  test.each(["tower", "tower-unified"])("%s fetches its tower for an image", async (family) => {
    const page = await loaded(`${family}-f32`);
    const fetches = () => site.requests.filter(({ url }) => url.includes("/vision-")).length;
    await replay(under(family, "text/"), TOLERANCE.codes, (body) => ask(page, body));
    expect([await goldensCheck(page), fetches()]).toMatchObject([
      { passed: true, detail: expect.stringContaining("1 requests with images were left out") },
      0,
    ]);
    await replay(under(family, "png/", "refused/"), TOLERANCE.codes, (body) => ask(page, body));
    expect([await goldensCheck(page), fetches()]).toMatchObject([
      { passed: true, detail: expect.stringContaining("4 of 4") },
      1,
    ]);
  });

  test("a checkpoint's tower is converted only with vision", async () => {
    const one = named("png/one", "tower-large");
    const page = await loaded("tower/decider", { quant: "f32" });
    expect(await ask(page, one.body)).toMatchObject({
      path: ["images"],
      message: expect.stringContaining("`vision: true`"),
    });
    await load(page, "tower/decider", { quant: "f32", vision: true });
    await replay([one], TOLERANCE.codes, (body) => ask(page, body));
    expect(await goldensCheck(page)).toMatchObject({ detail: expect.stringContaining("4 of 4") });
  });

  test("it alone takes a request without a state", async () => {
    const recorded = named("plain/missing-state", "codes");
    const request = JSON.parse(recorded.body);
    const page = await loaded("codes-f32");
    await replay([recorded], TOLERANCE.codes, () => ask(page, request));
    await load(page, "gemma-f32");
    expect(await ask(page, request)).toMatchObject({ code: "invalid_request", path: ["state"] });
  });

  test("a folder's goldens are fetched only to verify it", async () => {
    const page = await loaded("codes-f32");
    const fetches = () => site.requests.filter(({ url }) => url.includes("golden")).length;
    expect(fetches()).toBe(0);
    expect([await goldensCheck(page), fetches()]).toMatchObject([{ passed: true }, 1]);
  });

  test("a conversion that is not stored can be verified too", async () => {
    const page = await loaded("codes/decider", { quant: "f32", cache: "off" });
    expect(await goldensCheck(page)).toMatchObject({ passed: true });
  });

  test("a conversion that misses its own goldens is refused, and not remembered", async () => {
    const lines = readFileSync("tests/fixtures/codes-micro/decider/golden_vectors.jsonl", "utf8");
    const certainOfTheLeast = (key, odds) =>
      key === "probabilities" ? odds.map((p) => Number(p === Math.min(...odds))) : odds;
    site.overrides.set(
      GOLDENS,
      lines.replace(/^.+$/gm, (line) =>
        line.replace(/"probabilities":\[.*?\]/g, (member) =>
          JSON.stringify(JSON.parse(`{${member}}`, certainOfTheLeast)).slice(1, -1),
        ),
      ),
    );
    const page = await site.open();
    for (let tries = 0; tries < 2; tries++) {
      expect(await load(page, "codes/decider")).toMatchObject({
        code: "invalid_model",
        message: expect.stringContaining("mean error"),
      });
    }
    expect(await call(page, "listCached")).toMatchObject([{ complete: false }]);
  });
});
