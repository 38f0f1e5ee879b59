/** Node takes its proxy from the variables that curl reads. */

import { execFile } from "node:child_process";
import { once } from "node:events";
import { createServer, request as forward } from "node:http";
import { connect, createServer as createRawServer } from "node:net";
import { promisify } from "node:util";
import { expect, onTestFinished, test } from "vitest";
import { MODEL, useHub } from "./hub.ts";

const hub = useHub();

/** It takes CONNECT and whole URLs, and whatever host they name, goes to the Hub's imitation. */
async function startProxy() {
  const target = { host: "127.0.0.1", port: new URL(hub.url()).port };
  /** The ports that the Hub saw this proxy connect from. */
  const ports = new Set();
  const note = (socket) => socket.once("connect", () => ports.add(socket.localPort));
  const server = createServer(({ method, url, headers }, response) => {
    const onward = forward({
      ...target,
      method,
      path: new URL(url).pathname,
      headers,
      agent: false,
    });
    onward.on("socket", note).on("error", () => response.destroy());
    onward.on("response", (reply) =>
      reply.pipe(response.writeHead(reply.statusCode, reply.headers)),
    );
    onward.end();
  });
  server.on("connect", (request, client) => {
    const onward = note(connect(target));
    for (const socket of [client, onward]) socket.on("error", () => client.destroy());
    onward.once("connect", () => {
      client.write("HTTP/1.1 200 OK\r\n\r\n");
      client.pipe(onward).pipe(client);
    });
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => void server.close());
  return { address: `127.0.0.1:${server.address().port}`, ports };
}

/** Loads the model in a process with `variables`, where FIRST and SECOND stand for two proxies. */
async function loadWith(variables, address = hub.url()) {
  const [first, second] = [await startProxy(), await startProxy()];
  const env = { DECIDER_WGPU_CACHE: hub.cache, DECIDER_WGPU_PATIENCE: "1" };
  for (const [name, value] of Object.entries(variables)) {
    env[name] = value.replace("FIRST", first.address).replace("SECOND", second.address);
  }
  const program = `import { Decider } from "./web/package/dist/node.js";
    const loading = Decider.load("${MODEL}", { hub: "${address}" });
    console.log(await loading.then(({ model }) => model.name, ({ code }) => code));`;
  const args = ["--input-type=module", "-e", program];
  const { stdout } = await promisify(execFile)(process.execPath, args, { env });
  return { outcome: stdout.trim(), first, second };
}

const PROXY = { http_proxy: "http://FIRST" };

test.each([
  [{ http_proxy: "FIRST" }, "first"],
  [{ ALL_PROXY: "http://FIRST" }, "first"],
  [{ ...PROXY, all_proxy: "socks5://SECOND" }, "first"],
  [{ ...PROXY, https_proxy: "http://SECOND" }, "first"],
  [{ ...PROXY, HTTP_PROXY: "http://SECOND" }, "first"],
  [{ ...PROXY, no_proxy: "other.test", NO_PROXY: "127.0.0.1" }, "first"],
  [{ ...PROXY, no_proxy: "other.test, 127.0.0.1" }, "none"],
  [{ ...PROXY, NO_PROXY: "*" }, "none"],
])("with %j, the proxy of every request is: %s", async (variables, expected) => {
  const clients = [];
  hub.site.overrides.set("*", (request, response, next) => {
    clients.push(request.socket.remotePort);
    next();
  });
  const { outcome, first, second } = await loadWith(variables);
  const routes = new Set(clients.map((port) => (first.ports.has(port) ? "first" : "none")));
  expect([outcome, [...routes], second.ports.size]).toEqual(["decider", [expected], 0]);
});

// The imitation has no TLS, so the load fails, but only after it has chosen its proxy.
test.each([
  { https_proxy: "http://FIRST", all_proxy: "socks5://SECOND" },
  { HTTPS_PROXY: "http://FIRST", http_proxy: "http://SECOND" },
])("with %j, an encrypted Hub is reached through the first", async (variables) => {
  const { outcome, first, second } = await loadWith(variables, hub.url().replace("http", "https"));
  expect([outcome, first.ports.size > 0, second.ports.size]).toEqual(["model_unreadable", true, 0]);
});

test.each(["socks5", "socks5h"])("a %s proxy carries every request", async (scheme) => {
  const [ports, clients] = [new Set(), []];
  // It agrees to no authentication and then to any address, by the replies of RFC 1928.
  const server = createRawServer(async (client) => {
    client.on("error", () => client.destroy());
    await once(client, "data");
    client.write(Uint8Array.of(5, 0));
    await once(client, "data");
    const onward = connect({ host: "127.0.0.1", port: new URL(hub.url()).port });
    await once(onward, "connect");
    onward.on("error", () => client.destroy());
    ports.add(onward.localPort);
    client.write(Uint8Array.of(5, 0, 0, 1, 0, 0, 0, 0, 0, 0));
    client.pipe(onward).pipe(client);
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => void server.close());
  hub.site.overrides.set("*", (request, response, next) => {
    clients.push(request.socket.remotePort);
    next();
  });
  const { outcome } = await loadWith({
    all_proxy: `${scheme}://127.0.0.1:${server.address().port}`,
  });
  expect(outcome).toBe("decider");
  expect([...new Set(clients.map((port) => ports.has(port)))]).toEqual([true]);
});
