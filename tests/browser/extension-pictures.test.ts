/**
 * The extension's rules on pictures. The model's weights are random, and it gives every picture
 * about 18%: so a rule acts at the highest sensitivity, and at no other that is tried here.
 */

import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { afterAll, beforeAll, beforeEach, expect, inject, test } from "vitest";
import { defaultSettings } from "../../web/extension/src/core/settings.js";
import { Decider } from "../../web/package/dist/node.js";
import { heard, launch, looks, servePages, storedIn, storeIn, switchOn } from "./extension.js";
import { pictured, TOLERANCE } from "./recorded.ts";
import { serve } from "./site.js";

const profile = mkdtempSync(join(tmpdir(), "decider-extension-"));
const { recorded, request, files } = pictured("png/non-square");
const RULE = {
  name: "Hurry",
  words: request.questions.q0.instructions,
  pictures: true,
  enabled: true,
  action: "hide",
  sensitivity: 5,
};
let server, closedHost, browser, options, baseline;

const eventually = (read) => expect.poll(read, { timeout: 60_000, interval: 100 });
const stored = (key) => storedIn(options, key);
const store = (changes) => storeIn(options, { settings: { ...baseline, ...changes } });

beforeAll(async () => {
  [server, closedHost] = [await servePages(inject("models")), await serve(inject("models"))];
  for (const host of [server, closedHost]) host.overrides.set("/photo.png", files[0]);
  browser = await launch(profile, server);
  options = await browser.open("options.html");
  await switchOn(browser, options, server);
  const source = `${server.origin}/models/vision-f32/`;
  await options.locator("#source").selectOption("");
  await options.getByLabel("The URL of a converted folder").fill(source);
  await options.getByLabel("With vision").check();
  await options.getByRole("button", { name: "Download and test" }).click();
  // It is stored by now, but no random model tells an insult from a thank-you.
  await options.getByText("The self-test failed").waitFor();

  const decider = await Decider.load(join(inject("models"), "vision-f32"));
  decider.dispose();
  const { id, name } = decider.model;
  baseline = {
    ...defaultSettings(),
    model: { source, device: "auto", vision: true, id, name },
    sites: { all: false, on: ["127.0.0.1"], off: [] },
    rules: [RULE],
    veil: "until-judged",
  };
  for (const handling of Object.values(baseline.presets)) handling.enabled = false;
});

beforeEach(async () => {
  for (const page of browser.context.pages()) if (page !== options) await page.close();
  await options.evaluate(() => chrome.storage.local.remove(["corrections", "review"]));
  await store();
  await options.reload();
  server.requests.length = 0;
});

afterAll(async () => {
  await browser.close();
  server.close();
  closedHost.close();
  rmSync(profile, { recursive: true });
});

async function covered() {
  const page = await browser.open("/pages/pictures.html");
  await eventually(() => looks(page, "#own")).toEqual(["covered"]);
  return page;
}

test("a post's picture gets the reference's score, and text, avatars and logos are left", async () => {
  const page = await covered();
  expect(await looks(page, "[data-small], p")).toEqual(["shown", "shown", "shown"]);
  await eventually(() => stored("review")).toBeDefined();
  const [{ text, judged }] = (await stored("review")).items;
  expect(text).toBe(`[Picture] ${request.state}`);
  expect(Math.abs(judged.score - recorded.answers.q0.noul)).toBeLessThanOrEqual(TOLERANCE.f32.max);
  expect(server.requests.filter(({ url }) => /^\/(models|photo)/.test(url))).toHaveLength(1);
});

test("its cover moves nothing, is heard, reveals it, and goes with the rule", async () => {
  await store({ rules: [] });
  const page = await browser.open("/pages/pictures.html");
  const layout = () =>
    page
      .locator("img, p")
      .evaluateAll((all) => all.map((one) => one.getBoundingClientRect().toJSON()));
  const [html, before] = [await page.content(), await layout()];
  await store({ rules: [{ ...RULE, action: "blur" }] });
  await eventually(async () => (await heard(page)).join("\n")).toMatch(
    /button: Picture covered: Hurry, 17%/,
  );
  expect([await looks(page, "#own"), await layout()]).toEqual([["veiled"], before]);

  const { right, bottom } = before.at(-1);
  await page.mouse.click(right - 3, bottom - 3);
  await eventually(() => looks(page, "#own")).toEqual(["shown"]);
  expect(page.url()).not.toContain("#followed");
  await store({ rules: [] });
  await eventually(() => page.evaluate(() => document.getAnimations().length)).toBe(0);
  expect(await page.locator("article").first().innerHTML()).toSatisfy((inner) =>
    html.includes(inner),
  );
});

test("later pictures are read if their host allows it, and are shown if not", async () => {
  const page = await covered();
  const post = (id, origin) => page.evaluate((args) => post(...args), [id, `${origin}/photo.png`]);
  await post("closed", closedHost.origin);
  await post("open", server.origin.replace("127.0.0.1", "localhost"));
  await eventually(() => looks(page, "#closed, #open")).toEqual(["shown", "covered"]);
  await page
    .locator("#open")
    .evaluate((picture, src) => (picture.src = src), `${closedHost.origin}/photo.png`);
  await eventually(() => looks(page, "#open")).toEqual(["shown"]);
});

test("a rule is written and tried in the options, and a correction there reaches the page", async () => {
  await options.getByLabel("Name", { exact: true }).fill("Spiders");
  await options.getByLabel("A topic, or a yes/no question").fill("a spider");
  await options.getByLabel("Ask it of pictures").check();
  await options.getByRole("button", { name: "Add the rule" }).click();
  expect(await options.getByLabel("Spiders: question").inputValue()).toBe(
    "Does this picture show a spider?",
  );
  await options.getByRole("button", { name: "Spiders: Delete" }).click();

  const tryOn = async (buffer) => {
    await options
      .getByLabel("Or a picture")
      .setInputFiles({ name: "a.png", mimeType: "image/png", buffer });
    await options.getByRole("button", { name: "Try", exact: true }).click();
  };
  await tryOn(Buffer.from("text"));
  await options.getByText("a.png is not a picture").waitFor();
  const page = await covered();
  await options.getByLabel("Sample text").fill(request.state);
  await tryOn(files[0]);
  await options.getByText("Hurry: 17%, applies").waitFor();
  await options.getByRole("button", { name: "Hurry: this was wrong" }).click();
  await options.getByText("as you said").waitFor();
  await eventually(() => looks(page, "#own")).toEqual(["shown"]);
});

test("with a model that has no vision, the rule is kept and idle", async () => {
  const page = await covered();
  await store({ model: { ...baseline.model, vision: undefined } });
  await eventually(() => looks(page, "#own")).toEqual(["shown"]);
  await options.getByText("Idle until the model has vision").waitFor();
  expect(await options.getByLabel("Ask it of pictures").isVisible()).toBe(false);
});
