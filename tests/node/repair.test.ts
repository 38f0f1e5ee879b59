/** Nothing unchecked is stored, damage heals, and a converter's fix reaches what is stored. */

import { mkdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test, vi } from "vitest";
import { Decider } from "../../web/package/dist/node.js";
import { RELEASED_ID, releasedFolder } from "../browser/released.js";
import { COMMIT } from "../browser/site.js";
import { ADAPTER, BASE, MODEL, useHub } from "./hub.ts";

const hub = useHub();
const FOLDER = "/models/llama-q8";
const PAGE = "<!DOCTYPE html>\n<html><body>Sign in to this network</body></html>\n";
const modelAt = (path) => (path.startsWith(FOLDER) ? hub.url(FOLDER) : MODEL);

/** Answers the requests of `methods` with a web page. */
const signIn = (methods) => (request, response, next) => {
  if (!methods.includes(request.method)) return next();
  response.writeHead(200, { "content-type": "text/html", "content-length": PAGE.length }).end(PAGE);
};

const ON_THE_HUB = [
  `/hub/micro/decider/resolve/${COMMIT}/hobson_config.json`,
  `/hub/micro/decider/resolve/${COMMIT}/tokenizer.json`,
  ADAPTER,
  `/hub/micro/base/resolve/${COMMIT}/config.json`,
  BASE,
];
const IN_A_FOLDER = ["manifest.json", "tokenizer.json", "weights-000.bpk"];

test.each([
  ...ON_THE_HUB.flatMap((path) => ["GET", "HEAD and GET"].map((methods) => [methods, path])),
  ...IN_A_FOLDER.map((file) => ["HEAD and GET", `${FOLDER}/${file}`]),
])("a web page in reply to %s of %s is named and not kept", async (methods, path) => {
  hub.site.overrides.set(path, signIn(methods));
  const { message } = await hub.refusal(modelAt(path));
  expect(message).toContain("web page");
  expect(message).toContain(hub.url(path));
  hub.site.reset();
  await hub.expectAnswers(modelAt(path));
});

test("a web page in place of the whole Hub is named and not kept", async () => {
  hub.site.overrides.set("*", signIn("HEAD and GET"));
  const { message } = await hub.refusal();
  expect(message).toContain("web page");
  expect(message).toContain(hub.url(`/hub/${MODEL}`));
  hub.site.reset();
  await hub.expectAnswers();
});

test.each(["/hub", FOLDER])("an empty, garbled or missing file from %s heals", async (path) => {
  await hub.expectAnswers(modelAt(path));
  const isEntry = (file) => file.endsWith("entry.json");
  for (const damage of [
    (file) => writeFileSync(file, ""),
    (file) => writeFileSync(file, readFileSync(file).reverse()),
    (file) => rmSync(file),
  ]) {
    for (const isDamaged of [isEntry, (file) => !isEntry(file)]) {
      const files = hub.stored().filter(isDamaged);
      expect(files).not.toEqual([]);
      files.forEach(damage);
      await hub.expectAnswers(modelAt(path));
      expect(await Decider.listCached()).toMatchObject([{ complete: true }]);
    }
  }
  hub.site.reset();
  await hub.expectAnswers(modelAt(path));
  expect(hub.site.requests).toEqual([]);
});

test("with a cache that cannot be written, a model loads and the notice names the path", async () => {
  // A folder under a regular file cannot be made even by root, whom permissions would not stop.
  writeFileSync(join(hub.cache, "plain-file"), "");
  const folder = join(hub.cache, "plain-file/inside");
  vi.stubEnv("DECIDER_WGPU_CACHE", folder);
  const notices = [];
  await hub.expectAnswers(MODEL, { onNotice: (notice) => notices.push(notice) });
  expect(notices).toEqual([{ code: "uncached", message: expect.stringContaining(folder) }]);
});

/** Stores the released fixture as the work of the converter `mark`, and returns a reader of its mark. */
function storeReleased(mark = "0.1.0") {
  const { name, files } = releasedFolder(hub.url());
  const folder = join(hub.cache, "node", name);
  mkdirSync(folder, { recursive: true });
  for (const [file, bytes] of files) writeFileSync(join(folder, file), bytes);
  const entry = join(folder, "entry.json");
  writeFileSync(
    entry,
    readFileSync(entry, "utf8").replace('"inputs":"0.1.0 ', `"inputs":"${mark} `),
  );
  const storedMark = () => JSON.parse(readFileSync(entry, "utf8")).conversion.inputs.split(" ")[0];
  expect(storedMark()).toBe(mark);
  return storedMark;
}

test("what version 0.1.0 stored loads with no request, and keeps its id", async () => {
  storeReleased();
  expect(await Decider.listCached()).toMatchObject([{ source: MODEL, complete: true }]);
  expect(await hub.expectAnswers()).toBe(RELEASED_ID);
  expect([hub.site.requests, hub.notices]).toEqual([[], []]);
});

test("an older converter's work is done again, once", async () => {
  const storedMark = storeReleased("0.0.1");
  await hub.expectAnswers();
  expect(hub.fetched(BASE)).not.toEqual([]);
  expect(storedMark()).not.toBe("0.0.1");
  hub.site.reset();
  await hub.expectAnswers();
  expect(hub.site.requests).toEqual([]);
});

test.each([
  ["hangs up", (request, response) => response.destroy()],
  ["never replies", () => undefined],
])("an older converter's work still loads while the Hub %s", async (_, handler) => {
  storeReleased("0.0.1");
  hub.site.overrides.set("*", handler);
  await hub.expectAnswers();
  hub.site.reset();
  await hub.expectAnswers();
  expect(hub.fetched(BASE)).not.toEqual([]);
});
