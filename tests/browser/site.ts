/** A local site with the built package, the playground and models, in a real Chromium. */

import { readFileSync } from "node:fs";
import { createServer } from "node:http";
import { chromium } from "playwright-core";
import sirv from "sirv";

const QUIET = [
  "--disable-quic",
  "--no-first-run",
  "--disable-background-networking",
  "--disable-component-update",
  "--disable-sync",
];
const BLANK = `<!doctype html><link rel="icon" href="data:,">
<script type="module">import * as api from "/package/dist/index.js"; window.api = api;</script>`;

/** `models` is a folder of model folders. Without `webgpu` the browser has no adapter. */
export async function openSite(models, { webgpu }) {
  const folders = {
    package: sirv("web/package", { dev: true }),
    playground: sirv("web/playground/dist", { dev: true }),
    models: sirv(models, { dev: true }),
  };
  /** Replacement bodies by path. */
  const overrides = new Map();
  const server = createServer((request, response) => {
    const [, top, ...rest] = request.url.split("/");
    const body = request.url === "/" ? BLANK : overrides.get(request.url);
    if (body !== undefined) {
      const type = request.url.endsWith(".js") ? "text/javascript" : "text/html";
      response.writeHead(200, { "content-type": type, "cache-control": "no-store" }).end(body);
    } else if (top in folders) {
      request.url = `/${rest.join("/")}`;
      folders[top](request, response);
    } else {
      response.writeHead(404).end();
    }
  });
  await new Promise((resolve) => server.listen(0, "127.0.0.1", resolve));
  const origin = `http://127.0.0.1:${server.address().port}`;
  const browser = await chromium.launch({
    executablePath: process.env.CHROMIUM,
    args: [...QUIET, webgpu ? "--enable-unsafe-webgpu" : "--disable-gpu"],
  });

  return {
    origin,
    overrides,
    /** A fresh page. At `/`, the package is `window.api`. */
    async open(path = "/") {
      await Promise.all(browser.contexts().map((context) => context.close()));
      const page = await browser.newPage();
      page.setDefaultTimeout(0);
      await page.goto(origin + path);
      return page;
    },
    /** Makes workers run `script` first. */
    tamper(script) {
      const worker = readFileSync("web/package/dist/worker.js", "utf8");
      overrides.set("/package/dist/worker.js", `${script}\n${worker}`);
    },
    async close() {
      await browser.close();
      server.close();
    },
  };
}

/** Loads a model as `window.decider`. Returns its device, or the error's code and message. */
export function load(page, model, options = {}) {
  return page.evaluate(
    ([model, options]) =>
      window.api.Decider.load(`models/${model}`, options).then(
        (decider) => (window.decider = decider).device,
        ({ code, message }) => ({ code, message }),
      ),
    [model, options],
  );
}

/** Returns the response, or the error's code, message and path. */
export async function ask(page, request) {
  // As text, because Playwright drops keys such as `__proto__` from objects.
  const text = await page.evaluate(
    (request) =>
      window.decider
        .systemOne(request)
        .catch(({ code, message, path }) => ({ code, message, path }))
        .then(JSON.stringify),
    request,
  );
  return JSON.parse(text);
}
