/**
 * Lets the pages open while their host is down. It keeps the pages, their scripts and the engine.
 * Models are not its job: the package stores those. `offline.js` writes `BUILD` above this text.
 */

/* global BUILD, caches, fetch, Response, self, URL */

const { scope } = self.registration;
const PREFIX = `decider-playground ${scope} `;
const CACHE = PREFIX + BUILD.id;
const KEPT = new Set(BUILD.files.map((file) => new URL(file, scope).href));

async function keep(url) {
  const reply = await fetch(url, { cache: "no-cache" });
  if (!reply.ok) throw new Error(`${url} gave status ${reply.status}`);
  // A browser refuses a redirected response as a page, and a copy does not count as redirected.
  await (await caches.open(CACHE)).put(url, new Response(reply.body, reply));
}

async function dropOlderBuilds() {
  const older = (await caches.keys()).filter((name) => name.startsWith(PREFIX) && name !== CACHE);
  await Promise.all(older.map((name) => caches.delete(name)));
}

/** The network comes first, so that a new build shows at the next reload. */
async function respond(request, url) {
  const reply = await fetch(request).catch(() => undefined);
  if (reply && reply.status < 500) return reply;
  return (await caches.match(url, { cacheName: CACHE })) ?? reply ?? Response.error();
}

self.addEventListener("install", (event) => {
  event.waitUntil(Promise.all([...KEPT].map(keep)).then(() => self.skipWaiting()));
});

self.addEventListener("activate", (event) => {
  event.waitUntil(dropOlderBuilds().then(() => self.clients.claim()));
});

self.addEventListener("fetch", (event) => {
  const { origin, pathname } = new URL(event.request.url);
  const url = origin + pathname.replace(/\/$/, "/index.html");
  if (event.request.method === "GET" && KEPT.has(url)) {
    event.respondWith(respond(event.request, url));
  }
});
