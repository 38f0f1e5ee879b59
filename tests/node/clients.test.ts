/** Real clients against the binary, through the recipes in the docs. */

import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { createInterface } from "node:readline";
import {
  AuthenticationError,
  BadRequestError,
  choice,
  Image,
  noul,
  score,
  TypeSafeClient,
  UnprocessableEntityError,
} from "@typesafe-ai/sdk";
import { afterAll, beforeAll, describe, expect, inject, test } from "vitest";
import { Decider } from "../../web/package/dist/node.js";
import { named, replay, TOLERANCE } from "../browser/recorded.ts";
import { snippets } from "./docs.ts";

const servers = [];
afterAll(() => servers.forEach((server) => server.kill()));

async function serve(model, ...flags) {
  const args = [
    "serve",
    `${inject("models")}/${model}`,
    "--port",
    "0",
    "--device",
    "cpu",
    "--strict-window",
    ...flags,
  ];
  const server = spawn(process.env.DECIDER_WGPU, args, { stdio: ["ignore", "ignore", "pipe"] });
  servers.push(server);
  const [line] = await once(createInterface(server.stderr), "line");
  expect(line).toMatch(/^Serving/);
  return line.split(" ").at(-1);
}

describe("the recipes", () => {
  let url;
  beforeAll(async () => {
    url = await serve("starter-q8");
  });
  const recipe = (heading, language) =>
    snippets("docs/clients.md", heading, language).replaceAll("http://127.0.0.1:8000", url);
  const run = (program, flags, input) =>
    execFileSync(program, flags, {
      input,
      encoding: "utf8",
      env: { ...process.env, NO_PROXY: "127.0.0.1" },
    });

  test.each([
    ["## TypeSafe's SDK for Python", "typesafe_checks.py"],
    ["## Strands Agents for Python", "strands_checks.py"],
  ])("%s", (heading, checks) => {
    const program = recipe(heading, "python") + readFileSync(`tests/clients/${checks}`, "utf8");
    expect(run(process.env.CLIENTS_PYTHON, ["-"], program)).toBe("billing\n");
  });

  test("TypeSafe's SDK for JavaScript", () => {
    expect(
      run("node", ["--input-type=module"], recipe("## TypeSafe's SDK for JavaScript", "js")),
    ).toBe("billing\n");
  });
});

describe.each(["the server", "decider.fetch"])("TypeSafe's SDK on %s", (backend) => {
  let client, decider;
  const encodings = [];
  beforeAll(async () => {
    decider =
      backend === "decider.fetch" &&
      (await Decider.load(`${inject("models")}/qwen-f32`, { strictWindow: true }));
    const baseURL = decider ? undefined : await serve("qwen-f32", "--api-key", "secret");
    const send = (url, init) => {
      encodings.push(new Headers(init.headers).get("content-encoding"));
      return (decider ? decider.fetch : fetch)(url, init);
    };
    client = new TypeSafeClient({ baseURL, apiKey: "secret", fetch: send });
  });
  afterAll(() => decider && decider.dispose());

  test("it gets the reference's answers, with zstd too", async () => {
    await replay(
      ["plain/all-types", "window/two-passes"].map((name) => named(name)),
      TOLERANCE.f32,
      (body) => client.systemOne(JSON.parse(body)),
    );
    expect(encodings).toEqual([null, "zstd"]);
  });

  test("it lists the model and finds a request id", async () => {
    const { data, requestId } = await client.models.list().withResponse();
    expect(data.models ?? data).toMatchObject([{ name: "decider", release_date: "1970-01-01" }]);
    expect(requestId).toMatch(/^req_/);
  });

  test("what the reference refuses and the SDK sends is answered", async () => {
    const questions = {
      one: choice(null, { only: null }),
      levels: score("How?", [null, { a: 1 }]),
    };
    const { answers } = await client.systemOne({ state: [], questions });
    expect(answers).toMatchObject({
      one: { choice: "only", probabilities: { only: 1 } },
      levels: { legend: { 0: "", 1: { a: 1 } } },
    });
  });

  test("refusals become its error classes", async () => {
    const refusal = (state, q) =>
      client
        .systemOne({ state, questions: { q } })
        .catch((error) => [error.constructor, error.message]);
    const png = new Image(
      Uint8Array.from([0x89, 0x50, 0x4e, 0x47, 13, 10, 26, 10, ...Array(32).fill(0)]),
    );
    expect(await refusal("s", score("How?", [..."abcdefghijk"]))).toEqual([
      UnprocessableEntityError,
      expect.stringContaining("1 to 10"),
    ]);
    expect(await refusal("the ".repeat(900), noul("Is it?"))).toEqual([
      BadRequestError,
      expect.stringContaining("context window"),
    ]);
    expect(await refusal([png], noul("Is it?"))).toEqual([
      UnprocessableEntityError,
      expect.stringContaining("text only"),
    ]);
  });

  test("an abort is the SDK's abort", async () => {
    const call = client.systemOne(
      { state: "s", questions: { q: noul("Is it?") } },
      { signal: AbortSignal.abort() },
    );
    await expect(call).rejects.toMatchObject({ name: "APIUserAbortError" });
  });
});

test("a wrong key is the SDK's AuthenticationError", async () => {
  const client = new TypeSafeClient({
    baseURL: await serve("qwen-q8", "--api-key", "secret"),
    apiKey: "wrong",
  });
  await expect(client.models.list()).rejects.toBeInstanceOf(AuthenticationError);
});
