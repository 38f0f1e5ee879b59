/** A Hub that is busy, down for a while, or silent. */

import { readFileSync } from "node:fs";
import { expect, test, vi } from "vitest";
import { ADAPTER, BASE, MODEL, useHub } from "./hub.ts";

const hub = useHub();
const RECORD = "/models/llama-q8/weights-000.bpk";
const OUTAGE_MS = 6000;

const inSeconds = () => ({ header: "2", until: Date.now() + 2000 });
function asDate() {
  const header = new Date(Date.now() + 3000).toUTCString();
  return { header, until: Date.parse(header) };
}

test.each([
  ["seconds, on the first request", 429, "*", inSeconds],
  ["a date, on the base's weights", 503, BASE, asDate],
  ["seconds, on a folder's record", 429, RECORD, inSeconds],
])("Retry-After as %s is waited out, and said", async (_, status, path, retryAfter) => {
  let limit, wasEarly;
  hub.site.overrides.set(path, (request, response, next) => {
    const asked = [request.method, request.url, request.headers.range].join();
    if (!limit) {
      limit = { asked, ...retryAfter() };
      return response.writeHead(status, { "retry-after": limit.header }).end();
    }
    // A timer may fire a millisecond or two before the wall clock agrees.
    if (asked === limit.asked) wasEarly ??= Date.now() + 5 < limit.until;
    next();
  });
  await hub.expectAnswers(path === RECORD ? hub.url("/models/llama-q8") : MODEL);
  expect([wasEarly, hub.notices]).toEqual([false, ["waiting"]]);
});

test("an outage of cut connections and 502s is ridden out, and said once", async () => {
  let [began, failures] = [undefined, 0];
  hub.site.overrides.set("*", (request, response, next) => {
    if (request.url === BASE && request.method === "GET") began ??= Date.now();
    if (!began || Date.now() > began + OUTAGE_MS) next();
    else if (failures++ % 2) response.destroy();
    else response.writeHead(502).end();
  });
  await hub.expectAnswers();
  expect(hub.notices).toEqual(["waiting"]);
  // The pauses grow.
  expect(failures).toBeLessThan(40);
});

test("an outage of refused connections is ridden out, and said once", async () => {
  let outage;
  hub.site.overrides.set(RECORD, (request, response, next) => {
    if (outage) next();
    else outage = hub.site.goDown(OUTAGE_MS);
  });
  try {
    await hub.expectAnswers(hub.url("/models/llama-q8"));
  } finally {
    await outage;
  }
  expect(hub.notices).toEqual(["waiting"]);
});

test("a host that has never answered is not waited for", async () => {
  hub.site.overrides.set("*", (request, response) => response.destroy());
  for (const model of [MODEL, hub.url("/models/llama-q8")]) {
    expect(await hub.refusal(model)).toMatchObject({ code: "model_unreadable" });
  }
});

test("when the option's patience ends, the adapter is kept", async () => {
  // The base's header is served, so that the adapter may be fetched before or after it.
  const weights = readFileSync("tests/fixtures/llama-micro/base/model.safetensors");
  const headerBytes = 8 + Number(weights.readBigUInt64LE());
  hub.site.overrides.set(BASE, (request, response, next) => {
    const from = Number(/\d+/.exec(request.headers.range ?? "0")[0]);
    if (from < headerBytes && !hub.fetched(ADAPTER).length) next();
    else response.writeHead(500).end();
  });
  expect(await hub.refusal(MODEL, { patience: 1 })).toMatchObject({
    code: "model_unreadable",
    message: expect.stringContaining("500"),
  });
  expect(hub.fetched(ADAPTER)).toHaveLength(1);

  hub.site.reset();
  await hub.expectAnswers();
  expect(hub.fetched(ADAPTER)).toEqual([]);
});

test("when the variable's patience ends, the start of the adapter is kept", async () => {
  vi.stubEnv("DECIDER_WGPU_PATIENCE", "1");
  const adapter = readFileSync("tests/fixtures/llama-micro/decider/lora/adapter_model.safetensors");
  const arrived = 20_000;
  hub.site.overrides.set(ADAPTER, (request, response, next) => {
    if (request.method === "HEAD") return next();
    if (hub.fetched(ADAPTER).length > 1) return response.writeHead(500).end();
    response.writeHead(200, { "content-length": adapter.length });
    // A client drops what it has not read when its connection is cut, so it is given time to read.
    response.write(adapter.subarray(0, arrived), () => setTimeout(() => response.destroy(), 500));
  });
  expect(await hub.refusal()).toMatchObject({ code: "model_unreadable" });

  hub.site.reset();
  await hub.expectAnswers();
  expect(hub.fetched(ADAPTER).map(({ headers }) => headers.range)).toEqual([
    expect.stringMatching(`^bytes=${arrived}-`),
  ]);
});

test("a stored model that is named by its branch answers though the Hub never replies", async () => {
  await hub.expectAnswers(`${MODEL}@main`);
  hub.site.overrides.set("*", () => undefined);
  await hub.expectAnswers(`${MODEL}@main`);
});
