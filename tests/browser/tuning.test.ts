/** Choosing the GPU's kernel and the device by measurement, with the starter on SwiftShader. */

import { afterAll, beforeAll, beforeEach, expect, inject, test } from "vitest";
import { ask, call, load, openSite } from "./site.js";

let site;
beforeAll(async () => {
  site = await openSite(inject("models"), { webgpu: true });
});
beforeEach(() => site.reset());
afterAll(() => site.close());

/** Worker code that runs `plant(shader, device, kernel)` on each shader, with the kernel on trial. */
const onShader = (plant) => `{
  const { write } = FileSystemSyncAccessHandle.prototype;
  FileSystemSyncAccessHandle.prototype.write = function (bytes, options) {
    const text = bytes.length < 1e4 ? new TextDecoder().decode(bytes) : "";
    if (text.includes('"trying"')) self.trying = JSON.parse(text).records.at(-1).trying;
    return write.call(this, bytes, options);
  };
  const { createShaderModule } = GPUDevice.prototype;
  GPUDevice.prototype.createShaderModule = function (shader) {
    (${plant})(shader, this, self.trying);
    return createShaderModule.call(this, shader);
  };
}`;
const AS_HARDWARE = `Object.defineProperty(GPUAdapterInfo.prototype, "isFallbackAdapter", { get: () => false });`;

/** The newest stored record, after `change` has been made to it. */
const record = (page, change) =>
  page.evaluate(async (change) => {
    try {
      let folder = await navigator.storage.getDirectory();
      for (const name of ["decider-wgpu", "tuning"]) folder = await folder.getDirectoryHandle(name);
      const handle = await folder.getFileHandle("tuning.json");
      const file = JSON.parse(await (await handle.getFile()).text());
      const newest = Object.assign(file.records.at(-1), change);
      if (change)
        await new Response(JSON.stringify(file)).body.pipeTo(await handle.createWritable());
      return newest;
    } catch {
      return undefined;
    }
  }, change);

test("kernels are tried during the download, no fault costs the load, and the faster device is kept", async () => {
  site.tamper(
    AS_HARDWARE +
      onShader((shader, device, kernel) => {
        if (kernel === "rolled-f16") device.destroy();
        else if (kernel === "unrolled-f16") reportError(new Error("a planted crash"));
        else if (kernel && kernel !== "rolled-f32") shader.code += "not wgsl";
      }),
  );
  const page = await site.open();
  // The download lasts for as long as the trials do, so that none is left out for lack of time.
  const tuned = expect
    .poll(async () => (await record(page))?.trying, { timeout: 300_000, interval: 200 })
    .toBeNull()
    .then(() => undefined);
  site.overrides.set("/models/starter-q8/tokenizer.json", (_, __, next) => tuned.then(next));
  const device = await load(page, "starter-q8");
  expect(device).toMatchObject({ kind: "cpu", gpuRejected: expect.stringContaining("measured") });
  expect(device.cpuFlops).toBeGreaterThan(device.gpuFlops);
  expect(await record(page)).toMatchObject({
    kernel: "rolled-f32",
    conditions: { driver: expect.stringMatching(/Chrome.*swiftshader/) },
    verdicts: {
      "rolled-f16": { verdict: "failed" },
      "unrolled-f16": { verdict: "crashed" },
      "unrolled-f32": { verdict: "failed" },
    },
  });
  const loaded = await page.evaluate(() => window.progress.map(({ loaded }) => loaded));
  expect(loaded).toEqual(loaded.toSorted((a, b) => a - b));
  const toxic = { instructions: "Is this toxic?" };
  const { answers } = await ask(page, { state: "Shut up, idiot.", questions: { toxic } });
  expect(answers.toxic.noul).toBeGreaterThan(0.5);
  expect(await call(page, "listCached")).toMatchObject([{ complete: true }]);

  // A later load compiles nothing for a GPU that it does not use.
  site.tamper(AS_HARDWARE + onShader(() => reportError(new Error("a shader was compiled"))));
  expect(await load(page, "starter-q8")).toEqual(device);

  // The stored GPU is now the faster, and its kernel is miscompiled.
  const right = (flops) => ({ verdict: "right", flops });
  const verdicts = { "rolled-f16": right(2e9), "rolled-f32": right(1e9) };
  await record(page, { kernel: "rolled-f16", cpu_flops: 1, verdicts });
  site.tamper(
    AS_HARDWARE +
      onShader((shader) => {
        shader.code = shader.code.replaceAll(" pack2x16float(", " pack2x16float(0.5 * ");
      }),
  );
  expect(await load(page, "starter-q8")).toMatchObject({ kind: "gpu", kernel: "rolled-f32" });
  expect(await record(page)).toMatchObject({
    kernel: "rolled-f32",
    verdicts: { "rolled-f16": { verdict: "wrong" } },
  });
});

test("without storage, auto still measures both devices", async () => {
  site.tamper(AS_HARDWARE);
  const page = await site.open();
  expect(await load(page, "starter-q8", { cache: "off" })).toMatchObject({
    kind: "cpu",
    gpuRejected: expect.stringContaining("measured"),
  });
  expect(await record(page)).toBeUndefined();
});

test("a kernel can be pinned, and an unknown one is refused with the names", async () => {
  const page = await site.open();
  const pinned = (kernel) => load(page, "llama-q8", { device: "gpu", kernel });
  expect(await pinned("unrolled-f32")).toMatchObject({ kind: "gpu", kernel: "unrolled-f32" });
  expect(await pinned("fastest")).toEqual({
    code: "invalid_option",
    message: expect.stringContaining("rolled-f32"),
  });
  expect(await pinned(7)).toMatchObject({ code: "invalid_option" });
});
