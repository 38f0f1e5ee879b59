/** The package in a browser that has no WebGPU adapter. */

import { execFileSync } from "node:child_process";
import { afterAll, beforeAll, beforeEach, expect, inject, test } from "vitest";
import { cases, errors, named, replay, TOLERANCE } from "./recorded.ts";
import { ask, load, openSite } from "./site.js";

let site;
beforeAll(async () => {
  site = await openSite(inject("models"), {
    webgpu: false,
    folders: { sdk: "node_modules/@typesafe-ai/sdk" },
  });
});
beforeEach(() => site.reset());
afterAll(() => site.close());

async function loaded(model = "qwen-f32", options = {}) {
  const page = await site.open();
  expect(await load(page, model, options)).toMatchObject({ kind: "cpu" });
  return page;
}

test.each(["qwen-f32", "qwen-q8", "llama-q8"])(
  "%s gives the reference's answers",
  async (model) => {
    const [family, quant] = model.split("-");
    const page = await loaded(model);
    await replay(cases(family), TOLERANCE[quant], (body) => ask(page, body));
  },
);

// With 8 bits, the last bits in which the two differ would change how activations are rounded.
test("q4 with 16-bit activations agrees with the native binary", async () => {
  const flags = [
    "ask",
    `${inject("models")}/qwen-q4`,
    "--device",
    "cpu",
    "--activations",
    "16",
    "--json",
    "--state",
    "late",
    "--noul",
    "Is it?",
  ];
  const native = JSON.parse(execFileSync(process.env.DECIDER_WGPU, flags, { encoding: "utf8" }));
  const response = await ask(await loaded("qwen-q4", { activations: 16 }), {
    state: "late",
    questions: { noul_0: { instructions: "Is it?" } },
  });
  expect(errors(response.answers, native.answers)[0]).toBeLessThanOrEqual(0.001);
});

test("asking for the GPU fails by name", async () => {
  expect(await load(await site.open(), "qwen-q8", { device: "gpu" })).toMatchObject({
    code: "no_gpu",
  });
});

test("builders and Maps make the recorded requests", async () => {
  const page = await loaded();
  const { state } = JSON.parse(named("plain/all-types").body);
  const [all, ordered] = await page.evaluate(async (state) => {
    const { noul, choice, score } = window.api;
    const who = "Who should take this ticket?";
    const questions = {
      q0: noul("Is the writer in a hurry?"),
      q1: choice(who, { billing: null, shipping: null, security: null }),
      q2: score("How upset is the writer?", ["calm", "annoyed", "furious"]),
    };
    const q0 = choice(who, new Map(["30", "4", "__proto__"].map((name) => [name, null])));
    const responses = [questions, { q0 }].map((questions) =>
      window.decider.systemOne({ state, questions }),
    );
    return (await Promise.all(responses)).map(({ answers }) => JSON.stringify(answers));
  }, state);
  const gaps = [
    ...errors(JSON.parse(all), named("plain/all-types").answers),
    ...errors(JSON.parse(ordered), named("options/numeric-names").answers),
  ];
  expect(Math.max(...gaps)).toBeLessThanOrEqual(TOLERANCE.f32.max);
});

test("50 calls at once get their own answers", async () => {
  const page = await loaded();
  const fifty = Array.from(
    { length: 50 },
    (_, index) => cases("qwen")[index % cases("qwen").length],
  );
  const responses = await page.evaluate(
    (bodies) =>
      Promise.all(
        bodies.map((body) =>
          window.decider
            .systemOne(body)
            .catch(({ code }) => ({ code }))
            .then(JSON.stringify),
        ),
      ),
    fifty.map(({ body }) => body),
  );
  await replay(fifty, TOLERANCE.f32, () => JSON.parse(responses.shift()));
});

test("many states share passes, and each gets the answer that it gets alone", async () => {
  site.tamper(`import { Model } from "../wasm/decider_wasm.js";
    const describe = Model.prototype.description;
    Model.prototype.description = function () { return describe.call((self.model = this)); };`);
  const page = await loaded();
  const { state, questions } = JSON.parse(named("plain/noul").body);
  const states = Array.from({ length: 80 }, (_, index) => (index === 70 ? state : `post ${index}`));
  const responses = await page.evaluate((request) => window.decider.systemOneMany(request), {
    states,
    questions,
  });
  const passes = await page.workers()[0].evaluate(() => self.model.passes());
  expect(passes).toBeGreaterThan(0);
  expect(passes).toBeLessThan(states.length / 2);
  await replay([named("plain/noul")], TOLERANCE.f32, () => responses[70]);
  const alone = await ask(page, { state: states[3], questions });
  expect(errors(responses[3].answers, alone.answers)[0]).toBeLessThanOrEqual(0.001);
  const failed = (request) => window.decider.systemOneMany(request).catch((error) => error.name);
  expect(await page.evaluate(failed, { states: ["fine", 7], questions })).toBe("RequestError");
});

test("a higher priority goes first", async () => {
  const order = await (
    await loaded()
  ).evaluate(async (body) => {
    const order = [];
    const call = (priority) =>
      window.decider.systemOne(body, { priority }).then(() => order.push(priority));
    await Promise.all([9, 0, -1, 5].map(call));
    return order;
  }, named("window/two-passes").body);
  expect(order).toEqual([9, 5, 0, -1]);
});

test("countTokens gives the reference's count, and says what would be cut", async () => {
  const page = await loaded();
  const count = (name) =>
    page.evaluate((body) => window.decider.countTokens(body), named(name).body);
  expect(await count("plain/noul")).toEqual({
    input_tokens: named("plain/noul").usage.input_tokens,
  });
  expect(await count("window/state-cut")).toMatchObject({ truncated: { state: true } });
});

test("bad requests are typed errors that name the field", async () => {
  const page = await loaded("qwen-f32", { strictWindow: true });
  expect(await ask(page, { state: "s", questions: { q: { type: "choice" } } })).toMatchObject({
    code: "invalid_request",
    path: ["questions", "q", "criteria"],
  });
  expect(await ask(page, named("window/state-cut").body)).toMatchObject({
    code: "window_exceeded",
  });
  const unwritable = await page.evaluate(() => {
    const cycle = [];
    cycle.push(cycle);
    const questions = { q: window.api.noul("Is it?") };
    const describe = (error) => error instanceof window.api.DeciderError && error.message;
    return Promise.all(
      [cycle, [new Set("a")]].map((state) =>
        window.decider.systemOne({ state, questions }).catch(describe),
      ),
    );
  });
  expect(unwritable).toEqual([expect.stringContaining("itself"), expect.stringContaining("Set")]);
});

test("a bad model is a typed error", async () => {
  const page = await site.open();
  expect(await load(page, "nothing")).toEqual({
    code: "model_unreadable",
    message: `cannot read ${site.origin}/models/nothing/manifest.json: HTTP 404`,
  });
  expect(await load(page, "qwen-q8", { device: "tpu" })).toMatchObject({ code: "invalid_option" });
  site.overrides.set("/models/qwen-q8/weights-000.bpk", "<html>");
  expect(await load(page, "qwen-q8")).toMatchObject({ code: "model_damaged" });
  site.overrides.set("/models/qwen-q8/manifest.json", "<html>");
  expect(await load(page, "qwen-q8")).toMatchObject({ code: "invalid_model" });
});

test("an abort rejects its call alone, and dispose rejects the rest", async () => {
  const page = await loaded();
  const outcomes = await page.evaluate(async (body) => {
    const outcome = (call) =>
      call.then(
        () => "answered",
        (error) => (error.code === "disposed" ? error.code : error.name),
      );
    const controller = new AbortController();
    const { signal } = controller;
    const calls = [
      window.decider.systemOne(body, { signal }),
      window.api.Decider.load("/models/qwen-q8", { signal }),
      window.decider.systemOne(body),
    ];
    controller.abort();
    const outcomes = await Promise.all(calls.map(outcome));
    const waiting = outcome(window.decider.systemOne(body));
    window.decider.dispose();
    return [...outcomes, await waiting, await outcome(window.decider.systemOne(body))];
  }, named("window/two-passes").body);
  expect(outcomes).toEqual(["AbortError", "AbortError", "answered", "disposed", "disposed"]);
});

test("a worker that dies settles its calls", async () => {
  site.tamper(`throw new Error("broken on purpose");`);
  expect(await load(await site.open(), "qwen-q8")).toEqual({
    code: "worker_failed",
    message: expect.stringContaining("broken on purpose"),
  });
});

test("after its worker dies, a model is loaded again by the next call", async () => {
  site.tamper(
    `addEventListener("message", ({ data }) => { if (data.body) throw new Error("crash"); });`,
  );
  const page = await loaded();
  expect(await ask(page, named("plain/noul").body)).toMatchObject({ code: "worker_failed" });
  site.reset();
  await replay([named("plain/noul")], TOLERANCE.f32, (body) => ask(page, body));
});

test("TypeSafe's SDK runs in a page on decider.fetch", async () => {
  const page = await loaded();
  const recorded = named("plain/all-types");
  const response = await page.evaluate(async (body) => {
    const { TypeSafeClient } = await new Function('return import("/sdk/dist/index.mjs")')();
    const client = new TypeSafeClient({
      apiKey: "none",
      fetch: window.decider.fetch,
      dangerouslyAllowBrowser: true,
    });
    return client.systemOne(JSON.parse(body));
  }, recorded.body);
  await replay([recorded], TOLERANCE.f32, () => response);
});
