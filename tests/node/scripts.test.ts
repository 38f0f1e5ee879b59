/** Every script answers `--help` without building or installing anything. */

import { execFileSync } from "node:child_process";
import { mkdtempSync, readdirSync, rmSync, statSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";

const scripts = readdirSync("scripts").filter((name) => {
  const found = statSync(join("scripts", name));
  return found.isFile() && found.mode & 0o100;
});

test.each(scripts)("scripts/%s --help prints its help and touches no cache", (name) => {
  const empty = mkdtempSync(join(tmpdir(), "decider-help-"));
  onTestFinished(() => rmSync(empty, { recursive: true }));
  const env = { ...process.env, DECIDER_DEV_CACHE: join(empty, "cache"), XDG_CACHE_HOME: empty };
  for (const flag of ["--help", "-h"]) {
    const help = execFileSync(join("scripts", name), [flag], { env, encoding: "utf8" });
    expect(help.length).toBeGreaterThan(60);
  }
  expect(readdirSync(empty)).toEqual([]);
});
