/**
 * The model that `scripts/demo MODEL` serves beside the page. Each start of the demo may put another
 * model at the same address, so a stored copy is compared with the server's whenever that answers.
 */

import { Decider } from "decider-wgpu";

export const SERVED = "./model/";
/** A host that takes longer than this to answer counts as down. */
const PATIENCE_MS = 3000;

export interface Served {
  /** Whether the server has a model or, with the server down, storage has the one that it had. */
  isAvailable: boolean;
  /** Changes when the server's model does. It is absent if the server is down or has none. */
  stamp?: string;
}

/** The reply to a HEAD request for the manifest, or nothing if the host is down. */
async function probe(): Promise<Response | undefined> {
  const signal = AbortSignal.timeout(PATIENCE_MS);
  const reply = await fetch(`${SERVED}manifest.json`, {
    method: "HEAD",
    cache: "no-store",
    signal,
  }).catch(() => undefined);
  return reply && reply.status < 500 ? reply : undefined;
}

export async function findServed(): Promise<Served> {
  const reply = await probe();
  if (!reply) {
    const address = new URL(SERVED, location.href).href;
    const stored = await Decider.listCached().catch(() => []);
    return { isAvailable: stored.some(({ source, complete }) => complete && source === address) };
  }
  const { ok, headers } = reply;
  // Some static hosts answer for a missing file with their front page.
  if (!ok || headers.get("content-type")?.startsWith("text/html")) return { isAvailable: false };
  return { isAvailable: true, stamp: headers.get("etag") ?? headers.get("last-modified") ?? "" };
}

/** `refresh` fetches the manifest again, and then only the files that storage lacks. */
export async function cacheModeOf(model: string): Promise<"use" | "refresh"> {
  return model === SERVED && (await probe())?.ok ? "refresh" : "use";
}
