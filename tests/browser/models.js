/** Converts the micro models once, with the binary that `scripts/test` built, and stocks a Hub. */

/* global process */

import { execFileSync } from "node:child_process";
import {
  cpSync,
  mkdirSync,
  mkdtempSync,
  readFileSync,
  rmSync,
  symlinkSync,
  writeFileSync,
} from "node:fs";
import { homedir, tmpdir } from "node:os";
import { dirname, join } from "node:path";

export default function setup(project) {
  const { DECIDER_WGPU, CHROMIUM, HF_HOME, HF_HUB_CACHE, XDG_CACHE_HOME } = process.env;
  if (!DECIDER_WGPU || !CHROMIUM) {
    throw new Error("set DECIDER_WGPU and CHROMIUM to those programs, or run scripts/test");
  }
  const folder = mkdtempSync(join(tmpdir(), "decider-models-"));
  const convert = (model, quant, name, method = "nearest") => {
    const flags = ["--quant", quant, "--method", method, "--out", join(folder, name)];
    execFileSync(DECIDER_WGPU, ["convert", model, ...flags], { stdio: "pipe" });
  };
  convert("tests/fixtures/qwen-micro/decider", "q4", "qwen-calibrated", "calibrated");
  for (const name of ["qwen-f32", "qwen-q8", "qwen-q4", "llama-q8"]) {
    const [family, quant] = name.split("-");
    convert(`tests/fixtures/${family}-micro/decider`, quant, name);
  }

  cpSync("tests/fixtures/llama-micro", join(folder, "hub/micro"), { recursive: true });
  const config = join(folder, "hub/micro/decider/hobson_config.json");
  writeFileSync(config, readFileSync(config, "utf8").replace("../base", "micro/base"));

  const impostor = join(folder, "hub/micro/strands-decider-2B-hobson-v21");
  cpSync(dirname(config), impostor, { recursive: true });

  // Converting the starter leaves its base in the Hub cache.
  convert("starter", "q8", "starter-q8");
  const { repository, revision } = JSON.parse(
    readFileSync(join(folder, "starter-q8/manifest.json"), "utf8"),
  ).base;
  const cache =
    HF_HUB_CACHE ||
    join(HF_HOME || join(XDG_CACHE_HOME || join(homedir(), ".cache"), "huggingface"), "hub");
  const link = join(folder, "hub", repository);
  mkdirSync(dirname(link));
  symlinkSync(join(cache, `models--${repository.replace("/", "--")}`, "snapshots", revision), link);

  project.provide("models", folder);
  return () => rmSync(folder, { recursive: true });
}
