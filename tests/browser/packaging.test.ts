/** The packed tarball in other people's projects, bundlers and runtimes. */

import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { cpSync, mkdirSync, mkdtempSync, readdirSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { promisify } from "node:util";
import * as vite from "vite";
import { afterAll, beforeAll, beforeEach, expect, inject, onTestFinished, test } from "vitest";
import webpack from "webpack";
import { startFirefox } from "./firefox.js";
import { snippets } from "../node/docs.ts";
import { named, replay, replayTwin, TOLERANCE, twinCases, under } from "./recorded.ts";
import { ISOLATION, openSite, serve } from "./site.js";

const POLICY = "default-src 'self'; script-src 'self' 'wasm-unsafe-eval'";
const REACT = ["react@19.3.1", "react-dom@19.3.1"];
const NEXT = ["next@16.5.3", ...REACT];
const TOOLS = ["esbuild@0.28.2", "deno@2.9.6"];
const app = mkdtempSync(join(tmpdir(), "decider-app-"));
const recorded = named("plain/noul");
const [ROUTING] = twinCases();
const npm = (...args) =>
  execFileSync("npm", [...args, "--no-audit", "--no-fund"], { cwd: app, encoding: "utf8" });
const write = (file, content) => writeFileSync(join(app, file), content);
const html = (script) =>
  `<!doctype html><link rel="icon" href="data:,"><script type="module" src="${script}"></script>`;
const program = (from, model, setup = "") => `import { Decider } from "${from}"; ${setup}
  export const outcome = () => Decider.load(${JSON.stringify(model)}, { threads: 2 })
    .then(async (decider) => ({ ...decider.device, ...(await decider.systemOne(${JSON.stringify(recorded.body)})) }))
    .catch(({ message }) => ({ message }));
  const mini = () => Decider.load("mini", { device: "cpu", threads: 1 })
    .then((decider) => decider.systemOne(${ROUTING.request}))
    .catch(({ message }) => ({ message }));
  if (typeof window !== "undefined") Object.assign(window, { outcome, mini });`;

let site;
beforeAll(async () => {
  write("package.json", '{ "private": true }');
  npm(
    "install",
    "--prefer-offline",
    npm("pack", "--silent", join(process.cwd(), "web/package")).trim(),
  );
  npm("install", "--prefer-offline", "--save-exact", ...TOOLS);
  mkdirSync(join(app, "src"));
  write("src/index.js", program("decider-wgpu", "/models/qwen-f32"));
  write("index.html", html("./src/index.js"));
  site = await openSite(inject("models"), { webgpu: false, folders: { app }, isolated: true });
});
beforeEach(() => site.reset());
afterAll(async () => {
  await site.close();
  rmSync(app, { recursive: true });
});

/**
 * Every page but those of Next.js is isolated, and must find the CPU module and start a thread.
 * It fetches `mini`'s weights when it loads `mini`, and no checkpoint's files before.
 */
async function expectAnswer(path, threads = 2) {
  const page = await site.open(path);
  const fetched = [];
  page.on("request", (request) => fetched.push(request.url()));
  const assets = () => fetched.filter((url) => /\.(safetensors|txt)(\?|$)/.test(url));
  await page.waitForFunction(() => window.outcome);
  const outcome = await page.evaluate(() => window.outcome());
  await replay([recorded], TOLERANCE.f32, () => outcome);
  expect(outcome).toMatchObject({ threads, instructionSet: "relaxed-simd" });
  expect(assets()).toEqual([]);
  await replayTwin([ROUTING], () => page.evaluate(() => window.mini()));
  expect(assets()).toHaveLength(3);
}

/** The message with which the page at `path` fails to load its model. */
async function refusalAt(path) {
  const page = await site.open(path);
  await page.waitForFunction(() => window.outcome);
  return (await page.evaluate(() => window.outcome())).message;
}

/** Serves every file of `folder` under the strict policy, which a worker takes from its own script. */
function confine(folder) {
  for (const file of readdirSync(join(app, folder), { recursive: true })) {
    site.overrides.set(`/app/${folder}/${file}`, (request, response, next) => {
      response.setHeader("content-security-policy", POLICY);
      next();
    });
  }
}

/** The starter's two files of weights were emitted, and `mini`'s two. */
function expectAssets(folder) {
  const files = readdirSync(join(app, folder), { recursive: true });
  expect(files.filter((file) => file.endsWith(".safetensors"))).toHaveLength(4);
}

test("on a bare page, under 'self' and 'wasm-unsafe-eval'", async () => {
  write("node_modules/bare.js", program("./decider-wgpu/dist/index.js", "/models/qwen-f32"));
  write("node_modules/bare.html", html("./bare.js"));
  confine("node_modules");
  await expectAnswer("/app/node_modules/bare.html");
  expectAssets("node_modules");
});

/** Serves the installed package from another origin, and returns the address of its folder. */
async function startCdn() {
  const folders = { lib: join(app, "node_modules/decider-wgpu") };
  const cdn = await serve(inject("models"), folders, { cors: true });
  onTestFinished(() => cdn.close());
  return `${cdn.origin}/lib`;
}

test("from another origin, it answers unless the page's policy forbids a blob's worker", async () => {
  const cdn = await startCdn();
  write("foreign.js", program(`${cdn}/dist/index.js`, "/models/qwen-f32"));
  write("foreign.html", html("./foreign.js"));
  const allow = (workers) =>
    site.overrides.set("/app/foreign.html", (request, response, next) => {
      const policy = `default-src 'self' ${cdn}/ 'wasm-unsafe-eval'; worker-src ${cdn}/ ${workers}`;
      response.setHeader("content-security-policy", policy);
      next();
    });
  await expectAnswer("/app/foreign.html");
  allow("blob:");
  await expectAnswer("/app/foreign.html");
  allow("'self'");
  expect(await refusalAt("/app/foreign.html")).toContain("a policy that allows blob: workers");
});

/** Bundles `source` with esbuild into the file `out`. */
function esbuild(source, out, ...flags) {
  const args = ["--bundle", "--log-level=error", `--outfile=${out}`, ...flags];
  execFileSync(join(app, "node_modules/.bin/esbuild"), args, { cwd: app, input: source });
}

test.each(["iife", "esm"])(
  "an esbuild %s bundle for a page names its cure, which works",
  async (format) => {
    const script = format === "esm" ? html("./esbuild.js") : '<script src="./esbuild.js"></script>';
    write("esbuild.html", script);
    const bundle = (workerUrl) => {
      const setup = workerUrl && `Decider.workerUrl = "${workerUrl}";`;
      esbuild(
        program("decider-wgpu", "/models/qwen-f32", setup),
        "esbuild.js",
        `--format=${format}`,
      );
      return "/app/esbuild.html";
    };
    expect(await refusalAt(bundle())).toContain("set Decider.workerUrl to the dist/worker.js");
    expect(await refusalAt(bundle("/nowhere.js"))).toContain(`${site.origin}/nowhere.js`);
    await expectAnswer(bundle("node_modules/decider-wgpu/dist/worker.js"));
    await expectAnswer(bundle(`${await startCdn()}/dist/worker.js`));
  },
);

/** A program for a server, which prints the outcome. */
const printing = (from) =>
  `${program(from, join(inject("models"), "qwen-f32"))}
  outcome().then((result) => console.log(JSON.stringify(result)));`;

test.each(["iife", "cjs", "esm"])(
  "an esbuild %s bundle for Node names its cure, which works",
  async (format) => {
    const out = format === "esm" ? "bundle.mjs" : "bundle.cjs";
    const run = (...flags) => {
      esbuild(printing("decider-wgpu"), out, "--platform=node", `--format=${format}`, ...flags);
      return JSON.parse(execFileSync("node", [out], { cwd: app }));
    };
    const { message } = run();
    expect(message).toContain("esbuild: --external:decider-wgpu");
    await replay([recorded], TOLERANCE.f32, () => run("--external:decider-wgpu"));
  },
);

test("under Deno it answers on either device, and `auto` takes no emulated GPU", async () => {
  write(
    "deno.mjs",
    `import { Decider } from "decider-wgpu";
    const outcomes = [];
    for (const device of ["auto", "gpu"]) {
      const decider = await Decider.load(${JSON.stringify(join(inject("models"), "qwen-f32"))}, { device, threads: 2 });
      outcomes.push({ ...decider.device, ...(await decider.systemOne(${JSON.stringify(recorded.body)})) });
      decider.dispose();
    }
    console.log(JSON.stringify(outcomes));
    // Deno can crash if it exits while a worker still holds a GPU, as the package's README says.
    await new Promise((wake) => setTimeout(wake, 1000));`,
  );
  const env = { ...process.env, DENO_DIR: join(app, "deno"), DENO_NO_UPDATE_CHECK: "1" };
  const deno = join(app, "node_modules/.bin/deno");
  const printed = execFileSync(deno, ["run", "--allow-all", "deno.mjs"], { cwd: app, env });
  const [auto, gpu] = JSON.parse(printed);
  for (const outcome of [auto, gpu]) await replay([recorded], TOLERANCE.f32, () => outcome);
  const isEmulated = /llvmpipe|SwiftShader/.test(gpu.name);
  expect(auto.threads).toBe(isEmulated ? 2 : undefined);
  expect([auto.kind, gpu.kind, gpu.software]).toEqual([
    isEmulated ? "cpu" : "gpu",
    "gpu",
    isEmulated,
  ]);
});

test("in a Vite build, under the same policy", async () => {
  await vite.build({ root: app, base: "./", logLevel: "warn", build: { outDir: "vite" } });
  confine("vite");
  await expectAnswer("/app/vite/index.html");
  expectAssets("vite");
});

test("the manual's comment box builds, and follows what is typed", async () => {
  npm("install", "--prefer-offline", "--save-exact", ...REACT);
  mkdirSync(join(app, "box"));
  write("box/CommentBox.jsx", snippets("docs/mini.md", "## A comment box in React", "jsx"));
  write(
    "box/main.jsx",
    `import { createRoot } from "react-dom/client"; import { CommentBox } from "./CommentBox.jsx";
    createRoot(document.body.appendChild(document.createElement("main"))).render(<CommentBox />);`,
  );
  write("box/index.html", `${html("./main.jsx")}<body></body>`);
  await vite.build({ root: join(app, "box"), base: "./", logLevel: "warn" });

  const page = await site.open("/app/box/dist/index.html");
  const errors = [];
  page.on("console", (message) => message.type() === "error" && errors.push(message.text()));
  const [box, warning] = [page.getByLabel("Comment"), page.getByText("may hurt")];
  await box.waitFor();
  expect(site.requests.filter(({ url }) => /\.(wasm|safetensors)$/.test(url))).toEqual([]);
  await box.pressSequentially("Nobody asked you, you clueless idiot.");
  await warning.waitFor();
  await box.fill("Thank you, this was a great help.");
  await warning.waitFor({ state: "detached" });
  await box.fill("Shut up, you moron.");
  await warning.waitFor();
  await box.clear();
  await warning.waitFor({ state: "detached" });
  expect(errors).toEqual([]);
});

test("in Vite's development server", async () => {
  const server = await vite.createServer({
    root: app,
    logLevel: "warn",
    server: { host: "127.0.0.1", port: 0, headers: ISOLATION, proxy: { "/models": site.origin } },
  });
  try {
    await expectAnswer((await server.listen()).resolvedUrls.local[0]);
  } finally {
    await server.close();
  }
});

test.each(["development", "production"])("in webpack, for %s", async (mode) => {
  const stats = await promisify(webpack)({
    mode,
    context: app,
    performance: false,
    output: { path: join(app, mode) },
  });
  expect(stats.toJson({ all: false, errors: true, warnings: true })).toEqual({
    errors: [],
    warnings: [],
  });
  write(
    `${mode}/index.html`,
    '<!doctype html><link rel="icon" href="data:,"><script src="./main.js"></script>',
  );
  if (mode === "production") confine(mode);
  await expectAnswer(`/app/${mode}/index.html`);
  expectAssets(mode);
});

test.each(["dev", "start"])("in Next.js, under next %s", async (command) => {
  const project = join(app, `next-${command}`);
  mkdirSync(join(project, "app"), { recursive: true });
  cpSync(join(inject("models"), "qwen-f32"), join(project, "public/model"), { recursive: true });
  writeFileSync(
    join(project, "app/layout.js"),
    "export default ({ children }) => <html><body>{children}</body></html>;",
  );
  writeFileSync(
    join(project, "app/page.js"),
    `"use client"; ${program("decider-wgpu", "/model").replace("export const", "const")}
    export default function Page() { return null; }`,
  );
  // Next.js follows no link out of the project, so it cannot share the workspace's copy.
  npm("install", "--prefer-offline", "--save-exact", ...NEXT);
  const next = join(app, "node_modules/.bin/next");
  const options = { cwd: project, env: { PATH: process.env.PATH, NEXT_TELEMETRY_DISABLED: "1" } };
  if (command === "start") execFileSync(next, ["build"], options);
  const server = spawn(next, [command, "-H", "127.0.0.1", "-p", "0"], {
    ...options,
    detached: true,
  });
  const ended = once(server, "exit");
  try {
    let printed = "";
    for await (const chunk of server.stdout.iterator({ destroyOnReturn: false })) {
      if ((printed += chunk).includes("Ready")) break;
    }
    await expectAnswer(/http:\/\/127\.0\.0\.1:\d+/.exec(printed)[0], 1);
  } finally {
    process.kill(-server.pid, "SIGKILL");
    await ended;
  }
});

test("on a server it imports with or without Node's own entry, and answers on the CPU", async () => {
  write(
    "server.mjs",
    `import "./node_modules/decider-wgpu/dist/index.js"; import "decider-wgpu/policy";
    ${program("decider-wgpu", join(inject("models"), "qwen-f32"))} console.log(JSON.stringify(await outcome()));`,
  );
  // The process ends by itself, although nothing was disposed.
  await replay([recorded], TOLERANCE.f32, () =>
    JSON.parse(execFileSync("node", ["server.mjs"], { cwd: app })),
  );
});

test("in Firefox it converts, stores and answers, also from another origin", async () => {
  const plain = under("llama", "plain/");
  site.overrides.set(
    "/firefox",
    `<meta charset="utf-8"><script type="module">
    import { Decider } from "/app/node_modules/decider-wgpu/dist/index.js";
    import { Decider as Foreign } from "${await startCdn()}/dist/index.js";
    async function run() {
      await Decider.load("micro/decider", { hub: "/hub" });
      const [decider, responses] = [await Foreign.load("micro/decider", { hub: "/hub" }), []];
      for (const { body } of ${JSON.stringify(plain)}) responses.push(await decider.systemOne(body));
      return { responses, stored: await Decider.listCached() };
    }
    fetch("/report", { method: "POST", body: JSON.stringify(await run().catch(String)) });
  </script>`,
  );
  const reported = new Promise((resolve) =>
    site.overrides.set("/report", (request, response) =>
      resolve(text(request).finally(() => response.end())),
    ),
  );
  const { ended, close } = await startFirefox(app, [`${site.origin}/firefox`]);
  try {
    const report = JSON.parse(await Promise.race([reported, ended.then(() => '"Firefox ended"')]));
    expect(report).toMatchObject({ stored: [{ source: "micro/decider", complete: true }] });
    await replay(plain, TOLERANCE.q8, () => report.responses.shift());
  } finally {
    await close();
  }
});
