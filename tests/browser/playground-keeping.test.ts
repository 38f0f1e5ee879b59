/** What the playground keeps: the user's work, models, and its own pages. */

import { cpSync, mkdirSync, mkdtempSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { afterAll, afterEach, beforeAll, expect, inject, test } from "vitest";
import { answered, drop, read, shown, verdicts, write } from "./playground.ts";
import { damage, manifestOf, openSite } from "./site.js";

const KEY = "decider-playground";
const REQUEST = [
  "My own text.",
  ["score", "How good?", "1", "2", "3"],
  ["choice", "Half written", "a, b"],
];
/** The built pages with a folder `model` beside them, as `scripts/demo MODEL` serves them. */
const demo = mkdtempSync(join(tmpdir(), "decider-demo-"));

let site;
beforeAll(async () => {
  cpSync("web/playground/dist", demo, { recursive: true });
  site = await openSite(inject("models"), { webgpu: false, folders: { demo } });
});
afterEach(() => site.reset());
afterAll(async () => {
  await site.close();
  rmSync(demo, { recursive: true });
});

function serveBeside(name) {
  rmSync(join(demo, "model"), { recursive: true, force: true });
  mkdirSync(join(demo, "model"));
  cpSync(join(inject("models"), name), join(demo, "model"), { recursive: true });
}
const status = (page) => page.locator("#status").textContent();
const fetchedFiles = () =>
  site.requests.map(({ url }) => url).filter((url) => /^\/demo\/model\/(?!manifest)/.test(url));

test("the request and the model survive a reload, Back, and the link from the benchmark", async () => {
  const page = await site.open("/playground/?model=/models/llama-q8&hub=/hub");
  await write(page, ...REQUEST);
  await page.getByLabel("URL or Hub id").fill("/models/qwen-f32");
  await page.getByLabel("Device", { exact: false }).and(page.locator("select")).selectOption("cpu");
  await page.getByLabel("URL or Hub id").blur();
  const toBenchmark = async () => {
    await page.getByRole("link", { name: "Benchmark" }).click();
    await page.getByLabel("Workloads").waitFor();
  };
  for (const leave of [
    () => page.reload(),
    () => toBenchmark().then(() => page.goBack()),
    () => toBenchmark().then(() => page.getByRole("link", { name: "Playground" }).click()),
  ]) {
    await leave();
    await answered(page);
    expect(await read(page)).toEqual(REQUEST);
    expect(await status(page)).toContain("at f32 is ready");
    expect(await page.locator("[name=device]").inputValue()).toBe("cpu");
    expect(new URL(page.url()).search).toBe("?hub=%2Fhub");
  }

  const second = await site.tab("/playground/");
  expect(await read(second), "a new tab begins with the latest work").toEqual(REQUEST);
  await second.getByLabel("State").fill("Another tab's.");
  await page.reload();
  expect(await read(page), "and does not overwrite this tab's").toEqual(REQUEST);
});

test("examples and their fit survive a reload and another device, until they are cleared", async () => {
  const page = await site.open("/playground/");
  await write(page, "Where is my parcel?", ["choice", "Which desk?", "north", "south"]);
  const rows = Array.from(
    { length: 15 },
    (_, n) => `Refund invoice ${n},north\nParcel ${n} is late,south`,
  );
  await drop(page, "desks.csv", `text,desk\n${rows.join("\n")}`);
  await page.getByText("30 rows of desks.csv").waitFor();
  await page.getByRole("button", { name: "Fit", exact: true }).click();
  const corrected = () => page.getByText("the fit corrected 1 of 1").waitFor();
  await corrected();
  expect(await page.locator("#snippet-files").textContent()).toContain("playground.fit");

  await page.locator("[name=device]").selectOption("cpu");
  await corrected();
  await page.reload();
  await corrected();
  expect(await verdicts(page)).toEqual(["south"]);
  await page.getByText("30 rows of desks.csv").waitFor();

  await page.getByText("Clear the examples").click();
  const kept = () =>
    page.evaluate(
      async () => (await (await caches.open("decider-playground-files")).keys()).length,
    );
  await expect.poll(kept, { timeout: 60_000 }).toBe(0);
});

test("saved work of version 1 is restored, and what cannot be read is reported", async () => {
  const page = await site.open("/");
  const fixture = readFileSync("tests/fixtures/formats/playground-saved.json", "utf8");
  await page.evaluate(
    async ([key, fixture]) => {
      localStorage.setItem(key, fixture);
      const cache = await caches.open("decider-playground-files");
      const files = { rows: "id,text\n1,Where is it?\n2,Refund\n", fit: "{}", picture: "png" };
      for (const [name, text] of Object.entries(files)) {
        await cache.put(`/decider-playground-files/1700000000000-${name}`, new Response(text));
      }
    },
    [KEY, fixture],
  );
  await page.goto(`${site.origin}/playground/`);
  await page.getByText("2 rows of rows.csv, and 1 labelled here").waitFor();
  expect(await read(page)).toEqual([
    "Where is my parcel?",
    ["choice", "Which desk?", "north: refunds", "south: parcels"],
    ["score", "", "1", "2"],
  ]);
  expect(await page.getByLabel("Column of the texts").inputValue()).toBe("id");
  expect(await page.locator("[name=device]").inputValue()).toBe("cpu");
  expect(await page.locator("#notice").textContent()).toBe("");
  await page.getByText("Back to your draft").click();
  await page.getByLabel("Remove photo.png").waitFor();

  for (const [json, reason] of [
    [fixture.replace('"format_version": 1', '"format_version": 2'), "format version 2"],
    [fixture.slice(0, 100), "damaged"],
  ]) {
    await page.evaluate(([key, json]) => sessionStorage.setItem(key, json), [KEY, json]);
    await page.reload();
    await page.locator("#notice", { hasText: reason }).waitFor();
    expect(await page.locator("#presets [aria-pressed=true]").textContent()).toBe("Ticket routing");
  }

  await page.evaluate(() => {
    Storage.prototype.setItem = () => {
      throw new DOMException("full", "QuotaExceededError");
    };
  });
  await write(page, "Unsaved.", ["noul", "Is it?"]);
  await answered(page);
  expect(await page.locator("#notice").textContent()).toContain("will not survive a reload");
});

test("the served model is fetched once, follows the server, and loads with its host down", async () => {
  serveBeside("llama-q8");
  const page = await site.open("/demo/");
  await answered(page);
  expect(fetchedFiles()).not.toEqual([]);
  site.reset();
  await page.reload();
  await answered(page);
  expect([await status(page), fetchedFiles()]).toEqual([expect.stringContaining("at q8"), []]);

  // A restart of the demo with another model overrides even the user's choice of mini.
  await page.locator("[name=model]").selectOption({ index: 1 });
  serveBeside("qwen-f32");
  await page.reload();
  await answered(page);
  expect(await status(page)).toContain("at f32 is ready");
  const online = await shown(page);

  await page.waitForFunction(() => navigator.serviceWorker.controller);
  for (const down of [
    (request) => request.socket.destroy(),
    (request, response) => response.writeHead(502).end(),
  ]) {
    site.overrides.set("*", down);
    await page.reload();
    await answered(page);
    expect([await status(page), await shown(page)]).toEqual([
      expect.stringContaining("at f32"),
      online,
    ]);
  }
  await page.getByRole("link", { name: "Benchmark" }).click();
  await page.getByRole("option", { name: "The model served" }).waitFor({ state: "attached" });
});

test("stored models are listed with their sizes, and a double click deletes one", async () => {
  const page = await site.open("/playground/?model=/models/qwen-q8");
  await answered(page);
  await page.locator("[name=model]").selectOption({ index: 0 });
  const rows = page.locator("#stored li");
  await rows.nth(1).waitFor();
  expect(await rows.allTextContents()).toEqual([
    expect.stringMatching(/\/models\/qwen-q8\/ at q8\d\.\d MBDelete$/),
    expect.stringMatching(/^mini at q82\d MBDelete$/),
  ]);
  await rows.first().getByRole("button").dblclick();
  await page.getByText("Deleted").waitFor();
  await page.reload();
  await rows.first().waitFor();
  expect(await rows.allTextContents()).toEqual([expect.stringMatching(/^mini/)]);
  await page.getByRole("button", { name: "Delete mini" }).click();
  await page.getByText("No model is stored").waitFor();
});

test("the check of this device passes, and fails once a stored file is damaged", async () => {
  const page = await site.open("/playground/?model=/models/qwen-q8");
  const check = async () => {
    await page.getByRole("button", { name: "Check this device" }).click();
    await page.locator("#checks li").first().waitFor();
    return page.locator("#device").innerText();
  };
  expect(await check()).toMatch(/No check failed[^]*files: passed[^]*at conversion: passed/);
  await damage(page, manifestOf(inject("models"), "qwen-q8").records[0].size);
  // With the host up, a damaged file would simply be fetched again.
  site.overrides.set("*", (request, response) => response.writeHead(404).end());
  expect(await check()).toMatch(/A check failed[^]*files: failed/);
});
