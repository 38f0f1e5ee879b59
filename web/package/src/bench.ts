/** The benchmark of `decider-wgpu bench`, in a worker of its own. */

import { Connection } from "./connection.js";
import { invalidOption } from "./errors.js";
import type { Results } from "./protocol.js";
import { settingsOf } from "./settings.js";
import type { DeviceInfo, LoadOptions, Quant } from "./types.js";

export interface BenchOptions extends LoadOptions {
  /** The workloads to measure, as names or numbers of tokens. By default, those that suit the device. */
  workloads?: readonly (string | number)[];
  /** The timed runs of each workload. By default, as many as fit in ten seconds. */
  runs?: number;
  /** Called with the figures so far, and the workload that comes next. */
  onReport?: (report: BenchReport, next?: string) => void;
}

/** One workload's figures, as `decider-wgpu bench --json` prints them. */
export interface Measurement {
  workload: string;
  runs: number;
  median_ms: number | null;
  p95_ms: number | null;
  tokens_requested: number;
  tokens_computed: number;
  dispatches: number;
  gpu_waits: number;
  host_ms: number | null;
  /** The size of the wasm heaps. */
  peak_memory_bytes: number;
  gpu_memory_bytes: number | null;
  kernels: { name: string; calls: number; ms: number }[];
}

export interface BenchReport {
  model: string;
  quant: Quant;
  device: DeviceInfo;
  workloads: Measurement[];
}

export interface DeviceReportOptions extends Pick<
  BenchOptions,
  | "device"
  | "kernel"
  | "threads"
  | "activations"
  | "quant"
  | "cache"
  | "runs"
  | "signal"
  | "onNotice"
> {
  /** Called with a few words on each step as it begins. */
  onStep?: (step: string) => void;
}

/**
 * Checks and times every kernel, measures random weights, and returns Markdown for a bug report, as
 * `decider-wgpu bench --report` does. It takes a few minutes, and downloads nothing.
 */
export async function deviceReport(options: DeviceReportOptions = {}): Promise<string> {
  const call = { settings: settingsOf("starter", options), runs: runsOf(options) };
  const report = (worker: Connection) =>
    worker.call<Results["deviceReport"]>({ type: "deviceReport", ...call }, options.signal);
  return (await Connection.during(report, options)).markdown;
}

function runsOf({ runs = 0 }: Pick<BenchOptions, "runs">): number {
  if (!Number.isInteger(runs) || runs < 0) throw invalidOption("runs is not a whole number");
  return runs;
}

/** Measures a model. With `{ shape }` it measures random weights of that model's sizes instead. */
export async function benchmark(
  model: string | URL | { shape: "qwen3.5-2b" },
  options: BenchOptions = {},
): Promise<BenchReport> {
  const { signal, onReport } = options;
  const shape: string | undefined =
    typeof model === "object" && "shape" in model ? model.shape : undefined;
  if (shape !== undefined && shape !== "qwen3.5-2b") throw invalidOption(`no such shape: ${shape}`);
  const runs = runsOf(options);
  const settings = settingsOf(shape ? "starter" : (model as string | URL), options);

  return Connection.during(async (worker) => {
    const { workloads, ...subject } = await worker.call<Results["startBench"]>(
      { type: "startBench", settings, shape: shape !== undefined },
      signal,
    );
    const report: BenchReport = { ...subject, workloads: [] };
    for (const workload of options.workloads?.map(String) ?? workloads) {
      onReport?.(report, workload);
      report.workloads.push(await worker.call({ type: "measure", workload, runs }, signal));
    }
    onReport?.(report);
    return report;
  }, options);
}
