/** `scripts/publish` and the manual's commands, with the Hub's own client, on the imitation Hub. */

import { execFile } from "node:child_process";
import {
  cpSync,
  existsSync,
  mkdirSync,
  readdirSync,
  readFileSync,
  rmSync,
  writeFileSync,
} from "node:fs";
import { dirname, join, resolve } from "node:path";
import { afterEach, beforeEach, expect, inject, test } from "vitest";
import { useHub } from "./hub.ts";
import { acceptUploads } from "./uploads.ts";

const hub = useHub();
const PUBLISH = resolve("scripts/publish");
const yours = (...path) => join(inject("models"), "hub/your-name", ...path);
const work = (...path) => join(hub.cache, "work", ...path);

beforeEach(() => {
  mkdirSync(work());
  hub.site.overrides.set("*", acceptUploads(join(inject("models"), "hub"), "secret"));
});
afterEach(() => rmSync(yours(), { recursive: true, force: true }));

/** Returns the exit code and all that was printed. */
function run(command) {
  const { CLIENTS_PYTHON, DECIDER_WGPU, PATH } = process.env;
  const env = {
    PATH: `${dirname(DECIDER_WGPU)}:${dirname(CLIENTS_PYTHON)}:${PATH}`,
    HOME: work(),
    DECIDER_WGPU_CACHE: work("cache"),
    HF_ENDPOINT: hub.url(),
    HF_TOKEN: "secret",
    HF_HUB_DISABLE_TELEMETRY: "1",
    HF_HUB_DISABLE_UPDATE_CHECK: "1",
    HF_HUB_DISABLE_XET: "1",
  };
  return new Promise((done) => {
    execFile("bash", ["-c", command], { cwd: work(), env }, (error, stdout, stderr) => {
      done({ code: error?.code ?? 0, printed: stdout + stderr });
    });
  });
}

async function succeeds(command) {
  const { code, printed } = await run(command);
  expect(code, `${command}\n${printed}`).toBe(0);
  return printed;
}

function commands(file, pattern) {
  return [...readFileSync(file, "utf8").matchAll(pattern)].map(([, command]) => command);
}

test("the workflow's steps take a release to a model that loads by its name", async () => {
  const steps = commands(".github/workflows/publish.yml", /run: scripts\/publish (.*)/g);
  expect(steps.map((step) => step.split(" ")[0])).toEqual(["convert", "verify", "upload"]);
  mkdirSync(yours("model"), { recursive: true });
  writeFileSync(yours("model/weights-009.bpk"), "an earlier model's");
  const inputs = "RELEASE=codes/decider QUANT=q8 REPOSITORY=your-name/model";
  const printed = [];
  for (const step of steps) printed.push(await succeeds(`${inputs}; ${PUBLISH} ${step}`));
  // Before the upload, and of what the Hub serves after it.
  expect(printed[2].match(/^ok +goldens/gm)).toHaveLength(2);
  expect(readdirSync(yours("model"))).toEqual(readdirSync(work("model")));

  const decider = await hub.load("your-name/model");
  decider.dispose();
  expect(readFileSync(yours("model/README.md"), "utf8")).toContain(decider.model.id);
});

test("only a model that gives its published answers is uploaded", async () => {
  const models = inject("models");
  expect(await succeeds(`${PUBLISH} verify ${models}/starter-q8`)).toMatch(/^ok +published/m);

  await succeeds(`${PUBLISH} convert micro/strands-decider-2B-hobson-v21 impostor`);
  cpSync(join(models, "llama-q8"), work("unknown"), { recursive: true });
  for (const [folder, repository, reason] of [
    ["impostor", "your-name/model", "FAILED published"],
    ["unknown", "your-name/model", "no published answers are known"],
    ["unknown", "'your-name/a b'", "is not a Hub id"],
  ]) {
    const outcome = await run(`${PUBLISH} upload ${folder} ${repository}`);
    expect(outcome).toEqual({ code: 1, printed: expect.stringContaining(reason) });
  }
  expect(existsSync(yours())).toBe(false);
});

test.each(["docs/publishing.md", "docs/gguf.md"])("the commands of %s", async (file) => {
  const blocks = commands(file, /^```sh\n(.*?)^```$/gms);
  expect(blocks).not.toEqual([]);
  for (const block of blocks) expect(await succeeds(`set -e\n${block}`)).not.toBe("");
});
