/** `mini` in a page and in Node, with no Hub. */

import { mkdtempSync, rmSync, statSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { expect, inject, onTestFinished, test, vi } from "vitest";
import { Decider } from "../../web/package/dist/node.js";
import { replayTwin, twinCases } from "./recorded.ts";
import { ask, call, load, openSite } from "./site.js";

const ASSETS = ["head.safetensors", "model.safetensors", "tokenizer.txt"].map(
  (file) => `/package/mini/${file}`,
);
const bytesOf = (urls) => urls.reduce((sum, url) => sum + statSync(`web${url}`).size, 0);

async function start(webgpu = false) {
  const site = await openSite(inject("models"), { webgpu });
  onTestFinished(() => site.close());
  const fetched = (pattern) =>
    site.requests.map(({ url }) => url).filter((url) => pattern.test(url));
  return { site, page: await site.open(), fetched };
}

test("a first visit fetches three assets and nothing from a Hub, and the next fetches none", async () => {
  const { site, page, fetched } = await start();
  expect(await call(page, "inspect", "mini", { hub: "/hub" })).toMatchObject({
    cached: false,
    canRun: true,
    downloadBytes: bytesOf(ASSETS),
  });
  expect(await load(page, "mini")).toMatchObject({ kind: "cpu" });
  expect(fetched(/^\/hub|\.(safetensors|txt)$/).sort()).toEqual(ASSETS);
  const { progress, notices } = await page.evaluate(() => ({ progress, notices }));
  expect(notices).toEqual([]);
  expect(progress.findLast(({ phase }) => phase === "convert")).toMatchObject({
    loaded: bytesOf(ASSETS),
    total: bytesOf(ASSETS),
  });
  await replayTwin(twinCases(), (request) => ask(page, request));
  const { checks } = await page.evaluate(() => window.decider.verify());
  expect(checks.map(({ passed }) => passed)).toEqual([true, true, true, null]);

  site.reset();
  const again = await site.tab();
  expect(await load(again, "mini")).toMatchObject({ kind: "cpu" });
  expect(fetched(/^\/hub|\.(safetensors|txt)$/)).toEqual([]);
  const [stored] = await call(again, "listCached");
  expect(stored).toMatchObject({ source: "mini", complete: true });
  expect(stored.bytes, "the checkpoint is not kept beside the model").toBeLessThan(30e6);
});

test("weights that are not the package's are refused", async () => {
  const { site, page } = await start();
  site.overrides.set(ASSETS[1], (_, response) => response.end(Buffer.alloc(bytesOf([ASSETS[1]]))));
  const { code, message } = await load(page, "mini");
  expect([code, message]).toEqual(["model_unreadable", expect.stringContaining(ASSETS[1])]);
  site.reset();
  expect(await load(page, "mini")).toMatchObject({ kind: "cpu" });
});

test("on WebGPU it gives the twin's answers", async () => {
  const { page } = await start(true);
  const options = { device: "gpu", kernel: "rolled-f32" };
  expect(await load(page, "mini", options)).toMatchObject({ kind: "gpu" });
  const few = twinCases().filter(({ name }) => ["routing", "five-stars"].includes(name));
  await replayTwin(few, (request) => ask(page, request));
});

test("in Node it has the binary's id, and the twin's answers", async () => {
  const cache = mkdtempSync(join(tmpdir(), "decider-mini-"));
  vi.stubEnv("DECIDER_WGPU_CACHE", cache);
  onTestFinished(() => {
    vi.unstubAllEnvs();
    rmSync(cache, { recursive: true });
  });
  const [converted, own] = await Promise.all(
    [join(inject("models"), "mini-q8"), "mini"].map((model) => Decider.load(model)),
  );
  onTestFinished(() => [converted, own].forEach((decider) => decider.dispose()));
  expect(own.model.id).toBe(converted.model.id);
  await replayTwin(twinCases().slice(0, 4), (request) => own.systemOne(request));
});
