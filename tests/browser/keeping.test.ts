/** What a page tells the Hub, how it keeps its models, and one memory budget wherever they go. */

import { afterAll, beforeAll, beforeEach, expect, inject, test } from "vitest";
import { replay, TOLERANCE, under } from "./recorded.ts";
import { RELEASED_ID, releasedFolder } from "./released.js";
import { ask, call, load, manifestOf, openSite } from "./site.js";

let site;
beforeAll(async () => {
  site = await openSite(inject("models"), { webgpu: true });
});
beforeEach(() => site.reset());
afterAll(() => site.close());

const CPU = { device: "cpu" };
const requested = (pattern) => site.requests.filter(({ url }) => pattern.test(url));
const getter = (owner, name, value) =>
  `Object.defineProperty(${owner}.prototype, "${name}", { get: () => ${value} });`;

async function setQuota(page, quotaSize) {
  const devtools = await page.context().newCDPSession(page);
  await devtools.send("Storage.overrideQuotaForOrigin", { origin: site.origin, quotaSize });
}

test("no request for a model carries a Referer", async () => {
  const page = await site.open();
  for (const model of ["micro/decider", "llama-q8"]) {
    expect(await load(page, model, CPU)).toMatchObject({ kind: "cpu" });
  }
  const referers = requested(/^\/(hub|models)\//).map(({ headers }) => headers.referer);
  expect(new Set(referers)).toEqual(new Set([undefined]));
});

test.each(["micro/decider", "llama-q8"])(
  "the page asks for persistence when it stores %s, and does not wait for the answer",
  async (model) => {
    const page = await site.open();
    await page.evaluate(() => {
      window.asked = 0;
      // Firefox settles this only when its user has answered a prompt.
      StorageManager.prototype.persist = () => new Promise(() => window.asked++);
    });
    const asked = () => page.evaluate(() => window.asked);
    expect(await load(page, model, { ...CPU, cache: "off" })).toMatchObject({ kind: "cpu" });
    expect(await asked()).toBe(0);
    expect(await load(page, model, CPU)).toMatchObject({ kind: "cpu" });
    await expect.poll(asked, { timeout: 10_000 }).toBeGreaterThan(0);
  },
);

test("what version 0.1.0 stored loads with no request, and keeps its id", async () => {
  const page = await site.open();
  const { name, files } = releasedFolder(`${site.origin}/hub`);
  const store = async ([name, files]) => {
    let folder = await navigator.storage.getDirectory();
    for (const level of ["decider-wgpu", name]) {
      folder = await folder.getDirectoryHandle(level, { create: true });
    }
    for (const [file, bytes] of files) {
      const handle = await folder.getFileHandle(file, { create: true });
      await new Blob([Uint8Array.fromBase64(bytes)]).stream().pipeTo(await handle.createWritable());
    }
  };
  await page.evaluate(store, [
    name,
    files.map(([file, bytes]) => [file, bytes.toString("base64")]),
  ]);

  expect(await call(page, "listCached")).toMatchObject([{ key: name, complete: true }]);
  expect(await load(page, "micro/decider", CPU)).toMatchObject({ kind: "cpu" });
  await replay(under("llama", "plain/"), TOLERANCE.q8, (body) => ask(page, body));
  expect(await page.evaluate(() => window.decider.model.id)).toBe(RELEASED_ID);
  expect(requested(/^\/hub\//)).toEqual([]);
});

// The manifests below claim sizes that their files lack. So a load that passes the budget goes on to
// fail with `model_damaged`.

test("a table that fits only in storage is too large when storage is full", async () => {
  const manifest = manifestOf(inject("models"), "gemma-q8");
  const [table] = manifest.per_layer_embedding.parts;
  table.offset += 3e9;
  table.record.size += 3e9;
  site.overrides.set("/models/gemma-q8/manifest.json", JSON.stringify(manifest));
  site.tamper(getter("WorkerNavigator", "deviceMemory", 2));
  const loadWithQuota = async (bytes) => {
    const page = await site.open();
    await setQuota(page, bytes);
    return load(page, "gemma-q8", CPU);
  };
  // With the first quota storage cannot be opened, and with the second it fills at the tokenizer.
  for (const bytes of [1, 5000]) {
    expect(await loadWithQuota(bytes), `${bytes}`).toMatchObject({ code: "model_too_large" });
  }
  expect(requested(/\.bpk$/)).toEqual([]);
  expect(await loadWithQuota(1e11)).toMatchObject({ code: "model_damaged" });
});

test("weights that fit only on the GPU are too large when the CPU takes over", async () => {
  const manifest = manifestOf(inject("models"), "qwen-q8");
  manifest.records[0].size = 4e9;
  site.overrides.set("/models/qwen-q8/manifest.json", JSON.stringify(manifest));
  const hardware =
    getter("GPUAdapterInfo", "isFallbackAdapter", false) +
    getter("WorkerNavigator", "deviceMemory", 8);
  site.tamper(`${hardware}
    const { createShaderModule } = GPUDevice.prototype;
    GPUDevice.prototype.createShaderModule = function (shader) {
      return createShaderModule.call(this, { ...shader, code: "not wgsl" });
    };`);
  const page = await site.open();
  expect(await call(page, "inspect", "/models/qwen-q8")).toMatchObject({
    canRun: true,
    device: { kind: "gpu" },
  });
  expect(await load(page, "qwen-q8")).toMatchObject({ code: "model_too_large" });
  expect(requested(/\.bpk$/)).toEqual([]);
});
