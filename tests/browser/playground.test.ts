/** The playground's models and devices, and the benchmark page. */

import { afterAll, beforeAll, expect, inject, test } from "vitest";
import { answered, shown, write } from "./playground.ts";
import { named } from "./recorded.ts";
import { openSite } from "./site.js";

let site;
beforeAll(async () => {
  site = await openSite(inject("models"), { webgpu: true });
});
afterAll(() => site.close());

const open = (query, settings) => site.open(`/playground/?${query}`, settings);

const { body, answers } = named("plain/choice");
const { state, questions } = JSON.parse(body);

async function askRecorded(page) {
  const { instructions, criteria } = questions.q0;
  await write(page, state, ["choice", instructions, ...Object.keys(criteria)]);
  await answered(page);
}

test("it shows the reference's answer on WebGPU, with no button to press", async () => {
  const page = await open("model=/models/qwen-f32&device=gpu");
  await askRecorded(page);
  expect(await page.locator("#status").textContent()).toContain("at f32 is ready on WebGPU");
  expect(await page.locator("#cost").textContent()).toMatch(/tokens in \d+ ms on WebGPU/);
  expect(await page.locator(".verdict").textContent()).toBe(answers.q0.choice);
  expect(await shown(page)).toEqual(
    Object.values(answers.q0.probabilities).map((p) => expect.closeTo(p * 100, 0.5)),
  );
});

test.each([1180, 360])(
  "at %i pixels, a download moves nothing, and a double click does not undo it",
  async (width) => {
    const page = await open("model=micro/decider&hub=/hub&device=cpu", {
      viewport: { width, height: 800 },
    });
    const download = page.getByRole("button", { name: /^Download/ });
    await download.waitFor();
    const boxes = () =>
      page
        .locator("#model :is(select, button.primary, [name=vision]), .chip, #state, #results h2")
        .evaluateAll((all) => all.map((one) => one.getBoundingClientRect().toJSON()));
    const offered = await boxes();

    const held = Promise.withResolvers();
    site.overrides.set("*", (request, response, next) =>
      request.url.startsWith("/hub/") ? held.promise.then(next) : next(),
    );
    await download.dblclick();
    await page.locator("#cancel").waitFor();
    expect(await boxes()).toEqual(offered);
    held.resolve();
    site.reset();
    await answered(page);
    expect(await boxes()).toEqual(offered);
    expect(await page.getByLabel("With vision").isChecked()).toBe(false);
  },
);

test("on a phone, by keyboard: a download is offered, presets answer, and a cut is a warning", async () => {
  const page = await open("model=micro/decider&hub=/hub&device=cpu", {
    viewport: { width: 360, height: 700 },
    colorScheme: "dark",
  });
  await page.getByRole("button", { name: /^Download [\d.]+ MB/ }).press("Enter");
  await answered(page);
  await page.getByRole("button", { name: "Ticket routing" }).focus();
  for (const count of [2, 3, 2]) {
    await page.keyboard.press("Tab");
    await page.keyboard.press("Enter");
    await answered(page);
    expect(await page.locator(".verdict").count()).toBe(count);
  }
  await page.getByLabel("State").fill("the ".repeat(2000));
  await page.getByText("The end of the state was cut").waitFor();
  expect(await page.evaluate(() => document.documentElement.scrollWidth)).toBeLessThanOrEqual(360);
});

test("a third party's build is offered as one, and compared with the published answers", async () => {
  const page = await open("hub=/hub&device=cpu&model=starter");
  const label = await page.getByRole("option", { name: /third party's build/ }).textContent();
  await page.locator("[name=model]").selectOption({ label });
  await page.getByText("v1-2610-Q8_0 will run on").waitFor();
  await page.getByRole("button", { name: /^Download/ }).click();
  // What this Hub serves under that name is a micro model.
  await expect
    .poll(() => page.locator("#status.failed").textContent(), { timeout: 60_000 })
    .toMatch(/is ready on the CPU.*DOES NOT GIVE ITS PUBLISHED ANSWERS/);
});

test("a converted folder on the Hub answers by its name", async () => {
  const page = await open("hub=/hub&device=cpu&model=published/calibrated");
  await page.getByRole("button", { name: /^Download/ }).click();
  await askRecorded(page);
  expect(await page.locator("#status").textContent()).toContain("at q4 is ready");
});

test("a question that only the model refuses is marked, and the others are answered", async () => {
  const page = await open("model=/models/qwen-q8&device=cpu");
  const options = Array.from({ length: 200 }, (_, at) => `option number ${at}: is very long`);
  await write(page, "A text.", ["choice", "Which?", ...options], ["noul", "Is it?"]);
  await answered(page);
  expect(await page.locator(".message").allTextContents()).toEqual([
    expect.stringMatching(/^The model cannot take this question: option .* does not fit/),
    "",
  ]);
  expect(await page.locator(".verdict").count()).toBe(1);
  expect(await page.locator("#snippet").textContent()).not.toContain("Which?");
});

test("it says why a model did not load", async () => {
  const page = await open("model=/models/nothing");
  expect(await page.locator("#status.failed").textContent()).toContain("HTTP 404");
});

test("the benchmark page measures the chosen workloads", async () => {
  const page = await site.open("/playground/bench.html?model=/models/qwen-q8&device=gpu");
  await page.getByLabel("Workloads").fill("20, memory");
  await page.getByRole("button", { name: "Run" }).click();
  await page.getByText("Done.").waitFor();
  const cells = await page.locator("table").first().locator("td").allTextContents();
  expect([cells[0], cells[4], cells[5], cells[7], cells[11], cells[15]]).toEqual([
    "20",
    "20",
    "20",
    "1",
    "memory",
    "768",
  ]);
});

test("the benchmark page's report finds every kernel right, and downloads nothing", async () => {
  const page = await site.open("/playground/bench.html");
  site.reset();
  await page.getByRole("button", { name: "Make a report" }).click();
  await page.locator("#markdown:visible, #status.failed").waitFor();
  const markdown = await page.locator("#markdown").textContent();
  const rows = [...markdown.matchAll(/^\| `([\w-]+)` \| (.*?) \| (.*?) \|$/gm)];
  const offered = rows.filter(([, , q4]) => q4 !== "not on this adapter");
  expect(offered.map(([, name]) => name)).toEqual(
    expect.arrayContaining(["rolled-f16", "unrolled-f16", "rolled-f32", "unrolled-f32"]),
  );
  for (const [row] of offered) expect(row).toMatch(/\| right, .* \| right, /);
  expect(markdown).toMatch(/emulated[^]*Scaled down[^]*^\| short \| \d/m);
  expect(site.requests.filter(({ url }) => /^\/(models|hub)\//.test(url))).toEqual([]);
});
