/** Adapters that lack things, lose things and compute the wrong thing. */

import { readFileSync } from "node:fs";
import { afterAll, beforeAll, beforeEach, expect, inject, test } from "vitest";
import { cases, named, replay, TOLERANCE, under } from "./recorded.ts";
import { ask, load, openSite } from "./site.js";

const [first] = cases("qwen");
const GPU = { device: "gpu" };
let site;
beforeAll(async () => {
  site = await openSite(inject("models"), { webgpu: true });
});
beforeEach(() => site.reset());
afterAll(() => site.close());

/** Worker code that calls `spy` with the arguments and the receiver of `owner[method]`, first. */
const patch = (owner, method, spy) => `{
  const original = ${owner}.prototype.${method};
  ${owner}.prototype.${method} = function (...args) {
    if ((${spy})(args, this) !== "skip") return original.apply(this, args);
  };
}`;
const getter = (owner, name, value) =>
  `Object.defineProperty(${owner}.prototype, "${name}", { get: () => ${value} });`;
/** Worker code that sets `asked` when the first request arrives. */
const AFTER_LOAD = `addEventListener("message", ({ data }) => { self.asked ||= data.type === "systemOne"; });`;
const MISCOMPILE = patch("GPUDevice", "createShaderModule", ([shader]) => {
  shader.code = shader.code.replace("(value - sums.x)", "(value + sums.x)");
});

async function loaded(script, model = "qwen-f32", options = {}) {
  site.tamper(script);
  const page = await site.open();
  expect(await load(page, model, { ...GPU, ...options })).toMatchObject({ kind: "gpu" });
  return page;
}
const inWorker = (page, code) => page.workers().at(-1).evaluate(code);
const expectAnswer = (page) => replay([first], TOLERANCE.f32, (body) => ask(page, body));

test("a shader that the browser rejects fails the load", async () => {
  site.tamper(patch("GPUDevice", "createShaderModule", ([shader]) => (shader.code += "not wgsl")));
  expect(await load(await site.open(), "qwen-q8", GPU)).toMatchObject({ code: "device_failed" });
});

test("a shader that computes the wrong thing fails the self-check, or hands over to the CPU", async () => {
  site.tamper(getter("GPUAdapterInfo", "isFallbackAdapter", false) + MISCOMPILE);
  const page = await site.open();
  expect(await load(page, "qwen-f32", GPU)).toMatchObject({ code: "self_check_failed" });
  expect(await load(page, "qwen-f32")).toMatchObject({
    kind: "cpu",
    gpuRejected: expect.stringContaining("self-check"),
  });
  await expectAnswer(page);
});

test.each([
  [
    "a rejected dispatch",
    patch("GPUDevice", "createBindGroup", ([group]) => self.asked && group.entries.pop()),
  ],
  [
    "a lost device",
    patch("GPUDevice", "createBindGroup", (_, device) => self.asked && device.destroy()),
  ],
])("%s fails the calls that wait, and the next one reloads from storage", async (_, fault) => {
  const page = await loaded(AFTER_LOAD + fault);
  site.reset();
  const codes = await page.evaluate(
    (bodies) =>
      Promise.all(
        bodies.map((body) =>
          window.decider
            .systemOne(body)
            .catch((error) => error instanceof window.api.DeviceError && error.code),
        ),
      ),
    [first.body, named("window/two-passes").body],
  );
  expect(codes).toEqual(["device_failed", "device_failed"]);
  await expectAnswer(page);
  expect(site.requests.filter(({ url }) => url.startsWith("/models/"))).toEqual([]);
});

test("a device that is lost while idle costs no call", async () => {
  const page = await loaded(
    patch("GPUDevice", "createBuffer", (_, device) => (self.device = device)),
  );
  const ended = page.workers()[0].waitForEvent("close");
  await inWorker(page, () => void setTimeout(() => self.device.destroy()));
  await ended;
  await expectAnswer(page);
});

test("a failed allocation fails the load, and says how much was needed", async () => {
  const reading = `const get = fetch;
    self.fetch = (request) => ((self.starved ||= request.url?.includes("weights")), get(request));`;
  site.tamper(
    reading +
      patch("GPUDevice", "createBuffer", ([buffer]) => self.starved && (buffer.size = 2 ** 40)),
  );
  const { size } = JSON.parse(readFileSync(`${inject("models")}/qwen-q8/manifest.json`, "utf8"))
    .records[0];
  expect(await load(await site.open(), "qwen-q8", GPU)).toEqual({
    code: "device_failed",
    message: expect.stringContaining(`need ${size} bytes`),
  });
});

test("no optional feature, raised limit or subgroup width is needed", async () => {
  const page = await loaded(
    getter("GPUAdapter", "features", "new Set()") +
      getter("GPUSupportedLimits", "maxBufferSize", 2 ** 32) +
      getter("GPUSupportedLimits", "maxStorageBufferBindingSize", 2 ** 32) +
      getter("GPUAdapterInfo", "subgroupMinSize", 0) +
      getter("GPUAdapterInfo", "subgroupMaxSize", 64) +
      patch("GPUAdapter", "requestDevice", ([descriptor]) => (self.wanted = descriptor)),
  );
  await expectAnswer(page);
  expect(await inWorker(page, () => self.wanted)).toMatchObject({
    requiredFeatures: [],
    requiredLimits: {
      maxStorageBuffersPerShaderStage: 8,
      maxComputeWorkgroupStorageSize: 16_384,
      maxStorageBufferBindingSize: 128 << 20,
    },
  });
});

test("f16 tiles agree with the reference, and a pass that overflows them is repeated", async () => {
  const page = await loaded(
    patch("GPUDevice", "createShaderModule", ([shader]) => {
      if (!shader.code.includes(" pack2x16float(")) return;
      // To the f16 tiles alone, the values of a pass of over 400 tokens are far too large.
      const loaded = "mat2x4(x[at], x[at + 1u])";
      self.halves = shader.code.includes(loaded);
      shader.code = shader.code.replace(loaded, `${loaded} * select(1.0, 1e7, tokens > 400u)`);
    }),
    "qwen-q8",
    { kernel: "rolled-f16" },
  );
  const recorded = [...under("qwen", "plain/"), named("window/two-passes")];
  await replay(recorded, TOLERANCE.q8, (body) => ask(page, body));
  expect(await inWorker(page, () => self.halves)).toBe(true);
});

test("a value that is not finite is an error", async () => {
  const page = await loaded(
    // The first write of a pass is its embeddings.
    patch("GPUQueue", "writeBuffer", (args) => {
      if (self.poison) args.splice(2, 3, new Float32Array(4).fill(Infinity));
      self.poison = false;
    }),
    "qwen-q8",
  );
  await inWorker(page, () => (self.poison = true));
  expect(
    await ask(page, { state: "new", questions: { q: { instructions: "Is it?" } } }),
  ).toMatchObject({ code: "non_finite" });
});

test("the activations hold at their extremes", async () => {
  const shader = (name) =>
    readFileSync(`crates/decider-kernels/src/shader/wgsl/${name}.wgsl`, "utf8");
  const functions = (shader("common") + shader("delta_net_inputs")).match(
    /^fn (sigmoid|silu|softplus)\(.*?^}/gms,
  );
  const inputs = [0, 1, 3.6, 20, 100, 3e38].flatMap((x) => [x, -x]);
  const found = await (
    await site.open()
  ).evaluate(
    async ([functions, inputs]) => {
      const device = await (await navigator.gpu.requestAdapter()).requestDevice();
      const code = `${functions.join("\n")}
        @group(0) @binding(0) var<storage, read_write> values: array<vec4f>;
        @compute @workgroup_size(1) fn main(@builtin(workgroup_id) id: vec3u) {
          let x = values[id.x];
          values[id.x] = vec4(sigmoid(x).x, silu(x).x, softplus(x.x), 0.0);
        }`;
      const { STORAGE, COPY_SRC, COPY_DST, MAP_READ } = GPUBufferUsage;
      const size = 16 * inputs.length;
      const [buffer, copy] = [STORAGE | COPY_SRC, MAP_READ].map((usage) =>
        device.createBuffer({ size, usage: usage | COPY_DST }),
      );
      device.queue.writeBuffer(buffer, 0, new Float32Array(inputs.flatMap((x) => [x, 0, 0, 0])));
      const pipeline = device.createComputePipeline({
        layout: "auto",
        compute: { module: device.createShaderModule({ code }) },
      });
      const encoder = device.createCommandEncoder();
      const pass = encoder.beginComputePass();
      pass.setPipeline(pipeline);
      pass.setBindGroup(
        0,
        device.createBindGroup({
          layout: pipeline.getBindGroupLayout(0),
          entries: [{ binding: 0, resource: { buffer } }],
        }),
      );
      pass.dispatchWorkgroups(inputs.length);
      pass.end();
      encoder.copyBufferToBuffer(buffer, 0, copy, 0, size);
      device.queue.submit([encoder.finish()]);
      await copy.mapAsync(GPUMapMode.READ);
      return [...new Float32Array(copy.getMappedRange())];
    },
    [functions, inputs],
  );
  for (const [index, x] of inputs.entries()) {
    const sigmoid = 1 / (1 + Math.exp(-x));
    const softplus = Math.max(x, 0) + Math.log1p(Math.exp(-Math.abs(x)));
    for (const [column, expected] of [sigmoid, x * sigmoid, softplus].entries()) {
      expect(
        Math.abs(found[4 * index + column] - expected),
        `${column} at ${x}`,
      ).toBeLessThanOrEqual(1e-4 * Math.abs(expected) + 1e-30);
    }
  }
});

test("over 1,000 requests no shader is compiled and memory stays flat", async () => {
  // The dispatches themselves are left out: an emulated GPU would need an hour for them.
  const page = await loaded(
    `${AFTER_LOAD} self.seen = { pipelines: 0, bytes: 0 };
    const instantiate = WebAssembly.instantiateStreaming;
    WebAssembly.instantiateStreaming = async (...args) => (self.wasm = await instantiate(...args));` +
      patch("GPUDevice", "createComputePipeline", () => self.asked && self.seen.pipelines++) +
      patch("GPUDevice", "createBuffer", ([{ size }]) => (self.seen.bytes += size)) +
      patch("GPUBuffer", "destroy", (_, { size }) => (self.seen.bytes -= size)) +
      patch("GPUComputePassEncoder", "dispatchWorkgroups", () => {
        return self.asked && "skip";
      }),
    "qwen-q8",
  );
  const measureAfter = async (from, count) => {
    await page.evaluate(
      async ([from, count]) => {
        for (let turn = from; turn < from + count; turn++) {
          const state = `${turn} ${"the ".repeat((turn * 37) % 760)}`;
          await window.decider
            .systemOne({ state, questions: { q: { instructions: "Is it?" } } })
            .catch((error) => {
              if (error.code !== "non_finite") throw error;
            });
        }
      },
      [from, count],
    );
    return inWorker(page, () => ({
      ...self.seen,
      heap: self.wasm.instance.exports.memory.buffer.byteLength,
    }));
  };
  // The cache of states fills first.
  const [warm, late] = [await measureAfter(0, 400), await measureAfter(400, 1000)];
  expect(late.pipelines).toBe(0);
  expect(late.bytes).toBeLessThanOrEqual(warm.bytes * 1.05);
  expect(late.heap).toBeLessThanOrEqual(warm.heap * 1.05);
});

test("the longest prompt is split into submissions no larger than one pass's", async () => {
  const page = await loaded(
    `${AFTER_LOAD} self.groups = [0];` +
      patch("GPUComputePassEncoder", "dispatchWorkgroups", ([x, y = 1, z = 1]) => {
        self.groups[0] += x * y * z;
        return self.asked && "skip";
      }) +
      patch("GPUQueue", "submit", () => self.groups.unshift(0)),
    "qwen-q8",
  );
  const submissions = async (states) => {
    await inWorker(page, () => (self.groups = [0]));
    const questions = { q: { instructions: "Is it?" } };
    await page.evaluate(
      (requests) => Promise.allSettled(requests.map((one) => window.decider.systemOne(one))),
      states.map((state) => ({ state: `${state} `.repeat(2000), questions })),
    );
    return (await inWorker(page, () => self.groups)).filter(Boolean);
  };
  // Without its dispatches the GPU seems ever faster, until a submission can hold a whole pass.
  for (const state of "uvwxyz") await submissions([state]);
  const [one, four] = [await submissions(["a"]), await submissions(["b", "c", "d", "e"])];
  expect(one.length).toBeGreaterThan(1);
  expect(Math.max(...four)).toBeLessThan(1.5 * Math.max(...one));
});

test("a short pass is one wait and as many dispatches, whatever its tokens and questions", async () => {
  const report = await (
    await site.open()
  ).evaluate(() =>
    window.api.benchmark("/models/qwen-q8", {
      device: "gpu",
      workloads: [8, "short", "five"],
      runs: 1,
    }),
  );
  const [{ dispatches }] = report.workloads;
  expect(report.workloads).toMatchObject(Array(3).fill({ dispatches, gpu_waits: 1 }));
  expect(report.workloads[0].kernels.reduce((sum, { calls }) => sum + calls, 0)).toBe(dispatches);
});

test("loading, asking and disposing again and again leaves no worker", async () => {
  const page = await site.open();
  for (let turn = 0; turn < 5; turn++) {
    expect(await load(page, "llama-q8", { ...GPU, threads: 2 })).toMatchObject({ kind: "gpu" });
    // The page is not isolated, which is no matter to a GPU.
    expect(await page.evaluate(() => window.notices)).toEqual([]);
    await replay(cases("llama").slice(0, 1), { max: 0.04, mean: 0.04 }, (body) => ask(page, body));
    // A worker takes its heap and its device with it.
    await Promise.all([
      page.workers()[0].waitForEvent("close"),
      page.evaluate(() => window.decider.dispose()),
    ]);
    expect(page.workers()).toEqual([]);
  }
});
