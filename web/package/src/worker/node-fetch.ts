/** What Node's `fetch` lacks: `file:` URLs, and the proxies that the environment names. */

import { createReadStream } from "node:fs";
import { readFile, stat } from "node:fs/promises";
import { buffer } from "node:stream/consumers";
import type * as Undici from "undici";
import { proxyFor } from "../../wasm/decider_wasm.js";
import { messageOf } from "../errors.js";

const MAX_REDIRECTS = 10;

export function withFilesAndProxies(direct: typeof fetch): typeof fetch {
  /** One agent for each proxy address, so that connections are reused. */
  const agents = new Map<string, Undici.Dispatcher>();

  async function once(url: string, init: RequestInit): Promise<Response> {
    // undici always lets a SOCKS proxy resolve the host, which is what the `h` asks for.
    const proxy = proxyFor(url, process.env)?.replace(/^socks5h:/i, "socks5:");
    if (!proxy) return direct(url, init);
    if (!/^(https?|socks5):/i.test(proxy)) {
      throw new Error("only an HTTP or SOCKS5 proxy can be used in Node; name one in https_proxy");
    }
    const undici = await importUndici();
    const dispatcher = agents.get(proxy) ?? new undici.ProxyAgent(proxy);
    agents.set(proxy, dispatcher);
    return (await undici.fetch(url, { ...init, dispatcher } as never)) as unknown as Response;
  }

  /** Redirects are followed here, since each host may have another proxy. */
  async function follow(request: Request): Promise<Response> {
    const { method, signal } = request;
    const headers = Object.fromEntries(request.headers);
    for (let url = new URL(request.url), hops = 0; hops < MAX_REDIRECTS; hops++) {
      const reply = await once(url.href, { method, signal, headers, redirect: "manual" });
      const location = reply.status >= 300 && reply.status < 400 && reply.headers.get("location");
      // A HEAD stops at the Hub's redirect, which has a large file's size and hash. Its CDN omits them.
      if (!location || (method === "HEAD" && reply.headers.has("x-linked-size"))) {
        // undici's `Response` is not the global class, which the library tests for.
        const own = new Response(reply.body, { status: reply.status, headers: [...reply.headers] });
        // `first` keeps `reply` alive, because garbage collecting it would cancel the shared body.
        return Object.defineProperties(own, { url: { value: url.href }, first: { value: reply } });
      }
      await reply.body?.cancel();
      const next = new URL(location, url);
      if (next.protocol !== "https:" && next.protocol !== url.protocol) {
        throw new Error(`a redirect leads to ${next.protocol}, which is not encrypted`);
      }
      if (next.origin !== url.origin) delete headers.authorization;
      url = next;
    }
    throw new Error("too many redirects");
  }

  return async (input, init) => {
    const request = new Request(input, init);
    if (request.url.startsWith("file:")) return fetchFile(request);
    // The response keeps `request` alive, because garbage collecting it would disconnect its signal.
    return Object.assign(await follow(request).catch(withCause), { request });
  };
}

/** undici is an optional dependency. Bundlers accept a missing package only if imported in a `try`. */
async function importUndici(): Promise<typeof Undici> {
  try {
    return await import("undici");
  } catch (cause) {
    throw new Error("a proxy needs the package undici; run `npm install undici`", { cause });
  }
}

async function fetchFile(request: Request): Promise<Response> {
  const url = new URL(request.url);
  const found = await stat(url).catch(() => undefined);
  if (!found?.isFile()) return new Response(null, { status: 404 });
  const type = url.pathname.endsWith(".wasm") ? "application/wasm" : "application/octet-stream";
  const [, first, last] = /^bytes=(\d+)-(\d+)$/.exec(request.headers.get("range") ?? "") ?? [];
  const part = first && last ? await readPart(url, Number(first), Number(last)) : undefined;
  const headers = {
    "content-length": String(part?.length ?? found.size),
    "content-type": type,
    etag: `"${found.size}-${found.mtimeMs}"`,
  };
  if (part) return new Response(part, { status: 206, headers });
  return new Response(request.method === "HEAD" ? null : await readFile(url), { headers });
}

/** Reads a range of bytes, because a GGUF file is too large to read whole. */
function readPart(url: URL, start: number, end: number): Promise<Buffer<ArrayBuffer>> {
  return buffer(createReadStream(url, { start, end, highWaterMark: 1 << 20 }));
}

/** Node says only "fetch failed", and keeps the reason in `cause`. */
function withCause(error: unknown): never {
  const { cause } = error as Error;
  throw cause ? new Error(`${messageOf(error)} (${messageOf(cause)})`) : error;
}
