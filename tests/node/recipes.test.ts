/** docs/recipes.md, as it is written, each with the model that it names. */

import { execFile } from "node:child_process";
import { mkdtempSync, rmSync, symlinkSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join, resolve } from "node:path";
import { promisify } from "node:util";
import { afterAll, expect, test } from "vitest";
import { snippets } from "./docs.ts";

const cwd = mkdtempSync(join(tmpdir(), "decider-recipes-"));
symlinkSync(resolve("node_modules"), join(cwd, "node_modules"));
afterAll(() => rmSync(cwd, { recursive: true }));

const env = {
  ...process.env,
  DECIDER_WGPU_CACHE: join(cwd, "cache"),
  PATH: `${dirname(process.env.DECIDER_WGPU)}:${process.env.PATH}`,
};

/** Runs the recipe and then `more`, and returns the JSON that was printed last. */
async function follow(heading, language, more) {
  const program = snippets("docs/recipes.md", heading, language) + more;
  const [command, ...flags] =
    language === "js" ? ["node", "--input-type=module", "-e"] : [process.env.CLIENTS_PYTHON, "-c"];
  const { stdout } = await promisify(execFile)(command, [...flags, program], { cwd, env });
  return JSON.parse(stdout.trim().split("\n").at(-1));
}

test("a DataFrame keeps its rows in place, an empty one too", async () => {
  const more = `print(tickets["team.choice"].to_json(orient="values"))`;
  expect(await follow("## A pandas DataFrame", "python", more)).toEqual([
    "billing",
    null,
    "shipping",
  ]);
});

test("the gate lets a stated argument through, and not an invented one", async () => {
  const more = `
    import { Agent, FunctionTool } from "@strands-agents/sdk";
    import { Scripted } from "${new URL("scripted.js", import.meta.url)}";
    const counts = [];
    for (const message of ["Wake me up at six am", "Set an alarm for tomorrow"]) {
      let calls = 0;
      const tools = [new FunctionTool({ name: "set_alarm", description: "Sets one", callback: () => ++calls })];
      const model = new Scripted([["set_alarm", { time: "six am" }]]);
      await new Agent({ model, tools, interventions: [gate], printer: false }).invoke(message);
      counts.push(calls);
    }
    console.log(JSON.stringify(counts));`;
  expect(await follow("## A tool-call gate", "js", more)).toEqual([1, 0]);
});

test("the router learns from a log, and routes requests that are not in it", async () => {
  const log = ["France", "Peru", "Japan", "Kenya", "Norway", "Chile", "Egypt", "Nepal"].flatMap(
    (country) => [
      { request: `What is the capital of ${country}?`, model: "small" },
      { request: `Which language do they speak in ${country}?`, model: "small" },
      { request: `Plan a three-week budget trip through ${country}, day by day.`, model: "large" },
      { request: `Write a program that checks the postcodes of ${country}.`, model: "large" },
    ],
  );
  const more = `
    const pick = await makeRouter(${JSON.stringify(log)});
    const requests = ["What is the currency of Poland?", "Write a program that schedules shifts for forty nurses."];
    console.log(JSON.stringify(await Promise.all(requests.map(pick))));`;
  expect(await follow("## A model router", "js", more)).toEqual(["small", "large"]);
});

test("the listener speaks once a minute for both questions, unless it is addressed", async () => {
  const lines = [
    ["The launch is on track.", 0],
    ["When is the review?", 10],
    ["You are a clueless idiot.", 20],
    ["Assistant, what time is it in Tokyo?", 30],
    ["You are a clueless idiot.", 100],
  ];
  const more = `
    const reasons = [];
    for (const [line, at] of ${JSON.stringify(lines)}) reasons.push(await hear(line, at));
    console.log(JSON.stringify(reasons));`;
  expect(await follow("## A meeting listener", "js", more)).toEqual([
    null,
    "asks",
    null,
    "asks",
    "insults",
  ]);
});
