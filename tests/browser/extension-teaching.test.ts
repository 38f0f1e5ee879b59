/** What a user tells the extension, on pages and in its options, in Chromium with `mini`. */

import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { afterAll, beforeAll, beforeEach, describe, expect, inject, test } from "vitest";
import {
  heard,
  launch,
  looks,
  popupOver,
  press,
  servePages,
  storedIn,
  storeIn,
  switchOn,
} from "./extension.js";

const profile = mkdtempSync(join(tmpdir(), "decider-extension-"));
let server, browser, options, baseline;

const eventually = (read) => expect.poll(read, { timeout: 60_000, interval: 100 });
const stored = (key) => storedIn(options, key);
const store = (changes) => storeIn(options, { settings: { ...baseline, ...changes } });
const lessons = async () => (await stored("lessons"))?.items ?? [];
const at = (host, path) => `${server.origin.replace("127.0.0.1", host)}${path}`;

/** A thread whose posts are texts, or pairs of an author and a text. */
function thread(...posts) {
  const comments = posts.map((post, index) => {
    const [author, text] = Array.isArray(post) ? post : [`user_${index}`, post];
    return `<article class="comment"><a class="author" href="/u/${author}">${author}</a>
      <time>today</time><div class="body"><p>${text}</p></div></article>`;
  });
  server.overrides.set("/thread", `<!doctype html><meta charset="utf-8">${comments.join("")}`);
}
const shows = (page, ...wanted) => eventually(() => looks(page, "p")).toEqual(wanted);

async function point(page, button, selector) {
  await (
    await popupOver(browser, page)
  )
    .getByRole("button", { name: button })
    .dispatchEvent("click");
  await eventually(() => heard(page)).toContain("button: Cancel");
  await page.locator(selector).click({ position: { x: 10, y: 8 } });
}

beforeAll(async () => {
  server = await servePages(inject("models"));
  browser = await launch(profile, server);
  options = await browser.open("options.html");
  await switchOn(browser, options, server);
  baseline = await stored("settings");
});

beforeEach(async () => {
  for (const page of browser.context.pages()) if (page !== options) await page.close();
  await options.evaluate(() => chrome.storage.local.remove(["corrections", "review"]));
  await store();
  await options.reload();
});

afterAll(async () => {
  await browser.close();
  server.close();
  rmSync(profile, { recursive: true });
});

describe("corrections", () => {
  test("a post is settled for every rule, until the corrections are cleared", async () => {
    const text = "I will kill you, you stupid worthless idiot.";
    thread(text, "Thanks, that helped.");
    const page = await browser.open("/thread");
    await press(page, /^Post covered/);
    await press(page, /This was wrong/);
    await eventually(async () => (await lessons()).length).toBe(2);
    expect((await stored("corrections")).items).toMatchObject([
      { question: "Is this message abusive?", applies: false, text },
      { question: "Is this comment a threat?", applies: false, text },
    ]);
    // A rule that is added later does not bring it back either.
    const rule = {
      name: "Rude",
      words: "Is this rude?",
      enabled: true,
      action: "blur",
      sensitivity: 0,
    };
    await store({ rules: [rule] });
    thread(text, "You are a pathetic clown.");
    await page.reload();
    await shows(page, "shown", "covered");
    await options.getByRole("button", { name: "Clear all corrections" }).click();
    await shows(page, "covered", "covered");
    expect([await stored("corrections"), await lessons()]).toEqual([undefined, []]);
  });

  test("three of them do not switch a preset off", async () => {
    const jokes = [
      "You daft idiot, I love you.",
      "haha you muppet, you are so dumb",
      "I am such a stupid fool",
    ];
    const insults = [
      "You are a stupid, worthless idiot.",
      "Get lost, you disgusting pig.",
      "What a brainless moron you are.",
      "you dumb idiot",
    ];
    thread(...jokes, ...insults);
    const page = await browser.open("/thread");
    await shows(page, ...Array(7).fill("covered"));
    for (let count = 1; count <= jokes.length; count++) {
      await press(page, /^Post covered/);
      await press(page, /This was wrong/);
      await options.getByRole("button", { name: `Insults: Forget ${count} correction` }).waitFor();
    }
    // The lock is free once the last lesson is learned.
    await options.evaluate(() => navigator.locks.request("teaching", () => undefined));
    expect(await lessons()).toHaveLength(1);
    await page.reload();
    await shows(page, ...Array(3).fill("shown"), ...Array(4).fill("covered"));
  });

  test("a missed post is marked on the page, and the rule then covers its like", async () => {
    const rule = {
      name: "Hobby",
      words: "Is this boring?",
      enabled: true,
      action: "blur",
      sensitivity: 0,
    };
    await store({ rules: [rule] });
    thread(
      "I love my new sourdough starter, the bread rises beautifully.",
      "My sourdough bread rose beautifully today, I love baking it.",
      "Thanks, the update fixed the login problem.",
    );
    const page = await browser.open("/thread");
    await eventually(() => looks(page, ".body, p")).toEqual(Array(6).fill("shown"));
    await point(page, "Mark a missed post", "p >> nth=0");
    await press(page, /^Hobby$/);
    await shows(page, "covered", "covered", "shown");
    await options.getByRole("button", { name: "Hobby: Forget 1 correction" }).click();
    await shows(page, "shown", "shown", "shown");
  });
});

test("invisible padding hides no insult", async () => {
  const padded = (count) => `You ${"\u200b".repeat(count)}stupid worthless idiot.`;
  thread(padded(5000), padded(50_000), "Nice photo.");
  await shows(await browser.open("/thread"), "covered", "covered", "shown");
});

describe("sites", () => {
  test("an author is always shown or covered from the cover, on that site alone", async () => {
    thread(
      ["ann", "You stupid idiot."],
      ["ann", "You pathetic clown."],
      ["bob", "You dumb fool."],
      ["bob", "Nice photo."],
    );
    const page = await browser.open("/thread");
    await shows(page, "covered", "covered", "covered", "shown");
    await press(page, /^Post covered/);
    await press(page, /^Always show author: ann/);
    await shows(page, "shown", "shown", "covered", "shown");
    await press(page, /^Post covered/);
    await press(page, /^Always cover author: bob/);
    await page.reload();
    await shows(page, "shown", "shown", "covered", "covered");

    await browser.allow("*://localhost/*");
    await options.getByLabel("A site", { exact: true }).fill("localhost");
    await options.getByRole("button", { name: "Switch it on" }).click();
    await shows(
      await browser.open(at("localhost", "/thread")),
      "covered",
      "covered",
      "covered",
      "shown",
    );
    await page.bringToFront();
    await press(page, /^Post covered: By bob/, 1);
    await press(page, /^Stop covering author: bob/);
    await options.getByRole("button", { name: "Forget: ann is always shown on 127.0.0.1" }).click();
    await shows(page, "covered", "covered", "covered", "shown");
    expect((await stored("settings")).siteRules).toEqual([]);
  });

  test("a site follows the comment that the user points at", async () => {
    await store({ mutedWords: ["turnip"] });
    const row = (
      index,
    ) => `<div class="comment"><a class="author" href="/u/${index}">user_${index}</a>
      <div class="body"><p>The shop sells turnip seeds, sort ${index}.</p></div></div>`;
    const said = (index) => `<div class="said">A turnip, number ${index}</div>`;
    const page = `<h1>Notes</h1>${said(1)}<hr>${said(2)}<hr>${row(1)}${row(2)}`;
    server.overrides.set("/odd", `<!doctype html>${page}`);
    const odd = await browser.open("/odd");
    await shows(odd, "covered", "covered");
    await point(odd, "Point at a comment", ".said >> nth=0");
    await press(odd, /^Read only these/);
    await eventually(() => looks(odd, ".said, p")).toEqual([
      "covered",
      "covered",
      "shown",
      "shown",
    ]);
    await odd.reload();
    await eventually(() => looks(odd, ".said, p")).toEqual([
      "covered",
      "covered",
      "shown",
      "shown",
    ]);
    expect(JSON.stringify((await stored("settings")).siteRules)).not.toContain("turnip");
    await options.getByRole("button", { name: /^Forget: 127.0.0.1 follows/ }).click();
    await shows(odd, "covered", "covered");
  });

  test("a site includes its subdomains, and the popup offers a comment frame's host", async () => {
    thread("You stupid idiot.", "Nice photo.");
    const frames = `<div id="comments"><iframe width="600" height="300" src="${at("talk.test", "/thread")}"></iframe></div>
      <iframe width="300" src="${at("ads.test", "/?from=comments")}"></iframe>`;
    server.overrides.set("/article", `<!doctype html><h1>News</h1>${frames}`);
    for (const site of ["news.test", "talk.test"]) await browser.allow(`*://*.${site}/*`);
    await options.getByLabel("A site", { exact: true }).fill("news.test");
    await options.getByRole("button", { name: "Switch it on" }).click();
    await options.locator("[aria-label='news.test']:checked").waitFor();
    await shows(await browser.open(at("www.news.test", "/thread")), "covered", "shown");

    const page = await browser.open(at("www.news.test", "/article"));
    const popup = await popupOver(browser, page);
    await popup.getByText("in a frame from talk.test").waitFor();
    expect(await popup.getByText("ads.test").count()).toBe(0);
    await popup.getByRole("button", { name: "Moderate talk.test too" }).click();
    await shows(page.frameLocator("#comments iframe"), "covered", "shown");
    await popup.getByLabel("Moderate news.test").click();
    await shows(page.frameLocator("#comments iframe"), "shown", "shown");
    const { origins } = await options.evaluate(() => chrome.permissions.getAll());
    expect(origins.filter((origin) => origin.includes(".test"))).toEqual(["*://*.talk.test/*"]);
  });
});

describe("the options", () => {
  test("keep muted words that were typed just before closing, and say which cannot be kept", async () => {
    const other = await browser.open("options.html");
    await other.locator("#muted").fill(`foo, bar\n${"x".repeat(101)}\n`);
    await other.locator("#muted-problem", { hasText: "the most is 100. Shorten it" }).waitFor();
    await other.locator("#muted").pressSequentially("baz");
    await other.close();
    await eventually(async () => (await stored("settings")).mutedWords).toEqual([
      "foo",
      "bar",
      "baz",
    ]);
  });

  test("make a question of an order, which can be reworded before and after", async () => {
    const add = async (name) => {
      await options.getByLabel("Name", { exact: true }).fill(name);
      await options.getByLabel("A topic, or a yes/no question").fill("hide posts about cooking");
      expect(await options.getByLabel("The model is asked").inputValue()).toBe(
        "Is this about cooking?",
      );
      await options.getByRole("button", { name: "Add the rule" }).click();
    };
    await add("Food");
    await options.getByLabel("Food: question").waitFor();
    await add("Again");
    await options.locator("#add + #problem", { hasText: "“Food” asks that already" }).waitFor();
    await options.getByLabel("Food: question").fill("Is this a recipe");
    await options.keyboard.press("Enter");
    await options.getByLabel("The model is asked").fill("Is this about baking?");
    await options.getByRole("button", { name: "Add the rule" }).click();
    await eventually(async () =>
      (await stored("settings")).rules.map(({ words }) => words),
    ).toEqual(["Is this a recipe?", "Is this about baking?"]);
  });

  test("say what to do about a failed download, with the cause folded away", async () => {
    await options.locator("#source").selectOption("");
    await options.getByLabel("The URL of a converted folder").fill(`${server.origin}/models/none/`);
    await options.getByRole("button", { name: "Download and test" }).click();
    await options.locator("#outcome.problem").waitFor();
    expect(await options.locator("#setup").innerText()).toMatch(
      /^[^/]*Check your connection[^/]*$/,
    );
  });

  test.each([320, 420])("are readable at %i pixels", async (width) => {
    const narrow = await browser.open("options.html");
    await narrow.setViewportSize({ width, height: 800 });
    await narrow.locator(".rule").first().waitFor();
    const heights = await narrow
      .locator(".rule > *")
      .evaluateAll((all) => all.map((one) => one.offsetHeight));
    // Nothing in a rule takes more than two lines.
    expect(Math.max(...heights)).toBeLessThan(50);
    expect(await narrow.evaluate(() => document.documentElement.scrollWidth)).toBe(width);
  });
});
