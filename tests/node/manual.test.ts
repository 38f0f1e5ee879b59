/** Every shell command of the manual, as it is written, and the README's program. */

import { execFile, spawn } from "node:child_process";
import { once } from "node:events";
import {
  mkdtempSync,
  readdirSync,
  readFileSync,
  rmSync,
  symlinkSync,
  writeFileSync,
} from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join, resolve } from "node:path";
import { createInterface } from "node:readline";
import { promisify } from "node:util";
import { afterAll, beforeAll, expect, test } from "vitest";
import { snippets } from "./docs.ts";

/** `clients.test.ts`, `guide.test.ts` and `publish.test.ts` run these pages. */
const ELSEWHERE = ["api.md", "clients.md", "gguf.md", "guide.md", "publishing.md"];
/** The script that runs this test, and those that `demo.test.ts` and `scripts/starter/tests` check. */
const NOT_RUN = /^scripts\/(test|demo|train-starter|train-mini) /;
const RELEASE = "StrandsAgents/strands-decider-2B-qwen3.5-v1-2610";

const cwd = mkdtempSync(join(tmpdir(), "decider-manual-"));
const env = {
  ...process.env,
  CARGO_INSTALL_ROOT: cwd,
  DECIDER_WGPU_CACHE: join(cwd, "cache"),
  PATH: `${cwd}/bin:${dirname(process.env.DECIDER_WGPU)}:${process.env.PATH}`,
  NO_COLOR: "1",
};
const run = (program, args, folder = cwd) =>
  promisify(execFile)(program, args, { cwd: folder, env });

function commands(file) {
  const blocks = [...readFileSync(file, "utf8").matchAll(/^```sh\n(.*?)^```$/gms)];
  const lines = blocks.flatMap((block) => block[1].replaceAll("\\\n", "").trim().split("\n"));
  return lines.filter((line) => !NOT_RUN.test(line));
}

/** Starts a server, and returns what it has at `path`. */
async function visit(command, path) {
  const child = spawn("bash", ["-c", `${command} 2>&1`], { cwd, env, detached: true });
  const printed = [];
  try {
    for await (const line of createInterface(child.stdout)) {
      printed.push(line);
      const [origin] = /http:\/\/127\.0\.0\.1:\d+/.exec(line) ?? [];
      if (origin) return await (await fetch(origin + path)).json();
    }
    throw new Error(`${command} ended:\n${printed.join("\n")}`);
  } finally {
    if (child.exitCode === null && process.kill(-child.pid)) await once(child, "exit");
  }
}

async function follow(line) {
  const command = line.replace(/ +(#.*|&)$/, "");
  if (command.startsWith("decider-wgpu serve")) {
    const local = command.replace(RELEASE, resolve("tests/fixtures/vision-micro/decider"));
    const health = await visit(`${local.replace(/ --port \d+/, "")} --port 0`, "/health");
    expect(health).toMatchObject({ status: "ok" });
  } else {
    // With the settings that the binary under test was built with, cargo compiles nothing again.
    const settings = process.env.DECIDER_TEST_BUILD ? " --config .cargo/test.toml" : "";
    const { stdout, stderr } = command.startsWith("cargo")
      ? await run("bash", ["-c", command + settings], ".")
      : await run("bash", ["-c", command]);
    // `batch --out` may print nothing, since its result is the file.
    const [, out] = /^decider-wgpu batch .*--out (\S+)/.exec(command) ?? [];
    expect(out ? readFileSync(join(cwd, out), "utf8") : stdout + stderr).not.toBe("");
  }
}

beforeAll(() => {
  for (const name of ["crates", "node_modules"]) symlinkSync(resolve(name), join(cwd, name));
  writeFileSync(join(cwd, "questions.yaml"), snippets("docs/files.md", "## Questions", "yaml"));
  const rows = [..."abcdef"].flatMap((order) => [
    `Refund order ${order} at once!,yes,billing`,
    `Parcel ${order} may come when it likes.,no,shipping`,
  ]);
  writeFileSync(join(cwd, "rows.csv"), ["text,urgent,team", ...rows].join("\n"));
});
afterAll(() => rmSync(cwd, { recursive: true }));

const pages = readdirSync("docs").filter(
  (name) => name.endsWith(".md") && !ELSEWHERE.includes(name),
);
const files = ["README.md", ...pages.map((name) => `docs/${name}`)];

test.each(files.filter((file) => commands(file).length))("the commands of %s", async (file) => {
  for (const line of commands(file)) await follow(line);
});

test("the README's program", async () => {
  const program = snippets("README.md", "## In a page, or in Node", "ts");
  expect((await run("node", ["--input-type=module", "-e", program])).stdout).toBe("billing\n");
});

test("the model questions draw no advice", async () => {
  writeFileSync(
    join(cwd, "good.yaml"),
    snippets("docs/questions.md", "# Writing good questions", "yaml"),
  );
  const flags = ["--questions", "good.yaml", "--input", "rows.csv", "--state-column", "text"];
  const { stdout, stderr } = await run("decider-wgpu", ["batch", "starter", ...flags]);
  expect(Object.keys(JSON.parse(stdout.split("\n")[0]).answers)).toEqual([
    "refund",
    "team",
    "upset",
  ]);
  expect(stderr).not.toContain("advice");
});
