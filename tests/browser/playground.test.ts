import { afterAll, beforeAll, expect, inject, test } from "vitest";
import { cases } from "./recorded.ts";
import { openSite } from "./site.ts";

let site;
beforeAll(async () => {
  site = await openSite(inject("models"), { webgpu: true });
});
afterAll(() => site.close());

async function askChoice(page, state, instructions, options) {
  await page.getByLabel("State").fill(state);
  while ((await page.locator("fieldset").count()) > 1) {
    await page.getByLabel("Remove this question").last().click();
  }
  await page.getByLabel("Question", { exact: true }).fill(instructions);
  await page.getByLabel("Options, between commas").fill(options);
  await page.getByRole("button", { name: "Ask" }).click();
  await page.locator("#answers[aria-busy=false]").waitFor({ state: "attached" });
}

test("it shows the reference's answer on WebGPU", async () => {
  const { body, answers } = cases("qwen").find(({ name }) => name === "plain/choice");
  const { state, questions } = JSON.parse(body);
  const page = await site.open("/playground/?model=/models/qwen-f32&device=gpu");
  await askChoice(
    page,
    state,
    questions.q0.instructions,
    Object.keys(questions.q0.criteria).join(", "),
  );

  expect(await page.locator("#status").textContent()).toContain("at f32 is ready on WebGPU");
  expect(await page.locator(".verdict").textContent()).toBe(answers.q0.choice);
  const shown = (await page.locator(".value").allTextContents()).map(parseFloat);
  expect(shown).toEqual(
    Object.values(answers.q0.probabilities).map((p) => expect.closeTo(p * 100, 0.5)),
  );
});

test("what users type stays text", async () => {
  const page = await site.open("/playground/?model=/models/qwen-q8&device=cpu");
  await askChoice(page, "s", "<img src=x>", "<b>one</b>, two");
  expect(await page.locator("#answers img, #answers b").count()).toBe(0);
  expect(await page.locator(".label").allTextContents()).toEqual(["<b>one</b>", "two"]);
});

test("it says why a model did not load", async () => {
  const page = await site.open("/playground/?model=/models/nothing");
  expect(await page.locator("#status.failed").textContent()).toContain("HTTP 404");
  expect(await page.getByRole("button", { name: "Ask" }).isDisabled()).toBe(true);
});
