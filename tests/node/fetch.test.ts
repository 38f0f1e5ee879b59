/** The worker's `fetch` in Node. */

import { createServer } from "node:http";
import { setTimeout as sleep } from "node:timers/promises";
import { setFlagsFromString } from "node:v8";
import { runInNewContext } from "node:vm";
import { expect, onTestFinished, test, vi } from "vitest";
import { withFilesAndProxies } from "../../web/package/src/worker/node-fetch.ts";

vi.mock("../../web/package/wasm/decider_wasm.js", () => ({ proxyFor: () => undefined }));

// A conversion leaves prefetched replies unread while it computes, and makes much garbage.
test("a reply that waits through a garbage collection keeps its body", async () => {
  const server = createServer((_, response) => response.end("weights"));
  await new Promise((resolve) => server.listen(0, "127.0.0.1", resolve));
  onTestFinished(() => server.close().closeAllConnections());
  const reply = await withFilesAndProxies(fetch)(`http://127.0.0.1:${server.address().port}/`);

  setFlagsFromString("--expose-gc");
  for (let round = 0; round < 3; round++) {
    await sleep(10);
    runInNewContext("gc")();
  }
  expect(await reply.text()).toBe("weights");
});
