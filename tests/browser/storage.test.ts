/** Downloads, conversions and storage, on networks and disks that fail. */

import { readFileSync, statSync } from "node:fs";
import { afterAll, beforeAll, beforeEach, expect, inject, test, vi } from "vitest";
import { cases, replay, TOLERANCE, under } from "./recorded.ts";
import { ask, call, COMMIT, damage, load, manifestOf, openSite } from "./site.js";

const WEIGHTS = "/models/qwen-f32/weights-000.bpk";
const BASE = `/hub/micro/base/resolve/${COMMIT}/model.safetensors`;
const HUB = { hub: "/hub" };
const file = (url) => readFileSync(url.replace("/models", inject("models")));
const folderBytes = (name) =>
  ["tokenizer.json", "embedding-000.bpk", "weights-000.bpk"].reduce(
    (sum, file) => sum + statSync(`${inject("models")}/${name}/${file}`).size,
    0,
  );

let site;
beforeAll(async () => {
  site = await openSite(inject("models"), { webgpu: false });
});
beforeEach(() => site.reset());
afterAll(() => site.close());

const fetched = (part) =>
  site.requests.filter(({ url }) => url.includes(part) && !url.endsWith(".index.json"));
const notices = (page) => page.evaluate(() => window.notices.map(({ code }) => code));

async function expectAnswers(page, model = "qwen-f32", options = {}) {
  expect(await load(page, model, options)).toMatchObject({ kind: "cpu" });
  const [family, tolerance] =
    model === "qwen-f32" ? ["qwen", TOLERANCE.f32] : ["llama", TOLERANCE.q8];
  const plain = under(family, "plain/");
  await replay(plain, tolerance, (body) => ask(page, body));
}

/** Sends the next `count` bytes of the weights, then calls `then` with the response. */
const partly = (count, then) => (request, response) => {
  const whole = file(WEIGHTS);
  const from = Number(/\d+/.exec(request.headers.range ?? "0")[0]);
  response.writeHead(from ? 206 : 200, { "content-length": whole.length - from });
  response.write(whole.subarray(from, from + count), () => then(response));
};
const cut = (response) => setTimeout(() => response.destroy(), 100);

test("inspect gives the size first, and a stored model loads with no network", async () => {
  const [page, bytes] = [await site.open(), folderBytes("qwen-f32")];
  const inspect = (options) => call(page, "inspect", "/models/qwen-f32", options);
  expect(await inspect()).toMatchObject({
    quant: "f32",
    bytes,
    downloadBytes: bytes,
    cachedBytes: 0,
    cached: false,
    canRun: true,
    fitsStorage: true,
  });
  expect(await inspect({ device: "gpu" })).toMatchObject({
    canRun: false,
    reason: expect.stringContaining("adapter"),
  });
  expect(fetched(".bpk")).toEqual([]);

  await expectAnswers(page);
  expect(await page.evaluate(() => window.progress.at(-1))).toEqual({
    phase: "download",
    loaded: bytes,
    total: bytes,
  });
  site.reset();
  expect(await inspect()).toMatchObject({ downloadBytes: 0, cachedBytes: bytes, cached: true });
  await expectAnswers(page);
  expect(await page.evaluate(() => window.progress.at(-1))).toEqual({
    phase: "load",
    loaded: bytes,
    total: bytes,
  });
  expect([...fetched("/models/"), ...fetched("safetensors")]).toEqual([]);
});

test("stored models are listed and deleted", async () => {
  const page = await site.open();
  for (const model of ["qwen-q8", "qwen-q4"]) await load(page, model);
  await load(page, "llama-q8", { cache: "off" });
  const listed = await call(page, "listCached");
  expect(listed).toMatchObject(
    ["q4", "q8"].map((quant) => ({
      source: `${site.origin}/models/qwen-${quant}/`,
      quant,
      complete: true,
    })),
  );
  expect(listed[0].bytes).toBeGreaterThan(folderBytes("qwen-q4"));
  expect(await call(page, "deleteCached", "../nothing")).toBe(0);
  expect(await call(page, "deleteCached", listed[0].key)).toBe(1);
  expect(await call(page, "listCached")).toEqual([listed[1]]);
  expect(await call(page, "deleteCached")).toBe(1);
  expect(await call(page, "listCached")).toEqual([]);
});

test("refresh takes the model that is at the address now, and drops the old files", async () => {
  const page = await site.open();
  await load(page, "qwen-q8");
  for (const name of ["manifest.json", "embedding-000.bpk", "weights-000.bpk"]) {
    site.overrides.set(`/models/qwen-q8/${name}`, file(`/models/qwen-q4/${name}`));
  }
  for (const [cache, quant] of [
    ["use", "q8"],
    ["refresh", "q4"],
    ["use", "q4"],
  ]) {
    await load(page, "qwen-q8", { cache });
    expect(await page.evaluate(() => window.decider.model.quant)).toBe(quant);
  }
  expect((await call(page, "listCached"))[0].bytes).toBeLessThan(folderBytes("qwen-q8"));
});

test("after a tab closes mid-file, only what is missing is fetched", async () => {
  const arrived = 1 << 19;
  expect(file(WEIGHTS).length).toBeGreaterThan(arrived);
  site.overrides.set(
    WEIGHTS,
    partly(arrived, () => undefined),
  );
  const first = await site.open();
  load(first, "qwen-f32").catch(() => undefined);
  await first.waitForFunction((least) => window.progress?.at(-1)?.loaded >= least, arrived);
  const second = await site.tab();
  await first.close();
  expect(await call(second, "listCached")).toMatchObject([{ complete: false }]);

  site.reset();
  await expectAnswers(second);
  expect(fetched(".bpk").map(({ url, headers }) => [url, headers.range])).toEqual([
    [WEIGHTS, `bytes=${arrived}-${file(WEIGHTS).length - 1}`],
  ]);
});

test("a connection that drops again and again is resumed", async () => {
  site.overrides.set(WEIGHTS, partly(Math.ceil(file(WEIGHTS).length / 6), cut));
  await expectAnswers(await site.open());
  expect(fetched(WEIGHTS).length).toBeGreaterThanOrEqual(6);
});

test("a server that ignores ranges is read from the start", async () => {
  site.overrides.set(WEIGHTS, (request, response) => {
    if (request.headers.range) response.end(file(WEIGHTS));
    else partly(50_000, cut)(request, response);
  });
  await expectAnswers(await site.open());
  expect(fetched(WEIGHTS)).toHaveLength(2);
});

test("a page of HTML and a flipped byte are refused and not remembered", async () => {
  const [page, flipped] = [await site.open(), file(WEIGHTS)];
  flipped[99_999] ^= 1;
  for (const body of ["<html>Sign in to this network</html>", flipped]) {
    site.overrides.set(WEIGHTS, body);
    expect(await load(page, "qwen-f32")).toMatchObject({ code: "model_damaged" });
  }
  site.reset();
  await expectAnswers(page);
});

test("a damaged stored file heals", async () => {
  const page = await site.open();
  await load(page, "qwen-f32");
  await damage(page, file(WEIGHTS).length);
  site.reset();
  await expectAnswers(page);
  expect([fetched("/models/").map(({ url }) => url), await notices(page)]).toEqual([
    [WEIGHTS],
    ["repaired"],
  ]);
});

test("two tabs that start together fetch once", async () => {
  const pages = [await site.open(), await site.tab()];
  const waiting = () =>
    Promise.any(
      pages.map((page) => page.waitForFunction(() => window.progress?.[0]?.phase === "wait")),
    );
  site.overrides.set(WEIGHTS, (request, response, next) => waiting().then(next));
  await Promise.all(pages.map((page) => expectAnswers(page)));
  expect(fetched(WEIGHTS)).toHaveLength(1);
});

test.each(["qwen-f32", "micro/decider"])(
  "with a full quota %s loads uncached and says so",
  async (model) => {
    const page = await site.open();
    const devtools = await page.context().newCDPSession(page);
    await devtools.send("Storage.overrideQuotaForOrigin", {
      origin: site.origin,
      quotaSize: 60_000,
    });
    await expectAnswers(page, model);
    expect([await notices(page), await call(page, "listCached")]).toEqual([["uncached"], []]);
  },
);

test("with no storage and no crypto.subtle, a model still loads", async () => {
  site.tamper("delete WorkerNavigator.prototype.storage; delete Crypto.prototype.subtle;");
  const page = await site.open();
  await expectAnswers(page);
  expect(await notices(page)).toEqual(["uncached"]);
});

test.each([
  ["the manifest", "/models/qwen-f32", "/models/qwen-f32/manifest.json"],
  ["a download", "/models/qwen-f32", WEIGHTS],
  ["a conversion", "micro/decider", BASE],
])(
  "an abort during %s rejects, hangs up, and leaves a model that loads",
  async (_, model, held) => {
    const page = await site.open();
    let hungUp = false;
    site.overrides.set(held, (request, response) => {
      response.on("close", () => (hungUp = true));
      void page.evaluate(() => window.stop.abort());
    });
    const outcome = await page.evaluate((model) => {
      const { signal } = (window.stop = new AbortController());
      return window.api.Decider.load(model, { hub: "/hub", signal }).catch((error) => error.name);
    }, model);
    expect(outcome).toBe("AbortError");
    await vi.waitFor(() => expect(hungUp).toBe(true), 60_000);
    expect(site.requests.at(-1).url).toBe(held);
    site.reset();
    await expectAnswers(page, model.replace("/models/", ""));
  },
);

test("a Hub id is converted from ranges, as the binary converts it, and then needs no network", async () => {
  const page = await site.open();
  const inspection = await call(page, "inspect", "micro/decider", HUB);
  expect(inspection).toMatchObject({ name: "decider", quant: "q8", cached: false, canRun: true });
  expect(inspection.bytes / folderBytes("llama-q8")).toBeCloseTo(1, 0);
  expect(
    site.requests.filter(({ method, url }) => method === "GET" && url.endsWith("safetensors")),
  ).toEqual([]);

  await expectAnswers(page, "micro/decider", { token: "secret" });
  expect(
    fetched(BASE).every(
      ({ headers }) => headers.range && headers.authorization === "Bearer secret",
    ),
  ).toBe(true);
  const [progress, id] = await page.evaluate(() => [window.progress, window.decider.model.id]);
  expect(progress.findLast(({ phase }) => phase === "convert")).toEqual({
    phase: "convert",
    loaded: inspection.downloadBytes,
    total: inspection.downloadBytes,
  });

  site.reset();
  await expectAnswers(page, "micro/decider");
  expect(fetched("/hub/")).toEqual([]);
  await load(page, "llama-q8");
  expect(await page.evaluate(() => window.decider.model.id)).toBe(id);
});

test("a conversion continues after a failure, and remakes only a damaged record", async () => {
  const page = await site.open();
  const ranges = () => new Set(fetched(BASE).map(({ headers }) => headers.range));
  // The header takes two requests, and the embedding, which is a record of its own, the third.
  site.overrides.set(BASE, (request, response, next) =>
    ranges().size <= 3 ? next() : response.writeHead(403).end(),
  );
  expect(await load(page, "micro/decider")).toMatchObject({
    code: "model_unreadable",
    message: expect.stringMatching(/403.*token/),
  });
  const embedding = [...ranges()][2];
  site.reset();
  await expectAnswers(page, "micro/decider");
  expect(ranges()).not.toContain(embedding);

  await damage(page, file("/models/llama-q8/embedding-000.bpk").length);
  site.reset();
  await expectAnswers(page, "micro/decider");
  expect([ranges().size, ranges().has(embedding), await notices(page)]).toEqual([
    3,
    true,
    ["repaired"],
  ]);
});

test("what cannot be loaded from the Hub is named", async () => {
  const page = await site.open();
  expect((await load(page, "models/qwen-q8")).message).toContain('write "./models/qwen-q8"');
  site.overrides.set(BASE, "the whole file");
  expect((await load(page, "micro/decider")).message).toContain("ignores range requests");
});

test("a model too large for the device is refused before its download", async () => {
  const manifest = manifestOf(inject("models"), "qwen-q8");
  manifest.records[0].size = 4e9;
  site.overrides.set("/models/qwen-q8/manifest.json", JSON.stringify(manifest));
  const refusal = await load(await site.open(), "qwen-q8");
  expect(refusal).toMatchObject({
    code: "model_too_large",
    message: expect.stringContaining("4.0 GB"),
  });
  expect(fetched(".bpk")).toEqual([]);
});

test("the starter is converted in the worker and gives the reference's answers", async () => {
  const page = await site.open();
  expect(await load(page, "starter")).toMatchObject({ kind: "cpu" });
  expect(fetched("/package/starter/adapter_model.safetensors")).toHaveLength(1);
  await replay(cases("starter").slice(0, 4), TOLERANCE.trained, (body) => ask(page, body));
  expect(await page.evaluate(() => window.notices)).toEqual([]);
  const { checks } = await page.evaluate(() => window.decider.verify());
  expect(checks.map(({ passed }) => passed)).toEqual([true, true, null, true]);
});
