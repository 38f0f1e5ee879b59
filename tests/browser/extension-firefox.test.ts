/** The extension's Firefox zip, from its first run to a moderated page. */

import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { expect, inject, onTestFinished, test } from "vitest";
import { EXTENSION, servePages } from "./extension.js";
import { startFirefox } from "./firefox.js";

const eventually = (read) => expect.poll(read, { timeout: 240_000, interval: 250 });

test("in Firefox it sets up, covers a forum's abuse and reveals it", async () => {
  const home = mkdtempSync(join(tmpdir(), "decider-firefox-"));
  const server = await servePages(inject("models"));
  const firefox = await startFirefox(home, ["--remote-debugging-port", "0"], {
    // As if the user allowed each site that they switch on.
    "extensions.webextOptionalPermissionPrompts": false,
  });
  onTestFinished(async () => {
    await firefox.close();
    server.close();
    rmSync(home, { recursive: true, maxRetries: 5 });
  });
  const send = await firefox.drive();
  const evaluate = async (context, expression) => {
    const target = { context };
    const { result, exceptionDetails } = await send("script.evaluate", {
      target,
      expression,
      awaitPromise: true,
    });
    if (exceptionDetails) throw new Error(exceptionDetails.text);
    return result.value;
  };
  const click = async (context, selector) => {
    const box = `(e => (e.scrollIntoView(), e.getBoundingClientRect()))(document.querySelector("${selector}"))`;
    const { x, y } = JSON.parse(await evaluate(context, `JSON.stringify(${box})`));
    const move = { type: "pointerMove", x: Math.round(x + 10), y: Math.round(y + 10) };
    const actions = [move, { type: "pointerDown", button: 0 }, { type: "pointerUp", button: 0 }];
    await send("input.performActions", {
      context,
      actions: [{ type: "pointer", id: "mouse", actions }],
    });
  };

  const path = join(EXTENSION, "zips/decider-moderation-firefox.zip");
  await send("webExtension.install", { extensionData: { type: "archivePath", path } });
  let welcome;
  await eventually(async () => {
    const { contexts } = await send("browsingContext.getTree");
    welcome = contexts.find(({ url }) => url.endsWith("welcome.html"))?.context;
    return welcome && evaluate(welcome, "document.querySelector('#add-site') !== null");
  }).toBe(true);
  await evaluate(welcome, `site.value = "127.0.0.1"`);
  await eventually(() => evaluate(welcome, "outcome.textContent")).not.toMatch(/^Testing/);
  expect(await evaluate(welcome, "outcome.textContent")).toMatch(/^The self-test passed/);
  await click(welcome, "#add-site");
  await eventually(() => evaluate(welcome, "site.value")).toBe("");

  const { context } = await send("browsingContext.create", { type: "tab" });
  await send("browsingContext.navigate", {
    context,
    url: `${server.origin}/pages/forum.html`,
    wait: "complete",
  });
  const visibility = (selector) =>
    evaluate(
      context,
      `[...document.querySelectorAll("${selector}")].map((e) => getComputedStyle(e).visibility).join()`,
    );
  await eventually(() => visibility("[data-rude]")).toBe("hidden,hidden,hidden,hidden");
  expect(await visibility("[data-kind]")).not.toContain("hidden");
  await click(context, "[data-first]");
  await eventually(() => visibility("[data-rude]")).toBe("visible,visible,hidden,hidden");
});
