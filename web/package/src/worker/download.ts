/** Fetching that survives cuts and stalls. */

import { messageOf } from "../errors.js";
import { sleep, type Bytes, type Platform } from "./platform.js";

/** Tries in a row that may bring no new byte. */
const ATTEMPTS = 4;
/** A transfer that is silent for this long is dropped and resumed. */
const STALL_MS = 30_000;
/** How much arrives between two calls of `onBytes`. */
const STEP = 1 << 19;

/** A failure that trying again would not mend. */
export class Refused extends Error {
  constructor(
    message: string,
    readonly status?: number,
  ) {
    super(message);
  }
}

export interface Wanted {
  url: string;
  headers?: Record<string, string>;
  size: number;
  /** Where the bytes begin in the file, if they are only a part of it. */
  offset?: number;
  /** The first bytes, from an earlier try. */
  head?: Bytes;
  /** Called with each stretch that has arrived, and where it begins. */
  onBytes?: (bytes: Bytes, offset: number) => Promise<void> | void;
  signal?: AbortSignal;
}

/** The reply to a HEAD request, if its status is below 400. */
export function probe(
  platform: Platform,
  url: string,
  headers: Record<string, string>,
): Promise<Response> {
  return retrying(() =>
    once(platform, url, { method: "HEAD", headers, signal: AbortSignal.timeout(2 * STALL_MS) }),
  );
}

/** The wanted bytes, or `undefined` if the server's file has another length. */
export async function download(platform: Platform, wanted: Wanted): Promise<Bytes | undefined> {
  const { url, size, offset, head = new Uint8Array(), onBytes, signal } = wanted;
  const bytes = new Uint8Array(size);
  bytes.set(head);
  let have = head.length;
  let [reported, furthest] = [have, have];

  const attempt = async (): Promise<boolean> => {
    const stall = new AbortController();
    try {
      const start = (offset ?? 0) + have;
      const headers = { ...wanted.headers };
      if (offset !== undefined || have)
        headers.range = `bytes=${start}-${(offset ?? 0) + size - 1}`;
      const response = await unlessStalled(
        stall,
        once(platform, url, {
          headers,
          signal: AbortSignal.any([stall.signal, signal ?? []].flat()),
        }),
      );
      if (response.status !== 206) {
        if (offset !== undefined) throw new Refused("the server ignores range requests");
        have = reported = 0;
      }
      const had = have;
      for await (const value of chunksOf(response, stall)) {
        if (have + value.length > size) return false;
        bytes.set(value, have);
        have += value.length;
        furthest = Math.max(furthest, have);
        if (have - reported >= STEP) await report();
      }
      // Without a length, a cut looks like the end.
      if (have < size && !response.headers.has("content-length") && have > had) {
        throw new Error("the connection was cut");
      }
      return have === size;
    } catch (error) {
      if (signal?.aborted) throw new Refused("it is no longer wanted");
      if (error instanceof Refused && error.status === 416) return false;
      throw error;
    } finally {
      stall.abort();
      await report();
    }
  };
  const report = async () => {
    if (have > reported) await onBytes?.(bytes.subarray(reported, have), reported);
    reported = have;
  };
  return have === size || (await retrying(attempt, () => furthest)) ? bytes : undefined;
}

/** A file whose length is not known beforehand. A try that is cut starts again. */
export function downloadUnsized(
  platform: Platform,
  url: string,
  headers?: Record<string, string>,
): Promise<Bytes> {
  return retrying(async () => {
    const stall = new AbortController();
    const response = await unlessStalled(
      stall,
      once(platform, url, { headers, signal: stall.signal }),
    );
    const chunks: Bytes[] = [];
    for await (const chunk of chunksOf(response, stall)) chunks.push(chunk);
    return new Uint8Array(await new Blob(chunks).arrayBuffer());
  });
}

async function* chunksOf(response: Response, stall: AbortController): AsyncGenerator<Bytes> {
  const reader = response.body?.getReader();
  while (reader) {
    const { value } = await unlessStalled(stall, reader.read());
    if (!value) return;
    yield value;
  }
}

function unlessStalled<T>(stall: AbortController, step: Promise<T>): Promise<T> {
  const timer = setTimeout(() => {
    stall.abort(new Error("the server stopped sending"));
  }, STALL_MS);
  return step.finally(() => {
    clearTimeout(timer);
  });
}

async function once(platform: Platform, url: string, init: RequestInit): Promise<Response> {
  // Files are stored by us or not at all, and a bad reply must not be remembered.
  const response = await platform.fetch(url, { ...init, cache: "no-store" });
  const { status } = response;
  if (status < 400) return response;
  await response.body?.cancel();
  const passing = status >= 500 || status === 429 || status === 408;
  throw passing ? new Error(`HTTP ${status}`) : new Refused(`HTTP ${status}`, status);
}

async function retrying<T>(attempt: () => Promise<T>, progress = () => 0): Promise<T> {
  for (let failures = 0; ;) {
    const before = progress();
    try {
      return await attempt();
    } catch (error) {
      if (error instanceof Refused) throw error;
      failures = progress() > before ? 0 : failures + 1;
      if (failures === ATTEMPTS) {
        throw new Error(
          `${messageOf(error)}; check the network, and that the server allows this origin`,
          { cause: error },
        );
      }
      await sleep(100 * 3 ** failures);
    }
  }
}
