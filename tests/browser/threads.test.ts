/** The CPU's threads and relaxed SIMD in a browser, with isolation and without. */

import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { afterAll, beforeAll, beforeEach, expect, inject, onTestFinished, test } from "vitest";
import { startFirefox } from "./firefox.js";
import { named, replay, TOLERANCE, under } from "./recorded.ts";
import { ask, ISOLATION, load, manifestOf, openSite, serve } from "./site.js";

const PLAIN = under("qwen", "plain/");
const { body: REQUEST } = named("plain/noul");
const NO_RELAXED_SIMD = "WebAssembly.validate = () => false;";

/** `open` is the same site without the headers. */
let site, open;
beforeAll(async () => {
  site = await openSite(inject("models"), { webgpu: true, isolated: true });
  open = await serve(inject("models"));
});
beforeEach(() => site.reset());
afterAll(async () => {
  await site.close();
  open.close();
});

const notices = (page) => page.evaluate(() => window.notices);
const cpuModules = ({ requests }) => requests.flatMap(({ url }) => /cpu-.*\.wasm/.exec(url) ?? []);

/** The device of `model`, and its answers to the plain requests. */
async function outcome(page, model, options) {
  const [device, answers] = [await load(page, model, { device: "cpu", ...options }), []];
  for (const { body } of PLAIN) answers.push((await ask(page, body)).answers);
  expect(answers).not.toContain(undefined);
  await page.evaluate(() => window.decider.dispose());
  return { ...device, answers };
}

test("an isolated page answers on three threads as it does on one", async () => {
  const page = await site.open();
  const [one, three] = [
    await outcome(page, "qwen-q4"),
    await outcome(page, "qwen-q4", { threads: 3 }),
  ];
  expect(one).toMatchObject({ threads: 1, instructionSet: "relaxed-simd" });
  expect(three).toEqual({ ...one, name: "CPU, 3 threads", threads: 3 });
  expect(cpuModules(site)).toEqual(["cpu-relaxed.wasm", "cpu-threads-relaxed.wasm"]);
  expect(await notices(page)).toEqual([]);
  await expect.poll(() => page.workers(), { timeout: 60_000 }).toEqual([]);
});

test("without relaxed SIMD it answers as with 16-bit activations, on any number of threads", async () => {
  const page = await site.open();
  const { answers } = await outcome(page, "qwen-q4", { activations: 16 });
  site.reset();
  site.tamper(NO_RELAXED_SIMD);
  for (const threads of [1, 2]) {
    const expected = { threads, instructionSet: "simd128", answers };
    expect(await outcome(page, "qwen-q4", { threads })).toMatchObject(expected);
  }
  expect(cpuModules(site)).toEqual(["cpu-threads.wasm"]);
});

test("by default one processor is left to the page", async () => {
  site.tamper('Object.defineProperty(navigator, "hardwareConcurrency", { value: 4 });');
  const device = await load(await site.open(), "llama-q8", { threads: undefined });
  expect(device).toMatchObject({ kind: "cpu", threads: 3 });
});

test("without isolation there is one thread, and one notice that names the headers", async () => {
  const page = await site.open(`${open.origin}/`);
  expect(await load(page, "qwen-f32", { threads: undefined })).toMatchObject({ threads: 1 });
  // The model is loaded again, which must not repeat the notice.
  const [worker] = page.workers();
  const closed = worker.waitForEvent("close");
  await worker.evaluate(() => void setTimeout(() => reportError(new Error("gone"))));
  await closed;
  await replay(PLAIN, TOLERANCE.f32, (body) => ask(page, body));
  const [notice, ...others] = await notices(page);
  expect([notice.code, others]).toEqual(["fewer_threads", []]);
  for (const header of Object.entries(ISOLATION))
    expect(notice.message).toContain(header.join(": "));
});

test("a GPU keeps no threads", async () => {
  const options = { device: "gpu", threads: 3 };
  const page = await site.open();
  let started = 0;
  page.on("worker", () => started++);
  expect((await load(page, "llama-q8", options)).threads).toBeUndefined();
  await expect.poll(() => [started, page.workers().length], { timeout: 60_000 }).toEqual([3, 1]);
  await replay([named("plain/noul", "llama")], TOLERANCE.q8, (body) => ask(page, body));
});

test.each([
  [
    "shared memory is refused",
    () =>
      site.tamper(`WebAssembly.Memory = new Proxy(WebAssembly.Memory, {
        construct(Memory, [sizes]) { if (sizes.shared) throw new RangeError("no room"); return new Memory(sizes); },
      });`),
    "no room",
  ],
  [
    "the module is missing",
    () =>
      site.overrides.set("/package/wasm/cpu-threads-relaxed.wasm", (_, reply) =>
        reply.writeHead(404).end(),
      ),
    "status 404",
  ],
  [
    "no second worker may start",
    (page) =>
      page.evaluate(() => {
        let count = 0;
        window.Worker = new Proxy(Worker, {
          construct(Worker, args) {
            if (count++) throw new Error("too many workers");
            return new Worker(...args);
          },
        });
      }),
    "too many workers",
  ],
])("if %s, it answers on one thread and says why", async (_, obstruct, reason) => {
  const page = await site.open();
  await obstruct(page);
  const device = await load(page, "qwen-f32", { threads: 3 });
  expect(device).toMatchObject({ threads: 1, instructionSet: "relaxed-simd" });
  expect(await notices(page)).toEqual([
    { code: "fewer_threads", message: expect.stringContaining(reason) },
  ]);
  await replay(PLAIN, TOLERANCE.f32, (body) => ask(page, body));
});

/**
 * Worker code. Once the page raises `self.doom`, a helper that wakes has its stack moved beyond the
 * memory, so that it traps in the task that it takes. Then `onTrap` runs. Waits also get shorter.
 */
const doomed = (onTrap) => `
  addEventListener("message", ({ data }) => (self.doom ??= data.doom));
  const [{ instantiate }, { wait }] = [WebAssembly, Atomics];
  let helper;
  Atomics.wait = (words, index, value, timeout) => {
    const outcome = wait(words, index, value, self.doom[0] ? timeout / 10 : timeout);
    if (self.doom[0] && helper) helper.__stack_pointer.value = 0xf000_0000;
    return outcome;
  };
  WebAssembly.instantiate = async (...args) => {
    const { exports } = await instantiate(...args);
    const help = () => { try { (helper = exports).help(); } catch (error) { ${onTrap} } };
    return { exports: { ...exports, help } };
  };`;

test.each([
  ["traps", "throw error;", "a thread stopped: memory access out of bounds"],
  ["falls silent", "wait(self.doom, 0, self.doom[0]);", "one of its threads no longer answers"],
])(
  "a thread that %s in a task fails the call, and the next one works",
  async (_, onTrap, reason) => {
    site.tamper(doomed(onTrap));
    const page = await site.open();
    await page.evaluate(() => {
      const { postMessage } = Worker.prototype;
      const doom = (window.doom = new Int32Array(new SharedArrayBuffer(4)));
      Worker.prototype.postMessage = function (message) {
        postMessage.call(this, { ...message, doom });
      };
    });
    expect(await load(page, "qwen-f32", { threads: 2 })).toMatchObject({ threads: 2 });
    await page.evaluate(() => (window.doom[0] = 1));
    // On a busy machine the worker may finish a request before its helper has taken any task.
    let response;
    do response = await ask(page, REQUEST);
    while (response.answers);
    expect(response).toMatchObject({
      code: "worker_failed",
      message: expect.stringContaining(reason),
    });

    await page.evaluate(() => (window.doom[0] = 0));
    await replay(PLAIN, TOLERANCE.f32, (body) => ask(page, body));
    await expect.poll(() => page.workers(), { timeout: 60_000 }).toHaveLength(2);
  },
);

test("when the threads' memory is full, the load fails and says so", async () => {
  site.tamper(`WebAssembly.Memory = new Proxy(WebAssembly.Memory, {
    construct: (Memory, [sizes]) => new Memory({ ...sizes, maximum: 256 }),
  });`);
  expect(await load(await site.open(), "starter-q8", { threads: 2, cache: "off" })).toEqual({
    code: "worker_failed",
    message: expect.stringContaining("out of memory"),
  });
});

test("weights are held once, and requests leave nothing behind", async () => {
  site.tamper(`const { instantiate, instantiateStreaming } = WebAssembly;
    WebAssembly.instantiate = (module, imports) => instantiate(module, (self.imports = imports));
    WebAssembly.instantiateStreaming = async (...args) => (self.wasm = await instantiateStreaming(...args));`);
  const page = await site.open();
  await load(page, "starter-q8", { cache: "off" });
  const sizes = () =>
    page
      .workers()[0]
      .evaluate(() =>
        [self.wasm.instance.exports, self.imports.env].map(
          ({ memory }) => memory.buffer.byteLength,
        ),
      );
  const [main, own] = await sizes();
  const weights = manifestOf(inject("models"), "starter-q8").records.reduce(
    (sum, { size }) => sum + size,
    0,
  );
  expect(own / weights).toBeCloseTo(1, 1);
  // It holds the embedding, the tokenizer and room for one record.
  expect(main).toBeLessThan(weights);

  const askAbout = (state) =>
    ask(page, { state, questions: { it: { type: "noul", instructions: "Is it?" } } });
  expect(await askAbout("one")).toHaveProperty("answers");
  const [, warm] = await sizes();
  for (const state of ["two", "three"]) await askAbout(state);
  expect((await sizes())[1]).toBe(warm);
});

test("Firefox without relaxed SIMD answers on two threads as Chromium does with 16 bits", async () => {
  const { answers } = await outcome(await site.open(), "qwen-q4", { activations: 16 });
  site.overrides.set(
    "/firefox",
    `<meta charset="utf-8"><script type="module">
    import { Decider } from "/package/dist/index.js";
    async function run() {
      const [decider, answers] = [await Decider.load("/models/qwen-q4", { threads: 2 }), []];
      for (const { body } of ${JSON.stringify(PLAIN)}) answers.push((await decider.systemOne(body)).answers);
      return { ...decider.device, answers };
    }
    fetch("/report", { method: "POST", body: JSON.stringify(await run().catch(String)) });
  </script>`,
  );
  const reported = new Promise((resolve) =>
    site.overrides.set("/report", (request, response) =>
      resolve(text(request).finally(() => response.end())),
    ),
  );
  const home = mkdtempSync(join(tmpdir(), "decider-firefox-"));
  const preferences = { "javascript.options.wasm_relaxed_simd": false };
  const { ended, close } = await startFirefox(home, [`${site.origin}/firefox`], preferences);
  onTestFinished(async () => {
    await close();
    rmSync(home, { recursive: true });
  });
  const report = JSON.parse(await Promise.race([reported, ended.then(() => '"Firefox ended"')]));
  expect(report).toMatchObject({ threads: 2, instructionSet: "simd128", answers });
});
