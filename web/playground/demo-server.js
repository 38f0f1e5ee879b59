/**
 * What `scripts/demo` serves beside the built pages: a model folder, and a way to the Hub.
 *
 * The page reads models from the Hub by itself. A browser allows that only if the Hub sends CORS
 * headers, and many mirrors send none. For such a mirror, this server relays the page's requests.
 */

/* global AbortSignal, fetch, process, URLSearchParams */

import { pipeline } from "node:stream/promises";
import sirv from "sirv";

const PUBLIC_HUB = "https://huggingface.co";
const HUB = (process.env.HF_ENDPOINT || PUBLIC_HUB).replace(/\/+$/, "");
const RELAY = "/hub";
/** A small file of the starter's base model, requested to see whether the Hub sends CORS headers. */
const PROBE = "/HuggingFaceTB/SmolLM2-135M-Instruct/resolve/main/config.json";
const PROBE_MS = 3000;
const PAGES = ["/", "/index.html", "/bench.html"];
const RELAYED_HEADERS = /^(content-(length|range|type)|etag|ratelimit|retry-after|x-.*)$/;

/** The relay if the Hub sends no CORS headers, or else the Hub, which a browser may reach if Node cannot. */
async function hubFor(origin) {
  const reply = await fetch(HUB + PROBE, {
    method: "HEAD",
    headers: { origin },
    signal: AbortSignal.timeout(PROBE_MS),
  }).catch(() => undefined);
  return reply && !reply.headers.has("access-control-allow-origin") ? RELAY : HUB;
}

/** Forwards a GET or HEAD to the Hub. Only the Range header is passed on, so no token or cookie is. */
async function relay({ method, url, headers: { range } }, response) {
  if (method !== "GET" && method !== "HEAD") return void response.writeHead(405).end();
  try {
    const headers = { "accept-encoding": "identity", ...(range && { range }) };
    const reply = await fetch(HUB + url, { method, headers });
    const kept = [...reply.headers].filter(([name]) => RELAYED_HEADERS.test(name));
    // The reply comes from this origin now, so it must not run as one of its pages.
    response.writeHead(reply.status, [...kept.flat(), "content-security-policy", "sandbox"]);
    await pipeline(reply.body ?? [], response);
  } catch (error) {
    if (!response.headersSent) response.writeHead(502).end(`cannot read ${HUB}: ${error.message}`);
  }
}

/** A plugin for `vite preview`. `DEMO_MODEL` names the converted folder to serve at `/model`. */
export const demoServer = {
  name: "demo-server",
  configurePreviewServer({ middlewares }) {
    const folder = process.env.DEMO_MODEL;
    if (folder) middlewares.use("/model", sirv(folder, { dev: true }));
    middlewares.use(RELAY, relay);

    // A page learns of another Hub from `?hub=` in its address.
    let chosen;
    middlewares.use(async (request, response, next) => {
      const [path, query] = request.url.split("?");
      const parameters = new URLSearchParams(query);
      if (!PAGES.includes(path) || parameters.has("hub")) return next();
      const hub = await (chosen ??= hubFor(`http://${request.headers.host}`));
      if (hub === PUBLIC_HUB) return next();
      parameters.set("hub", hub);
      response.writeHead(302, { location: `${path}?${parameters}` }).end();
    });
  },
};
