/** The built extension in a real Chromium, with a local site and Hub. */

/* global chrome, process, getComputedStyle, URL */

import { join } from "node:path";
import { chromium } from "playwright-core";
import { QUIET, serve } from "./site.js";

export const EXTENSION = join(import.meta.dirname, "../../web/extension");

/**
 * Serves the test pages under `/pages`, and a mock Hub that like the real one allows any origin.
 */
export function servePages(models) {
  return serve(models, { pages: join(import.meta.dirname, "pages") }, { cors: true });
}

/** Starts Chromium with the extension. It logs every request, from any process, to `netLog`. */
export async function launch(profile, server, netLog) {
  const context = await chromium.launchPersistentContext(profile, {
    executablePath: process.env.CHROMIUM,
    ignoreDefaultArgs: ["--disable-extensions"],
    viewport: { width: 900, height: 700 },
    args: [
      ...QUIET,
      "--disable-gpu",
      "--host-resolver-rules=MAP *.test 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE localhost",
      `--load-extension=${join(EXTENSION, "dist")}`,
      ...(netLog ? [`--log-net-log=${netLog}`] : []),
    ],
  });
  context.setDefaultTimeout(120_000);
  const worker = context.serviceWorkers()[0] ?? (await context.waitForEvent("serviceworker"));
  const id = new URL(worker.url()).host;

  /** Opens `/path` on the site, or `name.html` in the extension. */
  async function open(path) {
    const page = await context.newPage();
    await page.goto(
      new URL(path, path[0] === "/" ? server.origin : `chrome-extension://${id}/`).href,
    );
    return page;
  }

  /** Does what a user can do on chrome://extensions, where a headless browser shows no prompt. */
  async function manage(work, argument) {
    const page = await open("chrome://extensions");
    await page.evaluate(work, [id, argument]);
    await page.close();
  }

  return {
    context,
    id,
    open,
    allow: (pattern) =>
      manage(([id, pattern]) => chrome.developerPrivate.addHostPermission(id, pattern), pattern),
    allowInPrivate: () =>
      manage(async ([extensionId]) => {
        // The change reloads the extension, which an unpacked one survives only in developer mode.
        await chrome.developerPrivate.updateProfileConfiguration({ inDeveloperMode: true });
        await chrome.developerPrivate.updateExtensionConfiguration({
          extensionId,
          incognitoAccess: true,
        });
      }),
    close: () => context.close(),
  };
}

/** Goes through the first run, and returns its outcome. */
export async function setUp(browser, welcome, server) {
  await welcome.locator("#outcome").filter({ hasNotText: "Testing" }).waitFor();
  await switchOn(browser, welcome, server);
  return welcome.locator("#outcome").textContent();
}

/** From the welcome page or the options. Allowing a site does nothing until the extension asks for it. */
export async function switchOn(browser, page, server) {
  await browser.allow("*://127.0.0.1/*");
  await page.getByLabel("A site", { exact: true }).fill(server.origin);
  await page.getByRole("button", { name: "Switch it on" }).click();
  await page.locator("[aria-label='127.0.0.1']:checked").waitFor();
}

/** "covered", "veiled" or "shown", for each element that `selector` finds. */
export function looks(page, selector) {
  return page.locator(selector).evaluateAll((elements) =>
    elements.map((element) => {
      const { visibility, filter } = getComputedStyle(element);
      return visibility === "hidden" ? "covered" : filter === "none" ? "shown" : "veiled";
    }),
  );
}

/** What a screen reader is given, closed shadow roots included, as "role: name". */
export async function heard(page) {
  const session = await page.context().newCDPSession(page);
  const { nodes } = await session.send("Accessibility.getFullAXTree");
  await session.detach();
  return nodes
    .filter(({ ignored, name }) => !ignored && name?.value)
    .map(({ role, name }) => `${role.value}: ${name.value}`);
}

/** What the extension has stored under `key`, read through one of its pages. */
export function storedIn(page, key) {
  return page.evaluate(async (key) => (await chrome.storage.local.get(key))[key], key);
}

/** Makes the starter the extension's model, from the imitation of the Hub. */
export async function downloadStarter(options, server) {
  await options.locator("#source").selectOption("starter");
  await options.getByLabel("Hub mirror").fill(`${server.origin}/hub`);
  await options.getByRole("button", { name: "Download and test" }).click();
  await options.getByText("The self-test passed").waitFor();
}

/** The browser's own way of opening the popup needs a toolbar, so it is opened behind the page. */
export async function popupOver(browser, page) {
  const popup = await browser.open("popup.html");
  await page.bringToFront();
  await popup.reload();
  return popup;
}

/** Clicks the `index`th button with a name that matches, in a closed shadow root too. */
export async function press(page, name, index = 0) {
  const session = await page.context().newCDPSession(page);
  for (let tries = 0; tries < 600; tries++) {
    const { nodes } = await session.send("Accessibility.getFullAXTree");
    const isWanted = (node) =>
      !node.ignored && node.role?.value === "button" && name.test(node.name?.value);
    const backendNodeId = nodes.filter(isWanted)[index]?.backendDOMNodeId;
    if (backendNodeId) {
      // A cover's further buttons unfold when it has the focus.
      await session.send("DOM.focus", { backendNodeId });
      const [[left, top, , , right, bottom]] = (
        await session.send("DOM.getContentQuads", { backendNodeId })
      ).quads;
      await page.mouse.click((left + right) / 2, (top + bottom) / 2);
      return session.detach();
    }
    await page.waitForTimeout(100);
  }
  throw new Error(`the page has no button ${name}`);
}

/** Writes to the extension's storage, through one of its pages. */
export function storeIn(page, values) {
  return page.evaluate((values) => chrome.storage.local.set(values), values);
}
