/** Writing a request in the playground and reading its answers, on one page with `mini`. */

import { afterAll, beforeAll, expect, inject, onTestFinished, test } from "vitest";
import { answered, read, shown, verdicts, write } from "./playground.ts";
import { openSite } from "./site.js";

/** What a person would answer. A new example fails the test until it is listed here. */
const EXAMPLES = {
  "Ticket routing": ["billing", "yes", "immediately"],
  "Tool-call gate": ["yes", "no"],
  Moderation: ["yes", "no", "rude"],
  "Meeting listener": ["yes", "calendar"],
};
const COMPLAINT = ["noul", "Is this a complaint?"];

let site, page;
beforeAll(async () => {
  site = await openSite(inject("models"), { webgpu: false });
  page = await site.open("/playground/");
  await answered(page);
});
afterAll(() => site.close());

const click = (name) => page.getByRole("button", { name, exact: true }).click();

test("the default model gets every example right, and the page says what it cannot do", async () => {
  expect(await page.locator("#status").textContent()).toContain("mini at q8 is ready");
  expect(await page.locator("#presets button").allTextContents()).toEqual(Object.keys(EXAMPLES));
  for (const [name, right] of Object.entries(EXAMPLES)) {
    await click(name);
    await answered(page);
    expect(await verdicts(page), name).toEqual(right);
    const tops = await page.locator("#answers .top .value").allTextContents();
    expect(Math.min(...tops.map(parseFloat)), `${name} is no near miss`).toBeGreaterThan(70);
  }
  expect(await page.locator("#results").innerText()).toMatch(/small models.* cannot reason/);
});

const counting = (length) => Array.from({ length }, (_, at) => `${at + 1}`);

test.each([
  ["no options", ["choice", "Which?"], "Add at least two options"],
  ["no levels", ["score", "How much?", " ", ""], "Add at least two levels"],
  ["no question", ["choice", " ", "a", "b"], "Write the question"],
  ["a repeated name", ["choice", "Which?", "team: billing", "team: shipping"], "named “team”"],
  ["a name with and without a colon", ["choice", "Which?", "a", "a:", "b"], "named “a”"],
  ["a repeated level", ["score", "How much?", "low", "high", "low"], "“low” is there twice"],
  ["options on one line", ["choice", "Which?", "a, b, c"], "“a, b, c” is one option"],
  ["levels on one line", ["score", "How much?", "1-5"], "“1-5” is one level"],
  ["11 levels", ["score", "How much?", ...counting(11)], "at most 10 levels, and this has 11"],
  ["256 options", ["choice", "Which?", ...counting(256)], "at most 255 options"],
])("%s gives a message at that row, and the other answers stay", async (_, question, message) => {
  await write(page, "The parcel never came.", COMPLAINT, question, ["noul", "Is this spam?"]);
  await answered(page);
  expect(await page.locator(".message").allTextContents()).toEqual([
    "",
    expect.stringContaining(message),
    "",
  ]);
  expect(await page.locator("fieldset").nth(1).locator("[aria-invalid=true]").count()).toBe(1);
  expect(await verdicts(page)).toEqual(["yes", "no"]);
  expect(await page.locator("#error").textContent()).toBe("");
});

test("a doubtful option and a cut question are answered, with a warning at their rows", async () => {
  const long = ["noul", `Is this a complaint ${"about a parcel ".repeat(200)}?`];
  await write(page, "The parcel never came.", ["choice", "Which?", "a, b", "1,000", "10:30"], long);
  await answered(page);
  expect(await page.locator(".message").allTextContents()).toEqual([
    expect.stringContaining("“a, b” counts as one option"),
    expect.stringContaining("too long for the model"),
  ]);
  const labels = await page.locator("#answers .label").allTextContents();
  expect(labels).toEqual(["a, b", "1,000", "10:30", "yes", "no"]);
});

test("what the user types is never markup", async () => {
  const markup = ["choice", "<img src=x>", "<b>one</b>: a 'note'", "10", "2", "__proto__"];
  await write(page, "<b>", markup, ["choice", "<b>", "<img src=x>"]);
  await answered(page);
  expect(await page.locator("main img, main b").count()).toBe(0);
  const labels = await page.locator("#answers .label").allTextContents();
  expect(labels).toEqual(["<b>one</b>", "10", "2", "__proto__"]);
  expect((await shown(page)).reduce((sum, one) => sum + one)).toBeCloseTo(100, 0);
});

test.each([
  [
    ["1", "2", "3", "4", "5"],
    [1, 2, 3, 4, 5],
  ],
  [
    ["5 stars", "3 stars", "1 star"],
    [5, 3, 1],
  ],
  [
    ["-1: bad", "0: neither", "+1: good"],
    [-1, 0, 1],
  ],
  [
    ["0%", "12.5%", "100%"],
    [0, 12.5, 100],
  ],
  [
    ["2020", "2022", "2024"],
    [2020, 2022, 2024],
  ],
])("a score on %j is shown on that scale", async (levels, values) => {
  await write(page, "A fine film, if a little long.", ["score", "How good is it?", ...levels]);
  await answered(page);
  const [[verdict], percents] = [await verdicts(page), await shown(page)];
  const weighted = percents.reduce((sum, percent, at) => sum + percent * values[at], 0);
  const mean = weighted / percents.reduce((sum, percent) => sum + percent);
  expect(verdict.replace(/^\S+ /, "")).toBe(`(from ${values[0]} to ${values.at(-1)})`);
  // The bars are rounded to 0.1%, and the verdict to 0.01.
  const tolerance = 0.002 * Math.abs(values.at(-1) - values[0]) + 0.005;
  expect(Math.abs(parseFloat(verdict) - mean)).toBeLessThan(tolerance);
});

test.each([
  [["bad", "fair", "good"]],
  [["30 minutes", "2 days", "6 weeks"]],
  [["5 minutes", "12 hours", "30 days"]],
  [["1-2", "3-5", "6-10"]],
])("a score on %j names its most probable level", async (levels) => {
  await write(page, "A fine film, if a little long.", ["score", "How good is it?", ...levels]);
  await answered(page);
  const percents = await shown(page);
  expect(await verdicts(page)).toEqual([levels[percents.indexOf(Math.max(...percents))]]);
});

test("a long text shows progress in place of the old answer, and can be cancelled", async () => {
  const questions = counting(8).map((n) => ["noul", `${"Is it so? ".repeat(40)}${n}`]);
  await write(page, "Short.", ...questions);
  await answered(page);
  // The sentences differ, because the engine computes equal stretches of a text only once.
  const sentences = counting(4000).map((n) => `Parcel ${n} never came.`);
  await page.getByLabel("State").fill(sentences.join(" "));
  await page.locator("#ask-progress[value]").waitFor();
  expect(await page.locator("#cost").textContent()).toMatch(/^Working… about \d+%$/);
  expect(await verdicts(page)).toEqual([]);

  await page.locator("#ask-cancel").dblclick();
  expect(await page.locator("#cost").textContent()).toBe("Cancelled.");
  expect(await page.locator("#answers").getAttribute("aria-busy")).toBe("false");
  await click("Ask again");
  await page.locator("#ask-progress").waitFor();
  await write(page, "The parcel never came.", COMPLAINT);
  await answered(page);
  expect(await verdicts(page)).toEqual(["yes"]);
  expect(await page.locator("#ask-progress, #ask-cancel").filter({ visible: true }).count()).toBe(
    0,
  );
});

test("a double click removes one question", async () => {
  await write(page, "Text.", ["noul", "One?"], ["noul", "Two?"], ["noul", "Three?"]);
  await page.getByLabel("Remove this question").first().dblclick();
  expect(await read(page)).toEqual(["Text.", ["noul", "Two?"], ["noul", "Three?"]]);
});

test("an example sets the user's own request aside, and does not lose it", async () => {
  await write(page, "Mine.", COMPLAINT);
  await click("Moderation");
  await click("Ticket routing");
  await click("Back to your draft");
  expect(await read(page)).toEqual(["Mine.", COMPLAINT]);
});

test.each([
  [360, 640],
  [740, 480],
])("on a screen of %i by %i, an example's answers come into view", async (width, height) => {
  const before = page.viewportSize();
  onTestFinished(() => page.setViewportSize(before));
  await page.setViewportSize({ width, height });
  for (const name of Object.keys(EXAMPLES)) {
    await page.evaluate(() => scrollTo(0, 0));
    await click(name);
    await answered(page);
    const box = await page.locator("#answers").boundingBox();
    expect([box.y >= 0, box.y + box.height <= height], name).toEqual([true, true]);
  }
  expect(await page.evaluate(() => document.documentElement.scrollWidth)).toBeLessThanOrEqual(
    width,
  );
});
