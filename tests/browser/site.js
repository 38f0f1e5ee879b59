/** A local site with the built package, the playground, models and a Hub, in a real Chromium. */

/* global navigator, process, Response, window */

import { existsSync, readFileSync } from "node:fs";
import { createServer } from "node:http";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { chromium } from "playwright-core";
import sirv from "sirv";

const PACKAGE = join(import.meta.dirname, "../../web/package");
export const QUIET = [
  "--disable-quic",
  "--no-first-run",
  "--disable-background-networking",
  "--disable-component-update",
  "--disable-sync",
];
const BLANK = `<!doctype html><link rel="icon" href="data:,">
<script type="module">import * as api from "/package/dist/index.js"; window.api = api;</script>`;
export const COMMIT = "0123456789abcdef0123456789abcdef01234567";

/** With these headers a page is cross-origin isolated, and so may have threads. */
export const ISOLATION = {
  "Cross-Origin-Opener-Policy": "same-origin",
  "Cross-Origin-Embedder-Policy": "require-corp",
};

/** `models` is a folder of model folders, and `models/hub/ORG/NAME` are the Hub's repositories. */
export async function serve(models, folders = {}, { cors, isolated } = {}) {
  const roots = {
    package: PACKAGE,
    playground: join(PACKAGE, "../playground/dist"),
    models,
    ...folders,
  };
  const served = Object.fromEntries(
    Object.entries(roots).map(([top, root]) => [top, sirv(root, { dev: true })]),
  );
  /** By path, or `*` for all others: a body to send instead, or a handler `(request, response, next)`. */
  const overrides = new Map();
  /** Every request, as `{ method, url, headers }`. */
  const requests = [];

  const server = createServer((request, response) => {
    const { method, url, headers } = request;
    requests.push({ method, url, headers: { ...headers } });
    for (const what of cors ? ["allow-origin", "allow-headers", "expose-headers"] : []) {
      response.setHeader(`access-control-${what}`, "*");
    }
    for (const header of isolated ? Object.entries(ISOLATION) : []) response.setHeader(...header);
    const next = () => {
      const [, top, ...rest] = url.split("/");
      request.url = `/${rest.join("/")}`;
      if (top === "hub") {
        const [org, name, , , ...file] = rest;
        if (existsSync(join(models, "hub", org, name))) response.setHeader("x-repo-commit", COMMIT);
        request.url = `/hub/${org}/${name}/${file.join("/")}`;
      }
      const handler = served[top === "hub" ? "models" : top];
      if (handler) handler(request, response);
      else response.writeHead(404).end();
    };
    const override = url === "/" ? BLANK : (overrides.get(url) ?? overrides.get("*"));
    if (typeof override === "function") override(request, response, next);
    else if (override === undefined) next();
    else {
      response.setHeader("content-type", url.endsWith(".js") ? "text/javascript" : "text/html");
      response.setHeader("cache-control", "no-store").end(override);
    }
  });
  await new Promise((resolve) => server.listen(0, "127.0.0.1", resolve));
  return {
    origin: `http://127.0.0.1:${server.address().port}`,
    overrides,
    requests,
    reset() {
      overrides.clear();
      requests.length = 0;
    },
    /** Cuts every connection, and refuses new ones for a while. */
    async goDown(milliseconds) {
      const { port } = server.address();
      server.close();
      server.closeAllConnections();
      await sleep(milliseconds);
      await new Promise((resolve) => server.listen(port, "127.0.0.1", resolve));
    },
    close() {
      server.close();
      server.closeAllConnections();
    },
  };
}

/**
 * Without `webgpu` the browser has no adapter. Pages are as in a private window, whose storage is
 * in memory, unless `profile` names a folder.
 */
export async function openSite(models, { webgpu, folders, profile, isolated }) {
  const server = await serve(models, folders, { isolated });
  const options = {
    executablePath: process.env.CHROMIUM,
    args: [...QUIET, webgpu ? "--enable-unsafe-webgpu" : "--disable-gpu"],
  };
  const browser = await (profile
    ? chromium.launchPersistentContext(profile, options)
    : chromium.launch(options));
  let context = profile && browser;

  /** A page that shares the last one's storage. At `/`, the package is `window.api`. */
  async function tab(path = "/") {
    const page = await context.newPage();
    page.setDefaultTimeout(0);
    await page.goto(path.startsWith("/") ? server.origin + path : path);
    return page;
  }

  return {
    ...server,
    tab,
    /** A page with empty storage. */
    async open(path, settings) {
      await context?.close();
      context = await browser.newContext(settings);
      return tab(path);
    },
    /** Makes workers run `script` first. */
    tamper(script) {
      const worker = readFileSync(join(PACKAGE, "dist/worker.js"), "utf8");
      const imports = /^import .*\n/gm;
      server.overrides.set(
        "/package/dist/worker.js",
        `${worker.match(imports).join("")}${script}\n${worker.replace(imports, "")}`,
      );
    },
    async close() {
      await browser.close();
      server.close();
    },
  };
}

/**
 * Loads a folder of `models`, a Hub id, `mini` or the starter as `window.decider`. Returns its device, or
 * the error's code and message. `window.progress` and `window.notices` collect the reports.
 */
export function load(page, model, options = {}) {
  return page.evaluate(
    ([model, options]) =>
      window.api.Decider.load(model, {
        hub: "/hub",
        // With the default number of threads, a page that is not cross-origin isolated gets a
        // notice.
        threads: 1,
        onProgress: [].push.bind((window.progress = [])),
        onNotice: [].push.bind((window.notices = [])),
        ...options,
      }).then(
        (decider) => (window.decider = decider).device,
        ({ code, message }) => ({ code, message }),
      ),
    [/^(mini|starter)$|\//.test(model) ? model : `/models/${model}`, options],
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

/** Calls a static method of `Decider`. */
export function call(page, method, ...args) {
  return page.evaluate(([method, args]) => window.api.Decider[method](...args), [method, args]);
}

/** Flips a byte in each stored file of `size` bytes. */
export function damage(page, size) {
  return page.evaluate(async (size) => {
    const root = await (await navigator.storage.getDirectory()).getDirectoryHandle("decider-wgpu");
    for await (const folder of root.values()) {
      for await (const handle of folder.values()) {
        const bytes = await (await handle.getFile()).bytes();
        if (bytes.length !== size) continue;
        bytes[size - 9] ^= 1;
        await new Response(bytes).body.pipeTo(await handle.createWritable());
      }
    }
  }, size);
}

/** The manifest of a folder of `models`. */
export function manifestOf(models, name) {
  return JSON.parse(readFileSync(join(models, name, "manifest.json"), "utf8"));
}
