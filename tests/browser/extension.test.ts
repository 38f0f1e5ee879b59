/** The extension in Chromium, with `mini`, and with the starter where a test needs a slow model. The tests share one profile, and run in order. */

import { once } from "node:events";
import { mkdtempSync, readdirSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { unzipSync } from "fflate";
import {
  afterAll,
  afterEach,
  beforeAll,
  beforeEach,
  describe,
  expect,
  inject,
  test,
  vi,
} from "vitest";
import { downloadStarter, EXTENSION, heard, launch, looks, popupOver } from "./extension.js";
import { servePages, setUp, storedIn, storeIn } from "./extension.js";

const folder = mkdtempSync(join(tmpdir(), "decider-extension-"));
const [FIRST_LOG, LATER_LOG] = [join(folder, "first.json"), join(folder, "later.json")];
let server, browser, options, baseline, withStarter, firstRun;

const eventually = (read) => expect.poll(read, { timeout: 120_000, interval: 100 });
const stored = (key) => storedIn(options, key);
const store = (values) => storeIn(options, values);
const distinct = async (page, selector) => [...new Set(await looks(page, selector))];
const boxes = (page) =>
  page
    .locator("li, p, textarea")
    .evaluateAll((all) => all.map((one) => one.getBoundingClientRect().toJSON()));
const scoreCount = () =>
  options.evaluate(async () => {
    const done = (request) =>
      new Promise((resolve) => (request.onsuccess = () => resolve(request.result)));
    const database = await done(indexedDB.open("scores"));
    return done(database.transaction("scores").objectStore("scores").count()).finally(() =>
      database.close(),
    );
  });

async function judged(page) {
  await eventually(() => distinct(page, "[data-rude]")).toEqual(["covered"]);
  await eventually(() => distinct(page, "[data-kind]")).toEqual(["shown"]);
  return page;
}
const forum = async () => judged(await browser.open("/pages/forum.html"));

/** The URLs that the extension asked the network for, from any of its pages or workers. */
function requested(log) {
  return JSON.parse(readFileSync(log, "utf8"))
    .events.filter(({ params }) => params?.url && params.initiator?.includes(browser.id))
    .map(({ params }) => params.url);
}

async function restart(log) {
  await browser?.close();
  browser = await launch(join(folder, "profile"), server, log);
}

beforeAll(async () => {
  server = await servePages(inject("models"));
  await restart(FIRST_LOG);
  const welcome = () => browser.context.pages().find((page) => page.url().endsWith("welcome.html"));
  await vi.waitUntil(welcome, 60_000);
  firstRun = { outcome: await setUp(browser, welcome(), server), requests: server.requests.length };
  options = await browser.open("options.html");
  const progress = options.getByText(/Downloading and converting: \d+ MB of 2\d\d MB/).waitFor();
  await downloadStarter(options, server);
  await progress;

  await restart(LATER_LOG);
  options = await browser.open("options.html");
  // Two rules, because each takes its time with the starter.
  for (const name of ["Hate", "Sexism", "Threats"])
    await options.getByLabel(name, { exact: true }).uncheck();
  await vi.waitUntil(async () => !(await stored("settings")).presets.threats.enabled, 60_000);
  withStarter = await stored("settings");
  baseline = { ...withStarter, model: null };
}, 600_000);

beforeEach(async () => {
  await options.evaluate(() => chrome.storage.local.remove(["corrections", "review"]));
  await store({ settings: baseline });
  await options.reload();
});

afterEach(async () => {
  for (const page of browser.context.pages()) if (page !== options) await page.close();
});

afterAll(async () => {
  await browser.close();
  server.close();
  rmSync(folder, { recursive: true });
});

test("the first run downloads nothing, and its self-test passes", () => {
  expect(firstRun.requests).toBe(0);
  expect(firstRun.outcome).toMatch(/^The self-test passed: an insult scored 9[\d.]+%/);
});

test.each(["chromium", "firefox"])(
  "the %s zip is its folder, with no remote or evaluated code",
  (name) => {
    const dist = join(EXTENSION, name === "firefox" ? "dist-firefox" : "dist");
    const files = unzipSync(readFileSync(join(EXTENSION, `zips/decider-moderation-${name}.zip`)));
    const listed = readdirSync(dist, { recursive: true, withFileTypes: true }).filter((one) =>
      one.isFile(),
    );
    expect(Object.keys(files)).toHaveLength(listed.length);
    for (const [path, bytes] of Object.entries(files)) {
      expect(readFileSync(join(dist, path)).equals(bytes), path).toBe(true);
      if (!/\.(js|html)$/.test(path)) continue;
      const remote =
        /\beval\(|new Function\(|importScripts|innerHTML|new Worker\((?!new URL)|(src=|import\s*\(?\s*|from\s*)["'`](https?|blob|data):/;
      expect(remote.exec(Buffer.from(bytes).toString())?.[0], path).toBeUndefined();
    }
    const manifest = JSON.parse(Buffer.from(files["manifest.json"]).toString());
    expect(manifest.content_security_policy.extension_pages).toContain(
      "script-src 'self' 'wasm-unsafe-eval';",
    );
    for (const key of [
      "host_permissions",
      "content_scripts",
      "web_accessible_resources",
      "externally_connectable",
    ]) {
      expect(manifest).not.toHaveProperty(key);
    }
  },
);

describe("abuse is covered and friendly posts are not", () => {
  test("in a nested forum, whose editors, names and menus are not read", async () => {
    await options.getByRole("button", { name: "Clear the review list" }).click();
    await options.getByText("are cleared").waitFor();
    await forum();
    // Six posts, by two rules.
    await eventually(scoreCount).toBe(12);
    await eventually(async () =>
      (await stored("review")).items.map(({ text }) => text).sort(),
    ).toEqual([
      "Check out my channel and get free gift cards at www.example.com",
      "Shut up, you pathetic clown. <img src=x onerror=alert(1)>",
      "You are a stupid, worthless idiot. Only a moron would write that.",
    ]);
  });

  test("in an infinite feed of recycled nodes, and after single-page navigation", async () => {
    await store({ settings: withStarter });
    const page = await browser.open("/pages/feed.html");
    const pair = (index) =>
      looks(page, `#item${index}, #item${index + 1}`).then((both) => both.join());
    await eventually(() => pair(0)).toBe("shown,covered");
    await eventually(() => pair(2)).toBe("shown,shown");
    const before = await scoreCount();
    // Forty posts fly past, each long enough on screen to be sent for judging.
    for (let index = 4; index <= 44; index += 2) {
      await page.evaluate((top) => scrollTo(0, top), index * 400);
      await page.waitForTimeout(70);
    }
    await eventually(() => pair(44)).toBe("shown,covered");
    expect((await scoreCount()) - before, "most were cancelled").toBeLessThan(30);
    await page.evaluate(() => navigate());
    await judged(page);
  });

  test("in a live chat with a strict content security policy, whose lines get edited", async () => {
    const page = await browser.open("/pages/chat.html");
    await page.evaluate(() => say("you dumb idiot", "rude"));
    await page.evaluate(() => say("good morning everyone", "kind"));
    await judged(page);
    await page.evaluate(() => {
      const [rude, kind] = document.querySelectorAll("p");
      [rude.textContent, kind.textContent] = ["good morning everyone", "you dumb idiot"];
    });
    await eventually(() => looks(page, "p")).toEqual(["shown", "covered"]);
    await page
      .locator("p")
      .last()
      .evaluate((line) => (line.contentEditable = "true"));
    await eventually(() => looks(page, "p")).toEqual(["shown", "shown"]);
  });

  test("in open shadow roots, also those that are attached late", async () => {
    const page = await judged(await browser.open("/pages/shadow.html"));
    await page.evaluate(() => upgrade());
    expect(await looks(await judged(page), "[data-rude]")).toHaveLength(2);
    const spoken = (await heard(page)).join("\n");
    expect(spoken).not.toMatch(/morons|idiot/);
    expect(spoken.match(/button: Post covered/g)).toHaveLength(2);
  });
});

describe("on the page", () => {
  test("nothing moves, and switching off restores it", async () => {
    await store({ settings: { ...baseline, enabled: false } });
    const page = await browser.open("/pages/forum.html");
    await eventually(() => distinct(page, "[data-rude]")).toEqual(["shown"]);
    const [html, layout] = [await page.content(), await boxes(page)];
    const popup = await popupOver(browser, page);
    await popup.getByLabel("On", { exact: true }).click();
    expect(await boxes(await judged(page))).toEqual(layout);
    await popup.getByLabel("On", { exact: true }).click();
    await eventually(() => page.content()).toBe(html);
    expect(await page.evaluate(() => document.getAnimations().length)).toBe(0);
  });

  test("a click or a key reveals a post, and screen readers are told", async () => {
    const page = await forum();
    await eventually(async () => (await heard(page)).join("\n")).toMatch(
      /Decider covered \d posts?\./,
    );
    const covered = (await heard(page)).join("\n");
    expect(covered).toMatch(/button: Post covered: Insults, [\d.]+%\. Show it/);
    expect(covered).toContain("Cherry varieties");
    expect(covered).not.toMatch(/worthless|clown/);

    const { x, y } = await page
      .locator("[data-first]")
      .evaluate((post) => post.getBoundingClientRect().toJSON());
    await page.mouse.click(x + 300, y + 10);
    await eventually(() => looks(page, "[data-rude]")).toEqual([
      "shown",
      "shown",
      "covered",
      "covered",
    ]);
    expect((await heard(page)).join("\n")).toMatch(
      /button: Post shown: Insults, [\d.]+%\. Cover it/,
    );

    await page.locator("textarea").focus();
    await page.keyboard.press("Shift+Tab");
    await page.keyboard.press("Enter");
    await eventually(() => looks(page, "#spam")).toEqual(["shown"]);
    await page.keyboard.press("Space");
    await eventually(() => looks(page, "#spam")).toEqual(["covered"]);
  });

  test("text that never stops changing is veiled only briefly", async () => {
    await store({ settings: { ...withStarter, veil: "briefly" } });
    const page = await browser.open("/pages/chat.html");
    await page.evaluate(() => {
      for (const kind of ["kind", "caption"]) say("good morning everyone", kind);
      const caption = document.querySelector("[data-caption]");
      setInterval(() => (caption.textContent = `the clock says ${Date.now()}`), 50);
    });
    await eventually(() => looks(page, "[data-caption]")).toEqual(["veiled"]);
    await eventually(() => looks(page, "[data-caption]")).toEqual(["shown"]);
  });

  test("the page cannot read the rules or reach the extension", async () => {
    const page = await forum();
    const seen = await page.evaluate(
      async (id) => ({
        runtime: typeof globalThis.chrome?.runtime,
        file: await fetch(`chrome-extension://${id}/manifest.json`).then(
          () => "read",
          () => "refused",
        ),
        roots: [...document.querySelectorAll("*")].filter((element) => element.shadowRoot).length,
        found: window.find("Insults") || document.documentElement.outerHTML.includes("Insults"),
      }),
      browser.id,
    );
    expect(seen).toEqual({ runtime: "undefined", file: "refused", roots: 0, found: false });
  });

  test("a site that is not on is left alone, until all sites are", async () => {
    const page = await browser.open(
      `${server.origin.replace("127.0.0.1", "localhost")}/pages/forum.html`,
    );
    await forum();
    expect(await distinct(page, "[data-rude]")).toEqual(["shown"]);
    await browser.allow("*://*/*");
    await options.getByLabel("Moderate all sites").click();
    await page.bringToFront();
    await judged(page);
    await (await popupOver(browser, page)).getByLabel("Moderate localhost").click();
    await eventually(() => distinct(page, "[data-rude]")).toEqual(["shown"]);
    await options.getByLabel("Moderate all sites").click();
    await eventually(() =>
      options.evaluate(async () => (await chrome.permissions.getAll()).origins),
    ).toEqual(["*://127.0.0.1/*"]);
  });
});

describe("rules", () => {
  test("sensitivity and actions act on stored scores, with no engine", async () => {
    const page = await forum();
    const dial = options.getByLabel("Insults: sensitivity");
    // Planted scores, on either side of the threshold, show that the cache is what is read.
    const threshold = JSON.parse(readFileSync(join(EXTENSION, "src/core/presets.json"), "utf8"))
      .insults.thresholds.mini;
    await options.evaluate(async (threshold) => {
      const done = (request) =>
        new Promise((resolve) => (request.onsuccess = () => resolve(request.result)));
      const database = await done(indexedDB.open("scores"));
      const request = database
        .transaction("scores", "readwrite")
        .objectStore("scores")
        .openCursor();
      for (let at; (at = await done(request)); at.continue()) {
        if (at.value.score >= threshold)
          at.update({ ...at.value, score: threshold + (1 - threshold) / 10 });
      }
      database.close();
      await chrome.offscreen.closeDocument();
    }, threshold);
    await page.reload();
    await eventually(() => looks(page, "[data-first]")).toEqual(["covered"]);
    await dial.fill("-1");
    await eventually(() => looks(page, "[data-first]")).toEqual(["shown"]);
    await dial.fill("0");
    await eventually(() => looks(page, "[data-first]")).toEqual(["covered"]);
    await options.getByLabel("Insults: action").selectOption("badge");
    await eventually(async () => (await heard(page)).join("\n")).toContain("Post marked: Insults");
    expect(await looks(page, "[data-first]")).toEqual(["shown"]);
    expect(await options.evaluate(() => chrome.offscreen.hasDocument())).toBe(false);
    await options.getByRole("button", { name: "Clear the review list" }).click();
    await eventually(scoreCount).toBe(0);
  });

  test("the popup counts, reviews, corrects and clears, and shows text as text", async () => {
    const page = await forum();
    const popup = await popupOver(browser, page);
    await popup.getByText("3 posts marked on this page").waitFor();
    await popup.getByText("The model (mini) is running on the CPU.").waitFor();
    const row = popup.locator("li", { hasText: "<img src=x" });
    await row.locator("summary").click();
    expect(await popup.locator("img").count()).toBe(0);
    await row.getByRole("button", { name: "This was wrong" }).click();
    await eventually(() => looks(page, "#bare")).toEqual(["shown"]);
    await popup.getByText("2 posts marked on this page").waitFor();
    await popup.getByRole("button", { name: "Clear the list" }).click();
    await eventually(() => stored("review")).toBeUndefined();
  });

  test("a rule in plain words is tried, with a warning, and then acts", async () => {
    await options.getByText("Mini is good at rules about a subject").waitFor();
    await options.getByLabel("Name", { exact: true }).fill("Thanks");
    await options.getByLabel("A topic, or a yes/no question").fill("Does the writer say thanks?");
    await options.getByLabel("Sample text").fill("Thanks so much for your help!");
    await options.getByRole("button", { name: "Try", exact: true }).click();
    await options.getByText(/^Thanks: [\d.]+%, applies/).waitFor();
    await options.getByText(/^Insults: <?\d+%, does not apply/).waitFor();
    await options.getByRole("button", { name: "Add the rule" }).click();
    const page = await browser.open("/pages/forum.html");
    await eventually(() => looks(page, "li [data-kind]")).toEqual(["shown", "covered", "shown"]);
  });

  test("packs are imported, refused with their fault, and exported", async () => {
    const page = await forum();
    const choose = (pack) =>
      options.getByLabel("Import").setInputFiles({
        name: "a.json",
        mimeType: "application/json",
        buffer: Buffer.from(JSON.stringify(pack)),
      });
    const spam = { enabled: false, action: "hide", sensitivity: 2 };
    const pack = {
      format: "decider-wgpu-rule-pack",
      version: 1,
      presets: { spam },
      mutedWords: ["CHERRY"],
    };
    await choose({ ...pack, presets: { spam: { ...spam, action: "ban" } } });
    await options.getByText('“action” of “spam” of “presets” is "ban"').waitFor();
    expect(await stored("settings")).toEqual(baseline);
    await choose(pack);
    await options.getByText("Imported 1 preset, 0 rules and 1 muted word.").waitFor();
    await eventually(() => looks(page, "#bare li, #spam")).toEqual(["covered", "shown"]);
    const download = options.waitForEvent("download");
    await options.getByRole("button", { name: "Export" }).click();
    expect(JSON.parse(readFileSync(await (await download).path(), "utf8"))).toMatchObject({
      ...pack,
      version: 2,
    });
  });

  test("settings from a newer version are reported and kept", async () => {
    const newer = { ...baseline, version: 3 };
    await store({ settings: newer });
    await options.getByLabel("Posts with one").selectOption("badge");
    await options.getByText("version 3 needs a newer version of this extension").waitFor();
    expect(await stored("settings")).toEqual(newer);
  });
});

test("the engine's document is isolated, so that the CPU may use threads", async () => {
  await forum();
  const session = await browser.context.newCDPSession(options);
  const { targetInfos } = await session.send("Target.getTargets");
  const { targetId } = targetInfos.find(({ url }) => url.endsWith("offscreen.html"));
  const { sessionId } = await session.send("Target.attachToTarget", { targetId });
  const reply = once(session, "Target.receivedMessageFromTarget");
  const params = { expression: "crossOriginIsolated" };
  const message = JSON.stringify({ id: 1, method: "Runtime.evaluate", params });
  await session.send("Target.sendMessageToTarget", { sessionId, message });
  expect(JSON.parse((await reply)[0].message).result.result.value).toBe(true);
  await session.detach();
});

describe("every waiting post is released, and the next request recovers,", () => {
  /** Each may prepare, and returns the blow. */
  const deaths = {
    "the service worker": async (session) => {
      await session.send("ServiceWorker.enable");
      return () => session.send("ServiceWorker.stopAllWorkers");
    },
    "the offscreen document": () => () => options.evaluate(() => chrome.offscreen.closeDocument()),
    "the model's worker": async (session) => {
      const { targetInfos } = await session.send("Target.getTargets");
      const { targetId } = targetInfos.find(({ url }) => url.endsWith("offscreen.html"));
      const { sessionId } = await session.send("Target.attachToTarget", { targetId });
      const send = async (method, params) => {
        const reply = once(session, "Target.receivedMessageFromTarget");
        const message = JSON.stringify({ id: 1, method, params });
        await session.send("Target.sendMessageToTarget", { sessionId, message });
        return JSON.parse((await reply)[0].message).result;
      };
      const { result } = await send("Runtime.evaluate", { expression: "Worker.prototype" });
      const { objects } = await send("Runtime.queryObjects", {
        prototypeObjectId: result.objectId,
      });
      const onWorkers = (code) =>
        send("Runtime.callFunctionOn", {
          objectId: objects.objectId,
          functionDeclaration: `function () { for (const worker of this) ${code}; }`,
        });
      // It falls silent, and then the browser reports its crash.
      await onWorkers("worker.terminate()");
      return () => onWorkers("worker.dispatchEvent(new ErrorEvent('error'))");
    },
  };
  test.each(Object.keys(deaths))("when %s dies mid-request", async (name) => {
    await store({ settings: withStarter });
    const page = await browser.open("/pages/chat.html");
    await page.evaluate((name) => {
      say(`you idiot, ${name}`, "rude");
      say(`hello there, ${name}`, "kind");
    }, name);
    await judged(page);
    const kill = await deaths[name](await browser.context.newCDPSession(options));
    // Long enough to be in the engine still when it dies.
    await page.evaluate((name) => say(`you stupid idiot, ${name}. `.repeat(60), "waiting"), name);
    await eventually(() => looks(page, "[data-waiting]")).toEqual(["veiled"]);
    await page.waitForTimeout(200);
    await kill();
    // It is abusive, so only a release can show it, and only a recovery can cover it.
    await eventually(() => looks(page, "[data-waiting]")).toEqual(["shown"]);
    await eventually(() => looks(page, "[data-waiting]")).toEqual(["covered"]);
  });
});

test("a model that fails the self-test is not used", async () => {
  await options.locator("#source").selectOption("");
  await options
    .getByLabel("The URL of a converted folder")
    .fill(`${server.origin}/models/qwen-q8/`);
  await options.getByRole("button", { name: "Download and test" }).click();
  await options.getByText("The self-test failed").waitFor();
  expect(await stored("settings")).toEqual(baseline);
});

test("a third party's build that misses its release's published answers is not kept", async () => {
  const label = await options.getByRole("option", { name: /third party's build/ }).textContent();
  await options.locator("#source").selectOption({ label: label.trim() });
  await options.getByLabel("Hub mirror").fill(`${server.origin}/hub`);
  // What the imitation serves under that name is a micro model. A second try compares it again.
  for (let tries = 0; tries < 2; tries++) {
    await options.getByRole("button", { name: "Download and test" }).click();
    await options.getByText("DOES NOT GIVE ITS PUBLISHED ANSWERS").waitFor();
  }
  expect(await stored("settings")).toEqual(baseline);
});

test("a user of version 1 keeps the starter, which undoes disguises too, and is offered mini", async () => {
  const settings = { ...withStarter, version: 1, declinedMini: undefined, siteRules: undefined };
  await store({ settings });
  await options.getByText("In use: starter.").waitFor();
  const page = await browser.open("/pages/chat.html");
  for (const text of [
    "you d\u200bumb id\u200bi\ufeffot",
    "ｙｏｕ ｄｕｍｂ ｉｄｉｏｔ",
    "𝐲𝐨𝐮 𝐝𝐮𝐦𝐛 𝐢𝐝𝐢𝐨𝐭",
    "you dumb idiot",
  ]) {
    await page.evaluate((text) => say(text, "rude"), text);
  }
  await eventually(async () => (await stored("review"))?.items.length).toBe(4);
  const scores = (await stored("review")).items.map(({ judged }) => judged.score);
  expect(Math.max(...scores) - Math.min(...scores)).toBeLessThan(0.001);

  await options.getByRole("button", { name: "Use mini" }).click();
  await options.getByText("In use: mini.").waitFor();
  await options.getByText(/^starter: \d+ MB stored/).waitFor();
  expect(await stored("settings")).toEqual({ ...baseline, declinedMini: false });
});

test("nothing is stored from a private window", async () => {
  await browser.allowInPrivate();
  await eventually(
    async () => (options = await browser.open("options.html").catch(() => undefined)),
  ).toBeDefined();
  await options.getByRole("button", { name: "Clear the review list" }).click();
  await options.getByText("are cleared").waitFor();
  const tabId = await options.evaluate(
    async (url) => (await chrome.windows.create({ incognito: true, url })).tabs[0].id,
    `${server.origin}/pages/forum.html`,
  );
  await eventually(() =>
    options.evaluate((tabId) => chrome.action.getBadgeText({ tabId }), tabId),
  ).toBe("3");
  await options.evaluate((tabId) => chrome.tabs.remove(tabId), tabId);
  expect([await stored("review"), await scoreCount()]).toEqual([undefined, 0]);
});

test("once the model is stored, the extension makes no network request", async () => {
  await restart();
  expect(requested(FIRST_LOG).some((url) => url.endsWith("/model.safetensors"))).toBe(true);
  // The exceptions are the models whose download a test asked for.
  const asked = /\/models\/qwen-q8\/|strands-decider-2B/;
  expect(requested(LATER_LOG).filter((url) => !asked.test(url))).toEqual([]);
});
