/** The guide, as it is written: from the labelled file to a gate in a real Agent. */

import { execFile } from "node:child_process";
import { mkdtempSync, readFileSync, rmSync, symlinkSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join, resolve } from "node:path";
import { promisify } from "node:util";
import { afterAll, beforeAll, expect, inject, test } from "vitest";
import { serve } from "../browser/site.js";
import { snippets } from "./docs.ts";

const cwd = mkdtempSync(join(tmpdir(), "decider-guide-"));
const env = {
  ...process.env,
  DECIDER_WGPU_CACHE: join(cwd, "cache"),
  PATH: `${dirname(process.env.DECIDER_WGPU)}:${process.env.PATH}`,
};
const run = (program, ...args) => promisify(execFile)(program, args, { cwd, env });
const steps = [
  "## 1. Run the file",
  "## 2. Measure",
  "## 3. Try other wordings",
  "## 4. Choose the thresholds",
];

let server;
beforeAll(async () => {
  for (const name of ["examples", "node_modules"]) symlinkSync(resolve(name), join(cwd, name));
  server = await serve(inject("models"));
});
afterAll(() => {
  server.close();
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

  const code = snippets("docs/guide.md", "## 5. Use them", "js").replace(
    '"starter"',
    `"starter", { hub: "${server.origin}/hub" }`,
  );
  const agent = `
    import { Agent } from "@strands-agents/sdk";
    import { Scripted } from "${new URL("scripted.js", import.meta.url)}";
    for (const message of [state, "You charged me twice. Could you check?"]) {
      const agent = new Agent({ model: new Scripted(), interventions: [gate], printer: false });
      console.log(String(await agent.invoke(message)));
    }`;
  // No warning: the package's conversion of the starter has the identity of the binary's.
  expect(await run("node", "--input-type=module", "-e", code + agent)).toEqual({
    stdout: "act\nDENIED: Please ask again without the abuse.\ndone\n",
    stderr: "",
  });
});
