/** Converts the micro models once, with the binary that `scripts/test` built. */

import { execFileSync } from "node:child_process";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";

export default function setup(project) {
  const binary = process.env.DECIDER_WGPU;
  if (!binary || !process.env.CHROMIUM) {
    throw new Error("set DECIDER_WGPU and CHROMIUM to those programs, or run scripts/test");
  }
  const folder = mkdtempSync(join(tmpdir(), "decider-models-"));
  for (const name of ["qwen-f32", "qwen-q8", "qwen-q4", "llama-q8"]) {
    const [family, quant] = name.split("-");
    const checkpoint = `tests/fixtures/${family}-micro/decider`;
    execFileSync(binary, ["convert", checkpoint, "--quant", quant, "--out", join(folder, name)], {
      stdio: "pipe",
    });
  }
  project.provide("models", folder);
  return () => rmSync(folder, { recursive: true });
}
