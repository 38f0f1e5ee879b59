import { execFileSync } from "node:child_process";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { afterAll, beforeAll, expect, inject, onTestFinished, test } from "vitest";
import { startServer } from "../node/server.ts";
import { errors, named, pictured, TOLERANCE } from "./recorded.ts";
import { openSite } from "./site.js";

let site;
beforeAll(async () => {
  site = await openSite(inject("models"), { webgpu: true });
});
afterAll(() => site.close());

const open = (query, settings) => site.open(`/playground/?${query}`, settings);
const answered = (page) => page.locator("#answers[aria-busy=false] .verdict").first().waitFor();

async function askChoice(page, state, instructions, options) {
  await page.getByLabel("State").fill(state);
  while ((await page.locator("fieldset").count()) > 1) {
    await page.getByLabel("Remove this question").last().click();
  }
  await page.getByLabel("Question", { exact: true }).fill(instructions);
  await page.getByLabel("Options, one a line").fill(options.join("\n"));
  await answered(page);
}

const { body, answers } = named("plain/choice");
const { state, questions } = JSON.parse(body);
const askRecorded = (page) =>
  askChoice(page, state, questions.q0.instructions, Object.keys(questions.q0.criteria));

async function expectShown(page, { q0 }) {
  const shown = (await page.locator(".value").allTextContents()).map(parseFloat);
  expect(shown).toEqual(Object.values(q0.probabilities).map((p) => expect.closeTo(p * 100, 0.5)));
}

async function drop(page, name, file) {
  const dataTransfer = await page.evaluateHandle(
    ([name, numbers]) => {
      const transfer = new DataTransfer();
      transfer.items.add(new File([Uint8Array.from(numbers)], name));
      return transfer;
    },
    [name, [...file]],
  );
  await page.dispatchEvent("h1", "drop", { dataTransfer });
}

const env = {
  ...process.env,
  NO_PROXY: "127.0.0.1",
  PATH: `${dirname(process.env.DECIDER_WGPU)}:${process.env.PATH}`,
};

test("it shows the reference's answer on WebGPU, with no button to press", async () => {
  const page = await open("model=/models/qwen-f32&device=gpu");
  await askRecorded(page);
  expect(await page.locator("#status").textContent()).toContain("at f32 is ready on WebGPU");
  expect(await page.locator("#cost").textContent()).toMatch(/tokens in \d+ ms on WebGPU/);
  expect(await page.locator(".verdict").textContent()).toBe(answers.q0.choice);
  await expectShown(page, answers);
});

test("what users type stays text, on the page and in a shell", async () => {
  const page = await open("model=/models/qwen-q8&device=cpu");
  const typed = "it's $(exit 1) `x`\nJSON\n\"";
  await askChoice(page, typed, "<img src=x>", ["<b>one</b>: a 'note'", "10", "2"]);
  expect(await page.locator("main img, main b").count()).toBe(0);
  expect(await page.locator(".label").allTextContents()).toEqual(["<b>one</b>", "10", "2"]);

  for (const [button, stub] of [
    ["curl", 'curl() { printf %s "$5"; }'],
    ["CLI", "decider-wgpu() { cat; }"],
  ]) {
    await page.getByRole("button", { name: `Copy as ${button}` }).click();
    const sent = execFileSync(
      "bash",
      ["-c", `${stub}\n${await page.locator("#snippet").textContent()}`],
      { encoding: "utf8" },
    );
    expect(JSON.parse(sent).state).toBe(typed);
    expect(sent).toContain(`{"<b>one</b>": "a 'note'", "10": null, "2": null}`);
  }
});

test("the copied command and code give the reference's answer", async () => {
  const page = await open("model=/models/qwen-f32&device=cpu", {
    permissions: ["clipboard-read", "clipboard-write"],
  });
  await askRecorded(page);
  const copy = async (format) => {
    await page.getByRole("button", { name: `Copy as ${format}` }).click();
    await page.getByText("Copied.").waitFor();
    const text = await page.evaluate(() => navigator.clipboard.readText());
    return text.replace(/MODEL_FOLDER|\/models\/qwen-f32/, `${inject("models")}/qwen-f32`);
  };
  const printed = [
    execFileSync("bash", ["-c", `${await copy("CLI")} --json`], { env }),
    execFileSync("node", [
      "--input-type=module",
      "-e",
      `${await copy("code")} console.log(JSON.stringify({ answers }))`,
    ]),
  ];
  for (const output of printed) {
    const [q0] = Object.values(JSON.parse(output).answers);
    expect(errors({ q0 }, answers)[0]).toBeLessThanOrEqual(TOLERANCE.f32.max);
  }
});

test("a dropped picture is asked about, on the page and by what is copied", async () => {
  const [square, other] = ["png/square", "png/other-square"].map(pictured);
  const { instructions, criteria } = square.request.questions.q0;
  const name = `-it's; "a", <b>$(exit 1).png`;
  const page = await open("model=/models/vision-f32&device=cpu");
  await askChoice(page, square.request.state, instructions, Object.keys(criteria));
  await drop(page, "notes.txt", Buffer.from("no picture"));
  await page.locator("#error", { hasText: "images.0" }).waitFor();
  await page.getByLabel("Remove notes.txt").click();
  await page
    .locator("#pictures [type=file]")
    .setInputFiles({ name: "other.png", mimeType: "image/png", buffer: other.files[0] });
  await answered(page);
  await expectShown(page, other.recorded.answers);
  await page.getByLabel("Remove other.png").click();
  await drop(page, name, square.files[0]);
  await answered(page);
  await expectShown(page, square.recorded.answers);
  expect(await page.locator("#status").textContent()).toContain("is ready");

  const [cwd, model] = [
    mkdtempSync(join(tmpdir(), "decider-picture-")),
    join(inject("models"), "vision-f32"),
  ];
  const server = await startServer(model);
  onTestFinished(() => {
    server.stop();
    rmSync(cwd, { recursive: true });
  });
  writeFileSync(join(cwd, name), square.files[0]);
  const copied = async (format) => {
    await page.getByRole("button", { name: `Copy as ${format}` }).click();
    const text = await page.locator("#snippet").textContent();
    return text
      .replace("MODEL_FOLDER", `${model} --json`)
      .replace("http://127.0.0.1:8000", server.url);
  };
  const shell = (script) =>
    JSON.parse(execFileSync("bash", ["-c", script], { cwd, env, stdio: "pipe" }));
  site.overrides.set(`/${encodeURIComponent(name)}`, square.files[0]);
  const responses = [shell(await copied("CLI")), shell(await copied("curl"))];
  const code = (await copied("code")).replace(/^import (.*) from .*/, "const $1 = window.api;");
  responses.push(
    await (await site.tab()).evaluate(`(async () => { ${code} return { answers }; })()`),
  );
  for (const response of responses) {
    const [q0] = Object.values(response.answers);
    expect(errors({ q0 }, square.recorded.answers)[0]).toBeLessThanOrEqual(TOLERANCE.f32.max);
  }
});

test("on a phone, by keyboard: a download is offered, presets answer, and a cut is a warning", async () => {
  const page = await open("model=micro/decider&hub=/hub&device=cpu", {
    viewport: { width: 360, height: 700 },
    colorScheme: "dark",
  });
  await page.getByRole("button", { name: /^Download [\d.]+ MB/ }).press("Enter");
  await answered(page);
  await page.getByRole("button", { name: "Ticket routing" }).focus();
  for (const count of [2, 3, 2]) {
    await page.keyboard.press("Tab");
    await page.keyboard.press("Enter");
    await answered(page);
    expect(await page.locator(".verdict").count()).toBe(count);
  }
  await page.getByLabel("State").fill("the ".repeat(2000));
  await page.getByText("The end of the state was cut").waitFor();
  expect(await page.evaluate(() => document.documentElement.scrollWidth)).toBe(360);
});

test("a third party's build is offered as one, and compared with the published answers", async () => {
  const page = await open("hub=/hub&device=cpu&model=starter");
  const label = await page.getByRole("option", { name: /third party's build/ }).textContent();
  await page.locator("[name=model]").selectOption({ label });
  await page.getByText("v1-2610-Q8_0 will run on").waitFor();
  await page.getByRole("button", { name: /^Download/ }).click();
  // What this Hub serves under that name is a micro model.
  await expect
    .poll(() => page.locator("#status.failed").textContent(), { timeout: 60_000 })
    .toMatch(/is ready on the CPU.*DOES NOT GIVE ITS PUBLISHED ANSWERS/);
});

test("a converted folder on the Hub answers by its name", async () => {
  const page = await open("hub=/hub&device=cpu&model=published/calibrated");
  await page.getByRole("button", { name: /^Download/ }).click();
  await askRecorded(page);
  expect(await page.locator("#status").textContent()).toContain("at q4 is ready");
});

test("it says why a model did not load", async () => {
  const page = await open("model=/models/nothing");
  expect(await page.locator("#status.failed").textContent()).toContain("HTTP 404");
});

test("the benchmark page measures the chosen workloads", async () => {
  const page = await site.open("/playground/bench.html?model=/models/qwen-q8&device=gpu");
  await page.getByLabel("Workloads").fill("20, memory");
  await page.getByRole("button", { name: "Run" }).click();
  await page.getByText("Done.").waitFor();
  const cells = await page.locator("table").first().locator("td").allTextContents();
  expect([cells[0], cells[4], cells[5], cells[7], cells[11], cells[15]]).toEqual([
    "20",
    "20",
    "20",
    "1",
    "memory",
    "768",
  ]);
});

test("the benchmark page's report finds every kernel right, and downloads nothing", async () => {
  const page = await site.open("/playground/bench.html");
  site.reset();
  await page.getByRole("button", { name: "Make a report" }).click();
  await page.locator("#markdown:visible, #status.failed").waitFor();
  const markdown = await page.locator("#markdown").textContent();
  const rows = [...markdown.matchAll(/^\| `([\w-]+)` \| (.*?) \| (.*?) \|$/gm)];
  const offered = rows.filter(([, , q4]) => q4 !== "not on this adapter");
  expect(offered.map(([, name]) => name)).toEqual(
    expect.arrayContaining(["rolled-f16", "unrolled-f16", "rolled-f32", "unrolled-f32"]),
  );
  for (const [row] of offered) expect(row).toMatch(/\| right, .* \| right, /);
  expect(markdown).toMatch(/emulated[^]*Scaled down[^]*^\| short \| \d/m);
  expect(site.requests.filter(({ url }) => /^\/(models|hub)\//.test(url))).toEqual([]);
});
