/** Real clients against the binary, through the recipes in the docs. */

import { execFileSync } from "node:child_process";
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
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
import { afterAll, beforeAll, describe, expect, inject, onTestFinished, test } from "vitest";
import { Decider } from "../../web/package/dist/node.js";
import { named, pictured, replay, TOLERANCE } from "../browser/recorded.ts";
import { snippets } from "./docs.ts";
import { startServer } from "./server.ts";

const servers = [];
afterAll(() => servers.forEach((server) => server.stop()));

async function serve(model, ...flags) {
  const server = await startServer(`${inject("models")}/${model}`, "--strict-window", ...flags);
  servers.push(server);
  return server.url;
}

describe("the recipes", () => {
  let url;
  beforeAll(async () => {
    url = await serve("starter-q8");
  });
  const recipe = (heading, language, page = "clients") =>
    snippets(`docs/${page}.md`, heading, language).replaceAll("http://127.0.0.1:8000", url);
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

  test("the request in the API's page", () => {
    const { answers } = JSON.parse(
      run("bash", [], recipe("# Requests and responses", "sh", "api")),
    );
    expect(answers).toMatchObject({ complaint: { type: "noul" }, team: { choice: "shipping" } });
  });

  test("TypeSafe's SDK for JavaScript", () => {
    expect(
      run("node", ["--input-type=module"], recipe("## TypeSafe's SDK for JavaScript", "js")),
    ).toBe("billing\n");
  });
});

test("the API's page sends an image in each way", async () => {
  const cwd = mkdtempSync(join(tmpdir(), "decider-api-"));
  onTestFinished(() => rmSync(cwd, { recursive: true }));
  writeFileSync(join(cwd, "photo.png"), pictured("png/square").files[0]);
  const input = snippets("docs/api.md", "## Images", "sh").replaceAll(
    "http://127.0.0.1:8000",
    await serve("vision-f32"),
  );
  const env = { ...process.env, NO_PROXY: "127.0.0.1" };
  const printed = execFileSync("bash", { input, cwd, env, encoding: "utf8", stdio: "pipe" });
  expect(printed.match(/"damaged":\{"type":"noul"/g)).toHaveLength(2);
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
    const png = new Image(pictured("png/square").files[0]);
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

  test("its images get the reference's answer from a model with a tower", async () => {
    const seeing = decider && (await Decider.load(`${inject("models")}/vision-f32`));
    onTestFinished(() => seeing && seeing.dispose());
    const where = seeing ? { fetch: seeing.fetch } : { baseURL: await serve("vision-f32") };
    const client = new TypeSafeClient({ apiKey: "unused", ...where });
    const { recorded, request, files } = pictured("png/empty-state");
    const image = new Image(files[0]);
    for (const subject of [{ state: [image] }, { state: "photo", assets: { photo: image } }]) {
      await replay([recorded], TOLERANCE.f32, () => client.systemOne({ ...request, ...subject }));
    }
    const cut = new Image(files[0].subarray(0, 200));
    await expect(client.systemOne({ ...request, state: [cut] })).rejects.toBeInstanceOf(
      UnprocessableEntityError,
    );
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
