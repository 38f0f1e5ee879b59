/** Copies the starter's checkpoint into `starter/`, with a module that describes it. */

import { createHash } from "node:crypto";
import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { basename } from "node:path";

const read = (file) => readFileSync(`../../crates/decider/starter/${file}`);
const sha256 = (bytes) => createHash("sha256").update(bytes).digest("hex");

// As text, because a bundler would turn files this small into data: URLs, which 'self' forbids.
const TEXTS = ["strands_decider_config.json", "lora/adapter_config.json"];
const ASSETS = ["head.safetensors", "lora/adapter_model.safetensors"];

mkdirSync("starter", { recursive: true });
const assets = ASSETS.map((file) => {
  const bytes = read(file);
  writeFileSync(`starter/${basename(file)}`, bytes);
  const url = `new URL("./${basename(file)}", import.meta.url)`;
  return `"${file}": { url: ${url}, size: ${bytes.length}, sha256: "${sha256(bytes)}" }`;
});
const texts = Object.fromEntries(TEXTS.map((file) => [file, read(file).toString()]));
writeFileSync(
  "starter/index.js",
  `export const id = "${sha256(JSON.stringify([texts, assets]))}";
export const texts = ${JSON.stringify(texts)};
export const assets = { ${assets.join(", ")} };
`,
);
writeFileSync(
  "starter/index.d.ts",
  `export const id: string;
export const texts: Record<string, string>;
export const assets: Record<string, { url: URL; size: number; sha256: string }>;
`,
);
