/** Fitting in the package and in the playground, beside the binary. */

import { execFileSync } from "node:child_process";
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { afterAll, beforeAll, expect, inject, test } from "vitest";
import { Decider, choice } from "../../web/package/dist/node.js";
import { decide, loadPolicy, route } from "../../web/package/dist/policy/index.js";
import { ask, load, openSite } from "./site.js";

const FORMATS = "tests/fixtures/formats";
const stored = (name) => readFileSync(join(FORMATS, name), "utf8");

/** No model can know which desk has which subject, so whatever it gets right has been learned. */
const DESKS = { north: "refund", south: "parcel", east: "password" };
const questions = { desk: choice("Which desk?", { north: null, south: null, east: null }) };
const FRAMES = ["Where is my #?", "I need a new #.", "The # is wrong!", "About that #", "# please"];
const examples = Object.entries(DESKS).flatMap(([desk, word]) =>
  ["", "Hello, ", "Again: "].flatMap((opening) =>
    FRAMES.map((frame) => ({ state: opening + frame.replace("#", word), labels: { desk } })),
  ),
);
const NEW_TEXT = "Nobody has sent me the password";

const cwd = mkdtempSync(join(tmpdir(), "decider-fit-"));
const mini = () => join(inject("models"), "mini-q8");
const binary = (command, ...flags) =>
  JSON.parse(
    execFileSync(process.env.DECIDER_WGPU, [command, mini(), "--device=cpu", "--json", ...flags], {
      cwd,
      stdio: "pipe",
    }),
  );
const near = (probabilities, digits) =>
  Object.fromEntries(
    Object.entries(probabilities).map(([name, p]) => [name, expect.closeTo(p, digits)]),
  );

let site;
beforeAll(async () => {
  site = await openSite(inject("models"), { webgpu: false });
});
afterAll(async () => {
  await site.close();
  rmSync(cwd, { recursive: true });
});

test("a page's fit gives the binary the same answers, and the binary's gives them to a page", async () => {
  const page = await site.open();
  await load(page, "mini-q8");
  const { file, report, heard, ids } = await page.evaluate(
    async (request) => {
      const [heard, ids] = [[], [window.decider.model.id]];
      const result = await window.decider.fit(request, { onProgress: (step) => heard.push(step) });
      ids.push(window.decider.model.id);
      await window.decider.useFit(new Blob([result.file]));
      return { ...result, heard, ids: [...ids, window.decider.model.id] };
    },
    { questions, examples },
  );
  expect(report.questions).toMatchObject([
    { verdict: "corrected", after: { accuracy: { value: 1 } } },
  ]);
  expect(ids).toEqual([JSON.parse(file).model.id, ids[0], report.model.id]);
  expect(heard).toContainEqual({ phase: "read", done: 45, total: 45 });
  expect(heard.at(-1)).toEqual({ phase: "learn", done: 100, total: 100 });

  writeFileSync(join(cwd, "page.fit"), file);
  writeFileSync(join(cwd, "rows.json"), JSON.stringify(examples));
  binary("fit", "--questions=page.fit", "--input=rows.json", "--out=binary.fit");
  for (const name of ["page.fit", "binary.fit"]) {
    await load(page, "mini-q8", { fit: readFileSync(join(cwd, name), "utf8") });
    const { answers, fitted } = await ask(page, { state: NEW_TEXT, questions });
    const native = binary("ask", `--fit=${name}`, `--state=${NEW_TEXT}`).answers.desk;
    expect([fitted, answers.desk.choice]).toEqual([["desk"], "east"]);
    expect(answers.desk.probabilities).toEqual(near(native.probabilities, 3));
  }
});

test("a fit can be aborted in either phase, names a bad example, and leaves the model usable", async () => {
  const decider = await Decider.load(mini(), { threads: 1 });
  const many = Array.from({ length: 300 }, (_, at) => ({
    state: `${at} ${examples[at % 45].state}`,
    labels: { desk: Object.keys(DESKS)[((at * at) % 7) % 3] },
  }));
  for (const phase of ["read", "learn"]) {
    const [stop, later] = [new AbortController(), []];
    const onProgress = (step) => {
      if (stop.signal.aborted) later.push(step);
      if (step.phase === phase) stop.abort();
    };
    const fitting = decider.fit({ questions, examples: many }, { signal: stop.signal, onProgress });
    await expect(fitting).rejects.toMatchObject({ name: "AbortError" });
    expect((await decider.systemOne({ state: NEW_TEXT, questions })).fitted).toBeUndefined();
    expect(later).toEqual([]);
  }
  const bad = [examples[0], { state: "a", labels: { desk: "west" } }];
  await expect(decider.fit({ questions, examples: bad })).rejects.toMatchObject({
    code: "invalid_request",
    path: ["examples", "1"],
    message: expect.stringContaining('"west" is no option of desk'),
  });
  await expect(decider.fit({ questions })).rejects.toMatchObject({ path: ["examples"] });
  await expect(decider.useFit(stored("team.fit"))).rejects.toMatchObject({
    code: "invalid_fit",
    message: expect.stringContaining("this is mini at q8"),
  });
  await expect(decider.useFit({})).rejects.toMatchObject({ code: "invalid_option" });

  // Whole answers are labels too.
  const answer = (desk) => {
    const shares = Object.keys(DESKS).map((name) => [name, name === desk ? 0.9 : 0.05]);
    return { type: "choice", probabilities: Object.fromEntries(shares) };
  };
  const taught = examples.map(({ state, labels }) => ({
    state,
    labels: { desk: answer(labels.desk) },
  }));
  const { report } = await decider.fit({ questions, examples: taught });
  expect(report.questions).toMatchObject([
    { distilled_rows: 45, after: { agreement: { value: 1 } } },
  ]);
  decider.dispose();
});

/** The probabilities are the PyTorch twin's, as in the binary's test of this file. */
test("a stored fit and policy open, and the worker decides as the helpers do", async () => {
  const tuned = JSON.parse(stored("policy-routes.json"));
  const rule = { name: "ten", question: "team", option: "10", act: 0.45, note: 0.35 };
  // Parsing moves the options "10" and "2" to the front, which must change no answer.
  for (const [threshold, team, fit] of [
    [0.5, "billing", stored("team.fit")],
    [0.6, null, JSON.stringify(JSON.parse(stored("team.fit")))],
  ]) {
    const notices = [];
    const file = JSON.stringify({
      ...tuned,
      rules: [rule],
      routes: [{ question: "team", threshold }],
    });
    const decider = await Decider.load(`./${FORMATS}/model-sentences`, {
      fit,
      policy: file,
      onNotice: ({ code }) => notices.push(code),
    });
    const policy = loadPolicy(file, { model: tuned.model });
    const request = { state: "I was charged twice", questions: policy.questions };
    const { answers, routes, decisions } = await decider.systemOne(request);
    expect(answers.team.probabilities).toEqual(
      near({ billing: 0.546, 10: 0.3993, 2: 0.0547 }, 1.7),
    );
    expect([routes, decisions]).toEqual([{ team }, { ten: "note" }]);
    expect([route(policy, answers), decide(policy, answers)]).toEqual([routes, decisions]);
    if (team) expect([decider.model.id, notices]).toEqual([tuned.model.id, []]);
    await decider.useFit();
    expect((await decider.systemOne(request)).answers.team.probabilities.billing).toBeCloseTo(
      0.8045,
      1.7,
    );
    expect(notices).toContain("other_model");
    decider.dispose();
  }
});

test("in the playground a visitor drops a CSV, labels a text, sees the gain and takes the file", async () => {
  const page = await site.open("/playground/?model=/models/mini-q8&device=cpu");
  await page.getByLabel("State").fill(NEW_TEXT);
  while ((await page.locator("fieldset").count()) > 1) {
    await page.getByLabel("Remove this question").last().click();
  }
  await page.getByLabel("Question", { exact: true }).fill("Which desk?");
  await page.getByLabel("Options, one a line").fill(Object.keys(DESKS).join("\n"));
  await page.locator("#answers[aria-busy=false] .verdict").waitFor();
  const drop = async (text) => {
    const dataTransfer = await page.evaluateHandle((text) => {
      const transfer = new DataTransfer();
      transfer.items.add(new File([text], "<b>desks.csv"));
      return transfer;
    }, text);
    await page.dispatchEvent("h1", "drop", { dataTransfer });
    await page.getByText("45 rows of <b>desks.csv").waitFor();
    await page.getByRole("button", { name: "Fit", exact: true }).click();
  };
  // As a spreadsheet saves it in Germany, with a title.
  const lines = examples.map(
    ({ state, labels }, at) => `${at};${state};${labels.desk.toUpperCase()}`,
  );
  const table = `\ufeffExport\r\n\r\nid;Message;Desk\r\n${lines.join("\r\n")}\r\n`;
  await drop(table.replace("SOUTH", "WEST"));
  await page.getByText('Line 19: "WEST" is no option').waitFor();
  await page.getByRole("button", { name: "Clear the examples" }).click();

  await page.getByRole("group", { name: "Labels" }).getByRole("combobox").selectOption("east");
  await page.getByRole("button", { name: "Add as an example" }).click();
  await drop(table);
  await page.getByText("the fit corrected 1 of 1").waitFor();
  expect(await page.locator("#fit-report").textContent()).toMatch(
    /After100\.0%.* 46 examples.*Corrected/,
  );
  expect(await page.locator("#answers .verdict").textContent()).toBe("east");
  expect(await page.locator("#pictures li").count()).toBe(0);

  const [download] = await Promise.all([
    page.waitForEvent("download"),
    page.getByRole("link", { name: /^Download the fit/ }).click(),
  ]);
  await download.saveAs(join(cwd, download.suggestedFilename()));
  const native = binary("ask", "--fit=playground.fit", "--state=Is the refund coming?");
  expect(native.answers.q1.choice).toBe("north");
  await page.getByLabel("Answer with the fit").uncheck();
  await page.getByText("the fit corrected").waitFor({ state: "hidden" });
});
