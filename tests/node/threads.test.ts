/** The CPU's threads in Node: their answers, their number, their end and their death. */

import { execFile } from "node:child_process";
import { once } from "node:events";
import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { promisify } from "node:util";
import { Worker } from "node:worker_threads";
import { expect, inject, onTestFinished, test, vi } from "vitest";
import { Decider, noul } from "../../web/package/dist/node.js";
import { usableCores } from "../../web/package/dist/worker/node-cores.js";
import { cases, replay, TOLERANCE, under } from "../browser/recorded.ts";

const folder = (name) => join(inject("models"), name);
const QUESTION = { state: "Where is my parcel? ".repeat(8), questions: { asks: noul("Is it?") } };

async function load(name, options) {
  const decider = await Decider.load(folder(name), options);
  onTestFinished(() => decider.dispose());
  return decider;
}

/** Returns the list of the helpers that start. `change` may alter the message that starts each. */
function watchHelpers(change = (message) => message) {
  const [helpers, { postMessage }] = [[], Worker.prototype];
  const spy = vi.spyOn(Worker.prototype, "postMessage").mockImplementation(function (message) {
    if (message.type === "help") helpers.push(this);
    postMessage.call(this, message.type === "help" ? change(message, helpers.length) : message);
  });
  onTestFinished(() => spy.mockRestore());
  return helpers;
}

test.each([
  ["qwen-q4", cases("qwen")],
  ["qwen-f32", under("qwen", "plain/")],
  ["gemma-q8", cases("gemma")],
  ["codes-f32", cases("codes")],
  ["vision-f32", under("vision", "png/two")],
])("%s answers the same on one thread and on three", async (name, recorded) => {
  const answersOn = async (threads) => {
    const [decider, all] = [await load(name, { threads }), []];
    expect(decider.device).toMatchObject({ kind: "cpu", threads, instructionSet: "relaxed-simd" });
    const bodies = recorded.filter(({ status }) => status === 200).map(({ body }) => body);
    // The first comes again, to continue a state that was kept.
    for (const body of [bodies[0], ...bodies]) all.push((await decider.systemOne(body)).answers);
    return all;
  };
  expect(await answersOn(3)).toEqual(await answersOn(1));
});

test("`activations` changes the answers of q4 a little, and those of q8 not at all", async () => {
  const answer = async (name, activations) =>
    (await (await load(name, { activations })).systemOne(QUESTION)).answers.asks.noul;
  const [eight, sixteen] = [await answer("qwen-q4", 8), await answer("qwen-q4", 16)];
  expect(await answer("qwen-q4", undefined)).toBe(eight);
  expect(eight).not.toBe(sixteen);
  expect(Math.abs(eight - sixteen)).toBeLessThan(TOLERANCE.q8.max);
  expect(await answer("qwen-q8", 8)).toBe(await answer("qwen-q8", 16));
});

test.each([
  ...[0, -1, 1.5, 257, NaN, "2", null].map((threads) => ({ threads })),
  ...[4, "8", null].map((activations) => ({ activations })),
])("%o is refused", async (options) => {
  await expect(load("llama-q8", options)).rejects.toMatchObject({
    code: "invalid_option",
    message: expect.stringContaining(Object.keys(options)[0]),
  });
});

test("by default there is a thread for each usable core, and `inspect` starts none", async () => {
  const [helpers, threads] = [watchHelpers(), Math.min(usableCores(), 16)];
  expect((await Decider.inspect(folder("llama-q8"))).device).toMatchObject({ threads });
  expect(helpers).toHaveLength(0);
  expect((await load("llama-q8")).device).toMatchObject({ threads });
  expect(helpers).toHaveLength(threads - 1);
});

const siblings = ["0,4", "1,5", "2,6", "3,7"];
const HYPERTHREADED = Object.fromEntries(
  [...siblings, ...siblings].map((list, cpu) => [
    `devices/system/cpu/cpu${cpu}/topology/thread_siblings_list`,
    `${list}\n`,
  ]),
);
const oldQuota = (quota) => ({
  "fs/cgroup/cpu/cpu.cfs_quota_us": `${quota}\n`,
  "fs/cgroup/cpu/cpu.cfs_period_us": "100000\n",
});

test.each([
  ["a system that tells nothing", {}, 8, 8],
  ["hyperthreads", { ...HYPERTHREADED, "fs/cgroup/cpu.max": "max 100000\n" }, 8, 4],
  ["an affinity", HYPERTHREADED, 3, 3],
  ["a quota", { ...HYPERTHREADED, "fs/cgroup/cpu.max": "250000 100000\n" }, 8, 2],
  ["a quota below one core", { "fs/cgroup/cpu.max": "50000 100000\n" }, 8, 1],
  ["a quota of the older cgroups", oldQuota(300000), 8, 3],
  ["the older cgroups with no quota", oldQuota(-1), 8, 8],
])("the usable cores with %s", (_, files, logical, expected) => {
  const sys = mkdtempSync(join(tmpdir(), "decider-sys-"));
  onTestFinished(() => rmSync(sys, { recursive: true }));
  for (const [path, text] of Object.entries(files)) {
    mkdirSync(dirname(join(sys, path)), { recursive: true });
    writeFileSync(join(sys, path), text);
  }
  expect(usableCores(sys, logical)).toBe(expected);
});

test("`dispose` ends every thread", async () => {
  const helpers = watchHelpers();
  const decider = await load("llama-q8", { threads: 4 });
  expect(helpers).toHaveLength(3);
  const exits = helpers.map((helper) => once(helper, "exit"));
  decider.dispose();
  await Promise.all(exits);
});

test("a program with threads ends by itself, although it disposes nothing", async () => {
  const program = `import { Decider } from "decider-wgpu";
    const decider = await Decider.load(${JSON.stringify(folder("llama-q8"))}, { threads: 3 });
    await decider.systemOne(${JSON.stringify(QUESTION)});
    console.log(decider.device.name);`;
  const printed = await promisify(execFile)("node", ["--input-type=module", "-e", program]);
  expect(printed).toEqual({ stdout: "CPU, 3 threads\n", stderr: "" });
});

test("a thread that is terminated fails the call, and the next call has its threads again", async () => {
  const helpers = watchHelpers();
  const decider = await load("starter-q8", { threads: 2 });
  // It would take seconds.
  const call = decider.systemOne({ ...QUESTION, state: QUESTION.state.repeat(20) });
  await decider.countTokens(QUESTION);
  void helpers[0].terminate();
  await expect(call).rejects.toMatchObject({
    code: "worker_failed",
    message: expect.stringContaining("a thread stopped"),
  });
  expect((await decider.systemOne(QUESTION)).answers.asks.noul).toBeGreaterThan(0);
  expect([decider.device.threads, helpers.length]).toEqual([2, 2]);
});

test("a thread that traps in a task fails the call", async () => {
  // This stack lies beyond the memory, so the first task that the helper takes traps.
  watchHelpers((message) => ({ ...message, stack: 0xf000_0000 }));
  const askForEver = async () => {
    const decider = await load("llama-q8", { threads: 2 });
    for (;;) await decider.systemOne(QUESTION);
  };
  await expect(askForEver()).rejects.toMatchObject({
    code: "worker_failed",
    message: "a thread stopped: memory access out of bounds",
  });
});

test("threads that cannot start are left out, with one notice", async () => {
  watchHelpers((message, count) => (count === 1 ? message : { ...message, module: null }));
  const notices = [];
  const decider = await load("llama-q8", { threads: 4, onNotice: (one) => notices.push(one) });
  expect(decider.device.threads).toBe(2);
  expect(notices).toEqual([
    { code: "fewer_threads", message: expect.stringMatching(/on 2 threads, because a thread/) },
  ]);
  await replay(under("llama", "plain/"), TOLERANCE.q8, (body) => decider.systemOne(body));
});
