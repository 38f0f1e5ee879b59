/**
 * `formats/package-storage` is the folder that version 0.1.0 of the package stored when it converted
 * the micro Llama as `micro/decider`. Every later release must use it as it is.
 */

import { createHash } from "node:crypto";
import { readdirSync, readFileSync } from "node:fs";

const FIXTURE = "tests/fixtures/formats/package-storage";

/** The id that the model had then, and that policies may hold. */
export const RELEASED_ID = "aed3851b04b751e1";

/** The folder's name, which depends on the Hub's address, and its files by name. */
export function releasedFolder(hub) {
  const key = createHash("sha256").update(`micro/decider ${hub} main q8`).digest("hex");
  const files = readdirSync(FIXTURE).map((name) => [name, readFileSync(`${FIXTURE}/${name}`)]);
  return { name: key.slice(0, 24), files };
}
