/** What the playground copies is run, and must give the answers that the page shows. */

import { execFile } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, readFileSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { createServer } from "node:net";
import { tmpdir } from "node:os";
import { dirname, join, resolve } from "node:path";
import { promisify } from "node:util";
import { afterAll, beforeAll, expect, inject, test } from "vitest";
import { answered, CLIPBOARD, copy, drop, read, shown, write } from "./playground.ts";
import { named, pictured } from "./recorded.ts";
import { openSite } from "./site.js";

const cwd = mkdtempSync(join(tmpdir(), "decider-copied-"));
const env = {
  ...process.env,
  NO_PROXY: "127.0.0.1",
  no_proxy: "127.0.0.1",
  DECIDER_WGPU_CACHE: join(cwd, "cache"),
  HF_HOME: join(cwd, "hub"),
  HF_HUB_CACHE: "",
  PATH: `${dirname(process.env.DECIDER_WGPU)}:${process.env.PATH}`,
};
const HOSTILE = [
  "it's $(touch hacked) `touch hacked` !! \\ ${x}\nJSON\n\"\t\u007f\u202e \u{1f4e6}",
  ["choice", "Is it 'a=b'; or $HOME?", '10: it\'s "ten"', "2", "__proto__"],
  ["score", "-How `much`?", "low, really", "$(high)"],
];

let site;
beforeAll(async () => {
  site = await openSite(inject("models"), { webgpu: false });
  symlinkSync(resolve("node_modules"), join(cwd, "node_modules"));
});
afterAll(async () => {
  await site.close();
  rmSync(cwd, { recursive: true });
});

const open = (query) => site.open(`/playground/?${query}`, CLIPBOARD);

async function run(program, name, text) {
  writeFileSync(join(cwd, name), text);
  return (await promisify(execFile)(program, [name], { cwd, env })).stdout;
}
const shell = (script) => run("bash", "ask.sh", script);

async function freePort() {
  const server = createServer().listen(0, "127.0.0.1");
  await once(server, "listening");
  const { port } = server.address();
  await once(server.close(), "close");
  return port;
}

/** Each runs a copied text, and returns its answers. The changes only pick a port or JSON output. */
const RUNNERS = {
  code: async (text) => JSON.parse(await run("node", "ask.mjs", text)),
  async CLI(text) {
    const json = 'decider-wgpu() { command decider-wgpu "$@" --json; }';
    return JSON.parse(await shell(`${json}\n${text}`)).answers;
  },
  async curl(text) {
    const port = await freePort();
    const moved = text.replace(" &\n", ` --port ${port} &\n`).replaceAll(":8000/", `:${port}/`);
    return JSON.parse(await shell(moved)).answers;
  },
};

/** `answers` in percent, in the order of the page's bars. `asked` is as for `write`. */
function percents(answers, asked) {
  return Object.values(answers).flatMap(({ type, noul, probabilities }, at) => {
    if (type === "noul") return [100 * noul, 100 * (1 - noul)];
    const names = asked[at]
      .slice(2)
      .map((line, level) => (type === "score" ? level : line.split(":")[0]));
    return names.map((name) => 100 * probabilities[name]);
  });
}

async function expectSameAnswers(page, formats = Object.keys(RUNNERS)) {
  await answered(page);
  const [[, ...asked], expected] = [await read(page), await shown(page)];
  for (const format of formats) {
    const answers = await RUNNERS[format](await copy(page, format));
    expect(percents(answers, asked), format).toEqual(expected.map((one) => expect.closeTo(one, 0)));
  }
}

async function expectRecorded(page, { q0 }) {
  await answered(page);
  const expected = Object.values(q0.probabilities).map((p) => expect.closeTo(p * 100, 0.5));
  expect(await shown(page)).toEqual(expected);
}

test("the first example runs as it is copied, and so does a request with a fit", async () => {
  const page = await open("");
  await expectSameAnswers(page);

  await write(page, "Where is my parcel?", ["choice", "Which desk?", "north", "south"]);
  const rows = Array.from({ length: 15 }, (_, n) => `Refund ${n},north\nParcel ${n} is late,south`);
  await drop(page, "desks.csv", `text,desk\n${rows.join("\n")}`);
  await page.getByText("30 rows").waitFor();
  await page.getByRole("button", { name: "Fit", exact: true }).click();
  await page.getByText("the fit corrected 1 of 1").waitFor();
  const [download] = await Promise.all([
    page.waitForEvent("download"),
    page.locator("#snippet-files a").click(),
  ]);
  await download.saveAs(join(cwd, download.suggestedFilename()));
  await expectSameAnswers(page);
});

test("a model at a relative URL runs elsewhere, and hostile text stays text", async () => {
  const page = await open("model=/models/qwen-f32&device=cpu");
  const { body, answers } = named("plain/choice");
  const { state, questions } = JSON.parse(body);
  await write(page, state, [
    "choice",
    questions.q0.instructions,
    ...Object.keys(questions.q0.criteria),
  ]);
  await expectRecorded(page, answers);
  await expectSameAnswers(page, ["CLI"]);

  await write(
    page,
    "-it's `touch hacked` $(touch hacked) !",
    ["noul", "-Is \"it\" = 'so'?"],
    ["score", "$1?", "a'", "b: \\"],
  );
  await expectSameAnswers(page, ["CLI"]);
  expect(await copy(page, "CLI")).toContain("--score");

  await write(page, ...HOSTILE);
  await expectSameAnswers(page);
  const json = await copy(page, "JSON");
  expect(JSON.parse(json).state).toBe(HOSTILE[0]);
  expect(json).toContain(`{"10": "it's \\"ten\\"", "2": null, "__proto__": null}`);
  expect(json, "a terminal must have nothing to act on").not.toMatch(/[\t\u007f\u202e]/);
  expect(() => readFileSync(join(cwd, "hacked"))).toThrow("ENOENT");

  // This state is longer than Linux allows one argument to be.
  await write(page, "the ".repeat(40_000), ["noul", "Is it?"]);
  await expectSameAnswers(page, ["CLI", "curl"]);
});

test("a model from a mirror of the Hub is copied with that mirror", async () => {
  const page = await open("model=published/calibrated&hub=/hub&device=cpu");
  await page.getByRole("button", { name: /^Download/ }).click();
  await expectSameAnswers(page, ["code", "CLI"]);
});

test("a dropped picture is asked about, on the page and by what is copied", async () => {
  const [square, other] = ["png/square", "png/other-square"].map(pictured);
  const { instructions, criteria } = square.request.questions.q0;
  const name = `-it's; "a", <b>$(exit 1)#%20.png`;
  const page = await open("model=/models/vision-f32&device=cpu");
  await write(page, square.request.state, ["choice", instructions, ...Object.keys(criteria)]);
  await drop(page, "notes.txt", "no picture");
  await page.locator("#error", { hasText: "notes.txt: " }).waitFor();
  await page.getByLabel("Remove notes.txt").click();
  await page
    .locator("#pictures [type=file]")
    .setInputFiles({ name: "other.png", mimeType: "image/png", buffer: other.files[0] });
  await expectRecorded(page, other.recorded.answers);
  await page.getByLabel("Remove other.png").click();
  await drop(page, name, square.files[0]);
  await expectRecorded(page, square.recorded.answers);
  expect(await page.locator("#status").textContent()).toContain("is ready");

  writeFileSync(join(cwd, name), square.files[0]);
  await expectSameAnswers(page);
  expect(JSON.parse(await copy(page, "JSON")).images).toEqual([square.files[0].toString("base64")]);
  await page.reload();
  await expectRecorded(page, square.recorded.answers);
});

test("a link restores the request and the model in another browser, and no server sees it", async () => {
  const page = await open("model=/models/qwen-q8&device=cpu");
  const request = [...HOSTILE, ["choice", "Unfinished?", "a, b"]];
  await write(page, ...request);
  await answered(page);
  const [link, expected] = [await copy(page, "link"), await shown(page)];

  site.reset();
  const other = await site.open(link);
  await answered(other);
  expect([await read(other), await shown(other)]).toEqual([request, expected]);
  expect(JSON.stringify(site.requests)).not.toContain(new URL(link).hash.slice(10, 40));

  await other.getByLabel("State").fill("Edited.");
  await other.reload();
  expect((await read(other))[0]).toBe("Edited.");
});

test("a link of version 1 opens, downloads nothing unasked, and keeps the user's draft", async () => {
  const page = await open("hub=/hub");
  await write(page, "Mine.", ["noul", "Is it?"]);
  const fragment = readFileSync("tests/fixtures/formats/playground-link.txt", "utf8").trim();
  await page.evaluate((fragment) => void (location.hash = fragment), fragment);
  await page.getByRole("button", { name: /^Download/ }).waitFor();
  expect(await read(page)).toEqual([
    "Grüße: where is my parcel? 📦",
    ["choice", "Which desk?", "north: refunds", "south: parcels"],
    ["noul", "Is this a question?"],
  ]);
  expect(await page.locator("[name=model] :checked").textContent()).toContain("2B at 4 bits");
  expect(await copy(page, "CLI")).toContain("v1-2610 --quant q4 --method nearest");
  await page.getByText("Back to your draft").click();
  expect(await read(page)).toEqual(["Mine.", ["noul", "Is it?"]]);

  const encode = (value) => `#request=${Buffer.from(JSON.stringify(value)).toString("base64url")}`;
  for (const [bad, reason] of [
    [fragment.slice(0, -30), "cut short"],
    [encode({ format_version: 2 }), "format version 2"],
    [encode({ format_version: 1, state: "", questions: [{ type: "box" }] }), "damaged: one of"],
  ]) {
    await page.evaluate((bad) => void (location.hash = bad), bad);
    await page.locator("#notice", { hasText: reason }).waitFor();
    expect(await read(page)).toEqual(["Mine.", ["noul", "Is it?"]]);
  }
});
