/** Builds `dist` for Chromium and `dist-firefox`, and a zip of each in `zips`. */

import { copyFileSync, mkdirSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join, relative } from "node:path";
import { zipSync } from "fflate";
import { build } from "vite";
import { manifests } from "./manifest.js";

const root = import.meta.dirname;
const PAGES = ["options", "popup", "welcome"];
const TARGETS = {
  chromium: { folder: "dist", pages: [...PAGES, "offscreen"] },
  firefox: { folder: "dist-firefox", pages: PAGES },
};

/** Stores refuse code that could come from elsewhere, and the package can start its worker from a CDN. */
const ownWorkerOnly = {
  name: "own-worker-only",
  load: (id) =>
    id.endsWith("/dist/worker-from.js")
      ? 'export function workerFrom() { throw new Error("only the bundled worker may run"); }'
      : null,
};

function bundle(outDir, input, format, first) {
  return build({
    root,
    configFile: false,
    logLevel: "warn",
    publicDir: first && "public",
    plugins: [ownWorkerOnly],
    worker: { format: "es" },
    build: {
      outDir,
      emptyOutDir: first,
      // Stores review what they can read, and the policy forbids data: URLs.
      minify: false,
      assetsInlineLimit: 0,
      modulePreload: false,
      rolldownOptions: { input, output: { format, entryFileNames: "[name].js" } },
    },
  });
}

function zip(folder) {
  const paths = readdirSync(folder, { recursive: true, withFileTypes: true })
    .filter((entry) => entry.isFile())
    .map((entry) => join(entry.parentPath, entry.name))
    .sort();
  const name = (path) => relative(folder, path).replaceAll("\\", "/");
  const files = Object.fromEntries(paths.map((path) => [name(path), readFileSync(path)]));
  // A fixed date, so that the same sources give the same bytes.
  return zipSync(files, { mtime: "2000-01-01T12:00" });
}

rmSync(join(root, "zips"), { recursive: true, force: true });
mkdirSync(join(root, "zips"));
for (const [browser, { folder, pages }] of Object.entries(TARGETS)) {
  const out = join(root, folder);
  const input = Object.fromEntries(pages.map((page) => [page, join(root, `${page}.html`)]));
  input.background = join(root, `src/background/${browser}.ts`);
  await bundle(out, input, "es", true);
  // A content script cannot be a module.
  await bundle(out, { content: join(root, "src/content/main.ts") }, "iife", false);
  writeFileSync(join(out, "manifest.json"), JSON.stringify(manifests[browser], null, 2));
  copyFileSync(join(root, "../../LICENSE"), join(out, "LICENSE"));
  writeFileSync(join(root, "zips", `decider-moderation-${browser}.zip`), zip(out));
}
