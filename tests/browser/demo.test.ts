/** `scripts/demo`, from the command to an answer in Chromium. The Hub is a local imitation. */

import { spawn } from "node:child_process";
import { once } from "node:events";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { afterAll, beforeAll, expect, inject, onTestFinished, test } from "vitest";
import { answered } from "./playground.ts";
import { openSite, serve } from "./site.js";

let site;
beforeAll(async () => {
  site = await openSite(inject("models"), { webgpu: false });
});
afterAll(() => site.close());

/** Starts the script with the Hub at `hub`. Returns its address, and what it printed until then. */
async function startDemo(hub, ...args) {
  const env = { ...process.env, HF_ENDPOINT: `${hub.origin}/hub`, NO_COLOR: "1", PORT: "0" };
  const child = spawn("bash", ["-c", 'scripts/demo "$@" 2>&1', "-", ...args], {
    env,
    detached: true,
  });
  onTestFinished(async () => {
    if (child.exitCode === null && process.kill(-child.pid)) await once(child, "exit");
  });
  let printed = "";
  for await (const line of createInterface(child.stdout)) {
    printed += `${line}\n`;
    const [origin] = /http:\/\/127\.0\.0\.1:\d+/.exec(line) ?? [];
    if (origin) return { origin, printed };
  }
  throw new Error(`scripts/demo ended:\n${printed}`);
}

async function open(url) {
  const page = await site.open();
  await page.goto(url);
  return page;
}
const pickStarter = (page) =>
  page.locator("[name=model]").selectOption({ label: "Starter, 135M (280 MB download)" });

test("with no model it builds no binary, mini answers at once, and the starter is a download away", async () => {
  // Like many mirrors, this Hub sends no CORS headers.
  const { origin, printed } = await startDemo(site);
  expect(printed).toContain("Building the engine for wasm");
  expect(printed).not.toMatch(/Building (decider-wgpu|the extension)/);
  expect((await fetch(`${origin}/model/manifest.json`)).status).toBe(404);

  const page = await open(origin);
  await answered(page);
  expect(await page.locator("#status").textContent()).toContain("mini at q8 is ready");
  expect(await page.locator(".verdict").first().textContent()).toBe("billing");

  await pickStarter(page);
  const download = page.getByRole("button", { name: /^Download 2\d\d MB$/ });
  await download.or(page.locator("#status.failed")).waitFor();
  expect(await page.locator("#status").textContent()).toMatch(/^starter will run on the CPU/);
  expect(await page.locator("#cost").textContent()).toContain("once a model is loaded");
  const fetchedBytes = ({ method, headers }) => method === "GET" && headers.range;
  expect(site.requests.filter(fetchedBytes).length, "only the header is read").toBeLessThan(3);

  await download.click();
  await page.locator("#status.failed, #status:has-text('is ready')").waitFor();
  expect(await page.locator("#status").textContent()).toContain("starter at q8 is ready");
  await answered(page);
  expect(await page.locator(".verdict").first().textContent()).toBe("billing");
});

test("the page reads a mirror that sends CORS headers by itself", async () => {
  const hub = await serve(inject("models"), {}, { cors: true });
  onTestFinished(() => hub.close());
  const page = await open((await startDemo(hub)).origin);
  await pickStarter(page);
  await page.getByRole("button", { name: /^Download 2\d\d MB$/ }).waitFor();
  expect(new URL(page.url()).searchParams.get("hub")).toBe(`${hub.origin}/hub`);
  expect(await page.evaluate(() => crossOriginIsolated)).toBe(true);
});

test("a converted folder is served with no binary, and answers with no click", async () => {
  const { origin, printed } = await startDemo(site, join(inject("models"), "llama-q8"));
  expect(printed).not.toContain("Building decider-wgpu");
  const page = await open(origin);
  await answered(page);
  expect(await page.locator("#status").textContent()).toContain("at q8 is ready");
});

test("a checkpoint is converted by the binary, and then served", async () => {
  const { origin } = await startDemo(site, "tests/fixtures/qwen-micro/decider");
  const manifest = await (await fetch(`${origin}/model/manifest.json`)).json();
  expect(manifest).toMatchObject({ name: "decider", quantization: { format: "q8" } });
});
