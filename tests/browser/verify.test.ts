/** `decider.verify()`, and the check that follows a conversion. */

import { afterAll, beforeAll, beforeEach, expect, inject, test } from "vitest";
import { named } from "./recorded.ts";
import { load, manifestOf, openSite } from "./site.js";

let site;
beforeAll(async () => {
  site = await openSite(inject("models"), { webgpu: true });
});
beforeEach(() => site.reset());
afterAll(() => site.close());

/** Whether all passed, and then each check: files, device, replay, published. */
async function outcome(page) {
  const { passed, checks } = await page.evaluate(() => window.decider.verify());
  return [passed, checks.map((check) => check.passed)];
}

test.each(["cpu", "gpu"])("a calibrated model replays its record on the %s", async (device) => {
  const page = await site.open();
  expect(await load(page, "qwen-calibrated", { device })).toMatchObject({ kind: device });
  expect(await outcome(page)).toEqual([true, [true, true, true, null]]);
});

test("it waits its turn among requests, and can be aborted", async () => {
  const page = await site.open();
  await load(page, "qwen-q8");
  const settled = await page.evaluate(async (body) => {
    const { decider } = window;
    const abort = new AbortController();
    const calls = [
      decider.systemOne(body),
      decider.verify(),
      decider.verify(abort),
      decider.systemOne(body),
    ];
    abort.abort();
    const results = await Promise.allSettled(calls);
    return results.map(
      ({ value, reason }) => reason?.name ?? value.accuracy?.questions ?? value.model,
    );
  }, named("plain/noul").body);
  expect(settled).toEqual(["decider", 12, "AbortError", "decider"]);
});

test("a planted fault fails the replay", async () => {
  const manifest = manifestOf(inject("models"), "qwen-f32");
  manifest.config.rope_theta = 10;
  site.overrides.set("/models/qwen-f32/manifest.json", JSON.stringify(manifest));
  const page = await site.open();
  await load(page, "qwen-f32");
  expect(await outcome(page)).toEqual([false, [true, true, false, null]]);
});

test("a file that was damaged in storage after loading is found", async () => {
  const page = await site.open();
  await load(page, "qwen-q8");
  await page.evaluate(async () => {
    const damage = async (folder) => {
      for await (const entry of folder.values()) {
        if (entry.kind === "directory") await damage(entry);
        else if (entry.name !== "entry.json") {
          const stream = await entry.createWritable({ keepExistingData: true });
          return stream.write("damage").then(() => stream.close());
        }
      }
    };
    await damage(await navigator.storage.getDirectory());
  });
  expect(await outcome(page)).toEqual([false, [false, true, true, null]]);
});

test("converting another model under a release's name gives a notice", async () => {
  const page = await site.open();
  await load(page, "micro/strands-decider-2B-hobson-v21");
  expect(await page.evaluate(() => window.notices)).toEqual([
    { code: "unverified", message: expect.stringContaining("tokens, and 87 in the figures") },
  ]);
});
