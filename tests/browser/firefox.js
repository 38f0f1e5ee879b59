/** A headless Firefox whose own traffic stays on this machine. */

/* global process, WebSocket */

import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdirSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { join } from "node:path";
import { createInterface } from "node:readline";

/** Starts the Firefox `program`, with its profile in the folder `home`. */
export async function startFirefox(home, flags, preferences = {}, program = process.env.FIREFOX) {
  // A proxy that refuses everything. Loopback bypasses it.
  const proxy = createServer((request, response) => response.destroy()).listen(0, "127.0.0.1");
  await once(proxy, "listening");
  const all = { ...preferences, "network.proxy.type": 1 };
  for (const scheme of ["http", "ssl"]) {
    all[`network.proxy.${scheme}`] = "127.0.0.1";
    all[`network.proxy.${scheme}_port`] = proxy.address().port;
  }
  all["network.proxy.failover_direct"] = all["network.proxy.allow_bypass"] = false;
  const profile = join(home, "profile");
  mkdirSync(profile);
  const lines = Object.entries(all).map(
    ([name, value]) => `user_pref("${name}", ${JSON.stringify(value)});\n`,
  );
  writeFileSync(join(profile, "user.js"), lines.join(""));

  const firefox = spawn(program, ["--headless", "--no-remote", "--profile", profile, ...flags], {
    stdio: ["ignore", "ignore", "pipe"],
    env: { ...process.env, HOME: home },
  });
  const ended = once(firefox, "exit");
  const listening = new Promise((resolve) =>
    createInterface(firefox.stderr).on("line", (line) => {
      const [, address] = /BiDi listening on (\S+)/.exec(line) ?? [];
      if (address) resolve(address);
    }),
  );
  return {
    ended,
    /** With `--remote-debugging-port 0`: a function that sends a WebDriver BiDi command. */
    drive: async () => bidi(await listening),
    async close() {
      firefox.kill("SIGKILL");
      await ended;
      proxy.close();
    },
  };
}

async function bidi(address) {
  const [socket, waiting] = [new WebSocket(`${address}/session`), []];
  await once(socket, "open");
  socket.onmessage = ({ data }) => {
    const { id, result, error, message } = JSON.parse(data);
    if (error) waiting[id]?.reject(new Error(`${error}: ${message}`));
    else waiting[id]?.resolve(result);
  };
  const send = (method, params = {}) =>
    new Promise((resolve, reject) => {
      socket.send(JSON.stringify({ id: waiting.push({ resolve, reject }) - 1, method, params }));
    });
  await send("session.new", { capabilities: {} });
  return send;
}
