import { afterAll, beforeAll, beforeEach, expect, inject, test } from "vitest";
import { cases, replay, TOLERANCE } from "./recorded.ts";
import { ask, load, openSite } from "./site.ts";

const [first] = cases("qwen");
let site;
beforeAll(async () => {
  site = await openSite(inject("models"), { webgpu: true });
});
beforeEach(() => site.overrides.clear());
afterAll(() => site.close());

/** Worker code that passes the argument of `GPUDevice[method]` through `edit`. */
const patch = (method, edit) => `{
  const original = GPUDevice.prototype.${method};
  GPUDevice.prototype.${method} = function (descriptor) {
    (${edit})(descriptor, this);
    return original.call(this, descriptor);
  };
}`;
/** Worker code that sets `asked` when the first request arrives. */
const AFTER_LOAD = `addEventListener("message", ({ data }) => { self.asked ||= data.type === "systemOne"; });`;
const MISCOMPILE = patch("createShaderModule", (shader) => {
  shader.code = shader.code.replace("(value - sums.x)", "(value + sums.x)");
});

test.each([
  ["qwen", "f32", ""],
  ["qwen", "q8", "plain/"],
  ["llama", "q8", "plain/"],
])("%s at %s gives the reference's answers", async (family, quant, prefix) => {
  const page = await site.open();
  expect(await load(page, `${family}-${quant}`, { device: "gpu" })).toMatchObject({ kind: "gpu" });
  const chosen = cases(family).filter(({ name }) => name.startsWith(prefix));
  await replay(chosen, TOLERANCE[quant], (body) => ask(page, body));
});

test("auto takes the CPU over an emulated GPU, and a real one over the CPU", async () => {
  const page = await site.open();
  const emulated = await page.evaluate(
    async () => (await navigator.gpu.requestAdapter()).info.isFallbackAdapter,
  );
  expect(await load(page, "qwen-q8")).toMatchObject({ kind: emulated ? "cpu" : "gpu" });
});

test("a shader that the browser rejects fails the load", async () => {
  site.tamper(patch("createShaderModule", (shader) => (shader.code += "not wgsl")));
  expect(await load(await site.open(), "qwen-q8", { device: "gpu" })).toMatchObject({
    code: "device_failed",
  });
});

test("a shader that computes the wrong thing fails the self-check", async () => {
  site.tamper(MISCOMPILE);
  expect(await load(await site.open(), "qwen-f32", { device: "gpu" })).toMatchObject({
    code: "self_check_failed",
  });
});

test("auto turns to the CPU when a hardware GPU fails, and says why", async () => {
  site.tamper(
    `Object.defineProperty(GPUAdapterInfo.prototype, "isFallbackAdapter", { value: false });${MISCOMPILE}`,
  );
  const page = await site.open();
  expect(await load(page, "qwen-f32")).toMatchObject({
    kind: "cpu",
    gpuRejected: expect.stringContaining("self-check"),
  });
  await replay([first], TOLERANCE.f32, (body) => ask(page, body));
});

test.each([
  ["a rejected dispatch", (group) => self.asked && group.entries.pop()],
  ["a lost device", (_, device) => self.asked && device.destroy()],
])("%s is an error, not an old buffer's answer", async (_, fault) => {
  site.tamper(AFTER_LOAD + patch("createBindGroup", fault));
  const page = await site.open();
  expect(await load(page, "qwen-f32", { device: "gpu" })).toMatchObject({ kind: "gpu" });
  for (let turn = 0; turn < 2; turn++) {
    expect(await ask(page, first.body)).toMatchObject({ code: "device_failed" });
  }
});
