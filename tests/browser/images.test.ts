/** Images in every form that the package takes, and a tower that is fetched only for them. */

import { afterAll, beforeAll, beforeEach, expect, inject, test, vi } from "vitest";
import { errors, named, pictured, replay, TOLERANCE, under } from "./recorded.ts";
import { ask, call, damage, load, manifestOf, openSite } from "./site.js";

const [TEXT, SQUARE] = ["text/no-image", "png/square"].map((name) => named(name, "vision"));
const HUB = { hub: "/hub", quant: "f32" };

let site, tower, towerUrl;
beforeAll(async () => {
  site = await openSite(inject("models"), { webgpu: false });
  [tower] = manifestOf(inject("models"), "vision-f32").vision_records;
  towerUrl = `/models/vision-f32/${tower.file}`;
});
beforeEach(() => site.reset());
afterAll(() => site.close());

async function loaded(model = "vision-f32", options = {}) {
  const page = await site.open();
  expect(await load(page, model, options)).toMatchObject({ kind: "cpu" });
  return page;
}
const expectAnswers = (page, ...recorded) =>
  replay(recorded, TOLERANCE.f32, (body) => ask(page, body));
const towerFetches = () => site.requests.filter(({ url }) => url === towerUrl).length;

test("base64 and data URIs give the reference's answers, and its refusals", async () => {
  const page = await loaded();
  await expectAnswers(page, ...under("vision", "text/", "png/", "refused/"));
  await replay(under("vision", "jpeg/"), TOLERANCE.jpeg, (body) => ask(page, body));
});

test.each([
  ["Blob", "png/two"],
  ["Blob", "png/transparent"],
  ["File", "jpeg/rotated"],
  ["Uint8Array", "png/square"],
  ["ArrayBuffer", "png/thin"],
  ["ImageBitmap", "png/non-square"],
  ["ImageData", "png/two"],
  ["HTMLCanvasElement", "png/other-square"],
  ["OffscreenCanvas", "png/enlarged"],
])("%s gives the reference's answer to %s", async (kind, name) => {
  const { recorded, request, files } = pictured(name);
  const inPage = async ([kind, request, files]) => {
    const make = async (numbers) => {
      const bytes = Uint8Array.from(numbers);
      const blob = new Blob([bytes]);
      const bitmap = await createImageBitmap(blob);
      const { width, height } = bitmap;
      const canvases = {
        HTMLCanvasElement: Object.assign(document.createElement("canvas"), { width, height }),
        OffscreenCanvas: new OffscreenCanvas(width, height),
      };
      for (const canvas of Object.values(canvases)) canvas.getContext("2d").drawImage(bitmap, 0, 0);
      return {
        ...canvases,
        Blob: blob,
        File: new File([bytes], "a name that says nothing"),
        // A view of part of a buffer.
        Uint8Array: Uint8Array.from([0, ...numbers, 0]).subarray(1, -1),
        ArrayBuffer: bytes.buffer,
        ImageBitmap: bitmap,
        ImageData: canvases.OffscreenCanvas.getContext("2d").getImageData(0, 0, width, height),
      }[kind];
    };
    const images = await Promise.all(files.map(make));
    const response = window.decider.systemOne({ ...request, images });
    // The caller is free to reuse each at once.
    for (const image of images) {
      image.close?.();
      image.getContext?.("2d").reset();
      (image.data ?? image).fill?.(0);
    }
    return response;
  };
  const page = await loaded();
  await replay([recorded], TOLERANCE[name.startsWith("jpeg") ? "jpeg" : "f32"], () =>
    page.evaluate(inPage, [kind, request, files.map((file) => [...file])]),
  );
});

test("pixels cross as they are, and translucent ones answer as their PNG does", async () => {
  const page = await loaded();
  const { state, questions } = JSON.parse(SQUARE.body);
  const inPage = async (request) => {
    const canvas = new OffscreenCanvas(70, 50);
    const context = canvas.getContext("2d");
    const bytes = Uint8ClampedArray.from({ length: 4 * 70 * 50 }, (_, at) => (at * at) % 251);
    context.putImageData(new ImageData(bytes, 70, 50), 0, 0);
    const images = [await canvas.convertToBlob(), canvas, context.getImageData(0, 0, 70, 50)];

    const sent = [];
    const { postMessage } = Worker.prototype;
    Worker.prototype.postMessage = function (message) {
      const part = message.parts?.get("0");
      if (part) sent.push(part.rgba ? [part.width, part.height, part.rgba.length] : "file");
      postMessage.call(this, message);
    };
    const ask = (image) => window.decider.systemOne({ ...request, images: [image] });
    const answers = [];
    for (const image of images) answers.push((await ask(image)).answers);
    const { message } = await ask(new OffscreenCanvas(4097, 4096)).catch((error) => error);
    return { sent, answers, message };
  };
  const { sent, answers, message } = await page.evaluate(inPage, { state, questions });
  expect(sent).toEqual(["file", [70, 50, 14_000], [70, 50, 14_000]]);
  for (const found of answers.slice(1)) {
    expect(Math.max(...errors(found, answers[0]))).toBeLessThanOrEqual(TOLERANCE.f32.max);
  }
  expect(message).toBe("images.0: it has 4097 × 4096 pixels, and 1 to 16777216 are accepted");
});

test("what is no image is a RequestError that names it, and fetches no tower", async () => {
  const page = await loaded();
  const { state, questions, images } = JSON.parse(SQUARE.body);
  site.overrides.set("/square", pictured("png/square").files[0]);
  const refusals = await page.evaluate(
    async ([request, good]) => {
      const [foreign, tainted] = [new Image(), document.createElement("canvas")];
      foreign.src = `http://localhost:${location.port}/square`;
      await foreign.decode();
      tainted.getContext("2d").drawImage(foreign, 0, 0);
      const bad = [
        null,
        7,
        foreign,
        tainted,
        new OffscreenCanvas(0, 0),
        new Blob(["text"]),
        foreign.src,
      ];
      const calls = [
        ...bad.map((image) => window.decider.systemOne({ ...request, images: [good, image] })),
        window.decider.systemOne({ ...request, images: good }),
        window.decider.systemOneMany({ ...request, states: ["a"], images: [good] }),
        window.decider.systemOne({ ...request, images: [new Uint8Array(66 << 20)] }),
      ];
      const outcomes = await Promise.allSettled(calls);
      return outcomes.map(({ reason }) => `${reason?.name} ${reason?.code} ${reason?.path}`);
    },
    [{ state, questions }, images[0]],
  );
  expect(refusals).toEqual([
    ...Array(7).fill("RequestError invalid_request images,1"),
    ...Array(2).fill("RequestError invalid_request images"),
    "RequestError request_too_large ",
  ]);
  expect(towerFetches()).toBe(0);
});

test("the tower is fetched for the first image, once, and is then stored", async () => {
  const page = await loaded();
  const inspect = (options) => call(page, "inspect", "/models/vision-f32", options);
  await expectAnswers(page, TEXT);
  expect(await page.evaluate((body) => window.decider.countTokens(body), SQUARE.body)).toEqual({
    input_tokens: SQUARE.usage.input_tokens,
  });
  expect(await page.evaluate(() => window.decider.verify())).toMatchObject({ passed: true });
  expect([await inspect(), await inspect({ vision: true }), towerFetches()]).toMatchObject([
    { cached: true },
    { cached: false, downloadBytes: tower.size },
    0,
  ]);

  const mixed = [TEXT, SQUARE, TEXT, named("png/other-square", "vision")];
  const responses = await page.evaluate(
    (bodies) => Promise.all(bodies.map((body) => window.decider.systemOne(body))),
    mixed.map(({ body }) => body),
  );
  await replay(mixed, TOLERANCE.f32, () => responses.shift());
  expect(await page.evaluate(() => window.progress.at(-1))).toEqual({
    phase: "download",
    loaded: tower.size,
    total: tower.size,
  });

  await load(page, "vision-f32");
  await expectAnswers(page, SQUARE);
  expect([await inspect({ vision: true }), towerFetches()]).toMatchObject([{ cached: true }, 1]);
});

test("with vision it is fetched by the load, and a damaged one heals", async () => {
  const page = await loaded("vision-f32", { vision: true });
  const { loaded: arrived, total } = await page.evaluate(() => window.progress.at(-1));
  expect([towerFetches(), arrived]).toEqual([1, total]);
  await damage(page, tower.size);
  await load(page, "vision-f32");
  await expectAnswers(page, SQUARE);
  expect(await page.evaluate(() => window.notices)).toMatchObject([{ code: "repaired" }]);
});

test("a tower that cannot be fetched fails its own call, and is tried again by the next", async () => {
  const page = await loaded();
  site.overrides.set(towerUrl, (request, response) => response.writeHead(404).end());
  expect(await ask(page, SQUARE.body)).toMatchObject({ code: "model_unreadable" });
  await expectAnswers(page, TEXT);
  site.reset();
  await expectAnswers(page, SQUARE);
});

test("an abort while the tower is awaited hangs up, and frees the model for text", async () => {
  const page = await loaded();
  let hungUp = false;
  site.overrides.set(towerUrl, (request, response) => {
    response.on("close", () => (hungUp = true));
    void page.evaluate(() => window.stop.abort());
  });
  const outcome = await page.evaluate((body) => {
    window.stop = new AbortController();
    return window.decider.systemOne(body, window.stop).catch((error) => error.name);
  }, SQUARE.body);
  expect(outcome).toBe("AbortError");
  await vi.waitFor(() => expect(hungUp).toBe(true), 60_000);
  await expectAnswers(page, TEXT);
  expect(towerFetches()).toBe(1);
});

test("a tower that is too large is refused before its download, and text goes on", async () => {
  const manifest = manifestOf(inject("models"), "vision-f32");
  manifest.vision_records[0].size = 4e9;
  site.overrides.set("/models/vision-f32/manifest.json", JSON.stringify(manifest));
  const page = await loaded();
  const refusal = { code: "model_too_large", message: expect.stringMatching(/4\.0 GB.*3\.4 GB/) };
  expect(await ask(page, SQUARE.body)).toMatchObject(refusal);
  await expectAnswers(page, TEXT);
  expect(await load(page, "vision-f32", { vision: true })).toMatchObject(refusal);
  expect(towerFetches()).toBe(0);
});

test("a checkpoint gains its tower with vision, and keeps its other records", async () => {
  const page = await loaded("vision/decider", HUB);
  const ranges = () => new Set(site.requests.map(({ headers }) => headers.range).filter(Boolean));
  const expectRefusal = async () => {
    expect(await page.evaluate(() => window.decider.model.vision)).toBe(false);
    expect(await ask(page, SQUARE.body)).toMatchObject({
      code: "invalid_request",
      path: ["images"],
      message: expect.stringContaining("`vision: true`"),
    });
  };
  await expectRefusal();
  const forText = ranges();

  site.reset();
  await load(page, "vision/decider", { ...HUB, vision: true });
  await expectAnswers(page, TEXT, SQUARE);
  // Only the two that read the header are asked for again.
  expect([...ranges()].filter((range) => forText.has(range))).toHaveLength(2);

  site.reset();
  await load(page, "vision/decider", HUB);
  await expectRefusal();
  await load(page, "vision/decider", { ...HUB, vision: true });
  await expectAnswers(page, SQUARE);
  expect(site.requests.filter(({ url }) => url.startsWith("/hub/"))).toEqual([]);
});

test.each(["qwen-q8", "micro/decider", "gemma/decider"])(
  "%s has no tower to use, and says so before any weights are fetched",
  async (model) => {
    const page = await site.open();
    expect(await load(page, model, { vision: true })).toMatchObject({
      code: "invalid_option",
      message: expect.stringContaining("no vision tower"),
    });
    const weights = ({ method, url }) => method === "GET" && /\.(bpk|safetensors)$/.test(url);
    expect(site.requests.filter(weights)).toEqual([]);
    await load(page, model);
    const { message, path } = await ask(page, SQUARE.body);
    expect([path, message]).toEqual([["images"], expect.stringMatching(/text only$/)]);
  },
);

test("decider.fetch takes a form, and refuses a faulty one as the server does", async () => {
  const page = await loaded();
  const { recorded, request, files } = pictured("png/empty-state");
  const post = (json, names) =>
    page.evaluate(
      async ([json, names, file]) => {
        const body = new FormData();
        if (json) body.append("request", JSON.stringify(json));
        for (const name of names) body.append(name, new Blob([Uint8Array.from(file)]));
        const response = await window.decider.fetch("/v1/systemone", { method: "POST", body });
        return { status: response.status, ...(await response.json()) };
      },
      [json, names, [...files[0]]],
    );
  const listed = { ...request, images: [{ part: "a" }] };
  const assets = { ...request, state: "photo", assets: { photo: { type: "image", part: "a" } } };
  for (const json of [listed, assets])
    await replay([recorded], TOLERANCE.f32, () => post(json, ["a"]));
  expect([
    await post(listed, []),
    await post(listed, ["a", "b"]),
    await post(listed, ["a", "a"]),
    await post(null, ["a"]),
  ]).toMatchObject([
    { status: 422, detail: [{ loc: ["body", "images", "0"] }] },
    { status: 422, message: expect.stringContaining('"b"') },
    { status: 400, message: expect.stringContaining("two parts") },
    { status: 400, message: expect.stringContaining("`request`") },
  ]);
  const health = await page.evaluate(async () => (await window.decider.fetch("/health")).json());
  expect(health.vision).toBe(true);
});
