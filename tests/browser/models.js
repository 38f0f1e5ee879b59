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
  const quants = {
    qwen: ["f32", "q8", "q4"],
    llama: ["q8"],
    gemma: ["f32", "q8"],
    codes: ["f32"],
    vision: ["f32"],
    tower: ["f32"],
    "tower-unified": ["f32"],
  };
  for (const [family, wanted] of Object.entries(quants)) {
    for (const quant of wanted)
      convert(`tests/fixtures/${family}-micro/decider`, quant, `${family}-${quant}`);
  }

  const stock = (family, org, configName) => {
    cpSync(`tests/fixtures/${family}-micro`, join(folder, "hub", org), { recursive: true });
    if (!configName) return;
    const config = join(folder, "hub", org, "decider", configName);
    writeFileSync(config, readFileSync(config, "utf8").replace("../base", `${org}/base`));
  };
  stock("llama", "micro", "hobson_config.json");
  stock("vision", "vision", "strands_decider_config.json");
  stock("gemma", "gemma", "strands_decider_config.json");
  stock("codes", "codes");
  stock("tower-large", "tower");

  const copy = (from, to) => cpSync(from, join(folder, "hub", to), { recursive: true });
  copy("tests/fixtures/gguf", "micro/gguf");
  copy(join(folder, "qwen-calibrated"), "published/calibrated");
  copy(join(folder, "vision-f32"), "published/vision");
  // The micro Llama stands in for the 2B release, and for the GGUF build that the pages offer.
  const release = "strands-decider-2B-qwen3.5-v1-2610";
  copy(join(folder, "hub/micro/decider"), `StrandsAgents/${release}`);
  copy("tests/fixtures/gguf/llama-F16.gguf", `ArminBurkhardt/${release}-GGUF/${release}-Q8_0.gguf`);

  const impostor = join(folder, "hub/micro/strands-decider-2B-hobson-v21");
  cpSync(join(folder, "hub/micro/decider"), impostor, { recursive: true });

  convert("mini", "q8", "mini-q8");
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
