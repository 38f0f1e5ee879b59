/** Copies the checkpoints of the starter and of `mini` here, each with a module that describes it. */

import { createHash } from "node:crypto";
import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { basename } from "node:path";

const sha256 = (bytes) => createHash("sha256").update(bytes).digest("hex");

// Small files go in as text, because a bundler would turn them into data: URLs, which 'self' forbids.
const CHECKPOINTS = {
  starter: {
    texts: ["strands_decider_config.json", "lora/adapter_config.json"],
    assets: ["head.safetensors", "lora/adapter_model.safetensors"],
  },
  mini: {
    texts: ["sentence_decider_config.json", "config.json"],
    assets: ["head.safetensors", "model.safetensors", "tokenizer.json"],
  },
};

for (const [model, files] of Object.entries(CHECKPOINTS)) {
  const read = (file) => readFileSync(`../../crates/decider/${model}/${file}`);
  mkdirSync(model, { recursive: true });
  const assets = files.assets.map((file) => {
    // Bundlers may take a .json file for a module, and its bytes must arrive as they are.
    const [bytes, name] = [read(file), basename(file).replace(/\.json$/, ".txt")];
    writeFileSync(`${model}/${name}`, bytes);
    const url = `new URL("./${name}", import.meta.url)`;
    return `"${file}": { url: ${url}, size: ${bytes.length}, sha256: "${sha256(bytes)}" }`;
  });
  const texts = Object.fromEntries(files.texts.map((file) => [file, read(file).toString()]));
  writeFileSync(
    `${model}/index.js`,
    `export const id = "${sha256(JSON.stringify([texts, assets]))}";
export const texts = ${JSON.stringify(texts)};
export const assets = { ${assets.join(", ")} };
`,
  );
  writeFileSync(
    `${model}/index.d.ts`,
    `export const id: string;
export const texts: Record<string, string>;
export const assets: Record<string, { url: URL; size: number; sha256: string }>;
`,
  );
}
