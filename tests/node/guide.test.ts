/** The guide, as it is written: from the labelled file to a fitted model, and a gate in a real Agent. */

import { execFile } from "node:child_process";
import { mkdtempSync, readFileSync, rmSync, symlinkSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join, resolve } from "node:path";
import { promisify } from "node:util";
import { afterAll, beforeAll, expect, test } from "vitest";
import { snippets } from "./docs.ts";

const cwd = mkdtempSync(join(tmpdir(), "decider-guide-"));
const env = {
  ...process.env,
  DECIDER_WGPU_CACHE: join(cwd, "cache"),
  PATH: `${dirname(process.env.DECIDER_WGPU)}:${process.env.PATH}`,
};
const run = (program, ...args) => promisify(execFile)(program, args, { cwd, env });
const steps = [
  "## 1. Measure",
  "## 2. Try other wordings",
  "## 3. Fit",
  "## 4. Choose the thresholds",
];

beforeAll(() => {
  for (const name of ["examples", "node_modules"]) symlinkSync(resolve(name), join(cwd, name));
});
afterAll(() => {
  rmSync(cwd, { recursive: true });
});

test("its commands and code end in a gate that stops abuse and nothing else", async () => {
  const { stdout } = await run(
    "bash",
    "-ec",
    steps.map((step) => snippets("docs/guide.md", step, "sh")).join(""),
  );
  expect(stdout).toContain("abusive@vague against the first wording");
  expect(readFileSync(join(cwd, "report.html"), "utf8").match(/<svg/g)).toHaveLength(6);

  expect(stdout).toMatch(/^team: Corrected\..*^route team -> shipping$/ms);

  // Here the files that a page would fetch are on disk.
  const code = [
    `import { readFileSync } from "node:fs";`,
    "const fetch = async (url) => new Response(readFileSync(url));",
    snippets("docs/guide.md", "## 5. Use them in a page", "js"),
    snippets("docs/guide.md", "## 6. Or in front of an agent", "js"),
  ].join("\n");
  const agent = `
    import { Agent } from "@strands-agents/sdk";
    import { Scripted } from "${new URL("scripted.js", import.meta.url)}";
    for (const message of [state, "You charged me twice. Could you check?"]) {
      const agent = new Agent({ model: new Scripted(), interventions: [gate], printer: false });
      console.log(String(await agent.invoke(message)));
    }`;
  // No warning: the package's conversion of mini has the identity of the binary's.
  expect(await run("node", "--input-type=module", "-e", code + agent)).toEqual({
    stdout: "billing\nact\nDENIED: Please ask again without the abuse.\ndone\n",
    stderr: "",
  });
});
