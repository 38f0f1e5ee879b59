/** How many threads a Node process can keep busy. */

import { readdirSync, readFileSync } from "node:fs";
import { availableParallelism } from "node:os";

/**
 * The least of the processors that Node may use, the machine's physical cores, and the container's
 * quota. Only Linux tells the last two, in the folder `sys`.
 */
export function usableCores(sys = "/sys", logical = availableParallelism()): number {
  const limits = [physicalCores, quota].map((limit) => limit(sys)).filter((count) => count > 0);
  return Math.min(logical, ...limits);
}

/** Two hyperthreads share one core's multipliers, which a single thread keeps full. */
function physicalCores(sys: string): number {
  const folder = `${sys}/devices/system/cpu`;
  const siblings = (attempt(() => readdirSync(folder)) ?? [])
    .filter((name) => /^cpu\d+$/.test(name))
    .map((name) => read(`${folder}/${name}/topology/thread_siblings_list`));
  return new Set(siblings.filter(Boolean)).size;
}

/** Node 20 does not count this in `availableParallelism`. With no quota, it is not above 0. */
function quota(sys: string): number {
  const [share, period] = read(`${sys}/fs/cgroup/cpu.max`)?.split(" ") ?? [
    read(`${sys}/fs/cgroup/cpu/cpu.cfs_quota_us`),
    read(`${sys}/fs/cgroup/cpu/cpu.cfs_period_us`),
  ];
  const cores = Number(share) / Number(period);
  // A thread too many is throttled in the middle of a task, and all the others wait for it.
  return cores > 0 ? Math.max(1, Math.floor(cores)) : 0;
}

function read(path: string): string | undefined {
  return attempt(() => readFileSync(path, "utf8"));
}

function attempt<T>(work: () => T): T | undefined {
  try {
    return work();
  } catch {
    return undefined;
  }
}
