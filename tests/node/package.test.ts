/** The package in Node, its types and its README. */

import { execFile, spawnSync } from "node:child_process";
import {
  cpSync,
  mkdtempSync,
  readdirSync,
  readFileSync,
  rmSync,
  truncateSync,
  writeFileSync,
} from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { promisify } from "node:util";
import { afterAll, beforeAll, expect, inject, onTestFinished, test } from "vitest";
import { Decider, ModelError } from "../../web/package/dist/node.js";
import { cases, pictured, replay, TOLERANCE, under } from "../browser/recorded.ts";
import { manifestOf, serve } from "../browser/site.js";
import { snippets } from "./docs.ts";

let server;
beforeAll(async () => {
  process.env.DECIDER_WGPU_CACHE = mkdtempSync(join(tmpdir(), "decider-cache-"));
  server = await serve(inject("models"));
});
afterAll(() => {
  server.close();
  rmSync(process.env.DECIDER_WGPU_CACHE, { recursive: true });
  delete process.env.DECIDER_WGPU_CACHE;
});

test("two loads of a Hub id convert once, into a folder on disk", async () => {
  const load = () => Decider.load("micro/decider", { hub: `${server.origin}/hub` });
  for (const decider of await Promise.all([load(), load()])) {
    await replay(cases("llama"), TOLERANCE.q8, (body) =>
      decider.systemOne(body).catch((error) => error),
    );
    decider.dispose();
  }
  expect(
    server.requests.filter(
      ({ method, url }) => method === "GET" && url.endsWith("head.safetensors"),
    ),
  ).toHaveLength(1);
  expect(await Decider.listCached()).toMatchObject([{ source: "micro/decider", complete: true }]);
  expect(await Decider.deleteCached()).toBe(1);
});

test("an aborted load leaves no lock, and a changed manifest is not believed", async () => {
  const [url, root] = [
    `${server.origin}/models/llama-q8`,
    join(process.env.DECIDER_WGPU_CACHE, "node"),
  ];
  const abort = new AbortController();
  const options = { signal: abort.signal, onProgress: () => abort.abort() };
  await expect(Decider.load(url, options)).rejects.toMatchObject({ name: "AbortError" });
  await expect
    .poll(() => readdirSync(root).filter((name) => name.endsWith(".lock")), { timeout: 60_000 })
    .toEqual([]);

  (await Decider.load(url)).dispose();
  const entry = join(root, readdirSync(root)[0], "entry.json");
  const stored = readFileSync(entry, "utf8");
  const changed = stored.replace(/(temperature\\":\s*)\d/, "$19");
  expect(changed).not.toBe(stored);
  writeFileSync(entry, changed);
  (await Decider.load(url)).dispose();
  expect(readFileSync(entry, "utf8")).toBe(stored);
});

async function loaded(model, options) {
  const decider = await Decider.load(model, { hub: `${server.origin}/hub`, ...options });
  onTestFinished(() => decider.dispose());
  return (request) => decider.systemOne(request).catch((error) => error);
}

test("images are Buffers, Blobs or base64", async () => {
  const ask = await loaded(join(inject("models"), "vision-f32"));
  await replay(under("vision", "png/", "refused/"), TOLERANCE.f32, ask);
  const { recorded, request, files } = pictured("png/two");
  const images = [files[0], new Blob([files[1]])];
  await replay([recorded], TOLERANCE.f32, () => ask({ ...request, images }));
});

test.each([
  ["gemma", "f32"],
  ["codes", "codes"],
])("%s is converted into the cache, and reads its rows there", async (family, tolerance) => {
  const ask = await loaded(`${family}/decider`, { quant: "f32" });
  await replay(cases(family), TOLERANCE[tolerance], ask);
});

test("a folder's per-layer table is read where it lies, and a change to it is an error", async () => {
  const folder = mkdtempSync(join(tmpdir(), "decider-gemma-"));
  onTestFinished(() => rmSync(folder, { recursive: true }));
  cpSync(join(inject("models"), "gemma-f32"), folder, { recursive: true });
  const [ask, [first, ...rest]] = [await loaded(folder), cases("gemma")];
  await replay(rest, TOLERANCE.f32, ask);
  truncateSync(join(folder, manifestOf(folder, ".").per_layer_embedding.parts[0].record.file), 9);
  expect(await ask(first.body)).toMatchObject({ name: "ModelError", code: "model_unreadable" });
  expect(await ask(first.body)).toMatchObject({ name: "ModelError", code: "model_damaged" });
});

test("a path that holds no model is a ModelError", async () => {
  await expect(Decider.load("./nowhere")).rejects.toBeInstanceOf(ModelError);
});

test("answers take their types from the questions", () => {
  const { stdout, status } = spawnSync("npx", ["tsc", "-p", "tests/types"], { encoding: "utf8" });
  expect([stdout, status]).toEqual(["", 0]);
});

test("the README's examples run", async () => {
  const sections = [
    "# decider-wgpu",
    "## Fitting",
    "## Without a server",
    "## Policy helpers",
    "## Strands Agents",
  ];
  const program = sections
    .map((heading) => snippets("web/package/README.md", heading, "js"))
    .join("\n");
  const local = program.replace('"mini"', JSON.stringify(join(inject("models"), "mini-q8")));
  const { stdout } = await promisify(execFile)("node", [
    "--input-type=module",
    "-e",
    `${local} console.log(answers.team.choice, gate.name);`,
  ]);
  expect(stdout.trim().split("\n").at(-1)).toBe("shipping decider-gate");
});

test("the README's example with an image runs", async () => {
  const photo = join(process.env.DECIDER_WGPU_CACHE, "photo.png");
  writeFileSync(photo, pictured("png/square").files[0]);
  const program = snippets("web/package/README.md", "## Images", "js")
    .replace(/"StrandsAgents.*?", \{/, `"vision/decider", { hub: "${server.origin}/hub",`)
    .replace('"photo.png"', JSON.stringify(photo));
  const { stdout } = await promisify(execFile)("node", ["--input-type=module", "-e", program]);
  expect(stdout).toMatch(/^0\.\d+\n$/);
});
