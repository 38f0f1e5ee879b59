/** A Vite plugin that writes the service worker, with the list of the files that it keeps. */

import { createHash } from "node:crypto";
import { readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";

const WORKER = "service-worker.js";

export const offline = {
  name: "offline",
  writeBundle({ dir }) {
    const files = readdirSync(dir, { recursive: true })
      .filter((file) => /\.(html|js|css|wasm)$/.test(file) && file !== WORKER)
      .map((file) => file.replaceAll("\\", "/"))
      .sort();
    const hash = createHash("sha256");
    for (const file of files) hash.update(readFileSync(join(dir, file)));
    const build = JSON.stringify({ id: hash.digest("hex").slice(0, 16), files });
    const source = readFileSync(join(import.meta.dirname, WORKER), "utf8");
    writeFileSync(join(dir, WORKER), `const BUILD = ${build};\n${source}`);
  },
};
