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

/** Counts physical cores. Hyperthreads add nothing, as one thread saturates a core's multipliers. */
function physicalCores(sys: string): number {
  const folder = `${sys}/devices/system/cpu`;
  const siblings = (attempt(() => readdirSync(folder)) ?? [])
    .filter((name) => /^cpu\d+$/.test(name))
    .map((name) => read(`${folder}/${name}/topology/thread_siblings_list`));
  return new Set(siblings.filter(Boolean)).size;
}

/** The container's CPU quota in cores, or 0 if it has none. Node 20's `availableParallelism` ignores it. */
function quota(sys: string): number {
  const [share, period] = read(`${sys}/fs/cgroup/cpu.max`)?.split(" ") ?? [
    read(`${sys}/fs/cgroup/cpu/cpu.cfs_quota_us`),
    read(`${sys}/fs/cgroup/cpu/cpu.cfs_period_us`),
  ];
  const cores = Number(share) / Number(period);
  // Round down: a thread beyond the quota is throttled mid-task, and all the others wait for it.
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
