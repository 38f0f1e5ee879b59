/** The engine's own checks, and the worker's part in them. */

import type { Engine, JobHost } from "../../wasm/decider_wasm.js";
import type { Description } from "../protocol.js";
import type { Check, Verification } from "../types.js";

/** The engine knows only that its files were whole when it read them, so `files` replaces that. */
export async function verify(engine: Engine, host: JobHost, files?: Check): Promise<Verification> {
  const report = JSON.parse(await engine.verify(host)) as Verification;
  const checks = report.checks.map((check) => (check.name === files?.name ? files : check));
  return { ...report, checks, passed: report.passed && files?.passed !== false };
}

/** For a model that was just converted. An emulated GPU is spared, since it would take minutes. */
export async function publishedMismatch(engine: Engine): Promise<string | undefined> {
  const { model, device } = JSON.parse(engine.describe()) as Description;
  if (device.software) return undefined;
  const { checks } = await verify(engine, { proceed: () => Promise.resolve(true) });
  const failed = checks.find(({ name, passed }) => name === "published" && passed === false);
  return failed && `DO NOT RELY ON ${model.name} here: ${failed.detail}`;
}
