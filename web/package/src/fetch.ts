/** The native server's routes and error shapes, on a model in this page. */

import { DeciderError, messageOf, RequestError } from "./errors.js";
import { host } from "./host.js";
import type { Form } from "./images.js";
import type { Description } from "./protocol.js";

export interface Served extends Description {
  answer(form: Form, signal: AbortSignal): Promise<object>;
}

export async function fetchFrom(
  served: Served,
  input: RequestInfo | URL,
  init?: RequestInit,
): Promise<Response> {
  // Nothing is sent to localhost. It is only a base, because a Request's URL must be absolute.
  const request = new Request(
    input instanceof Request ? input : new URL(input, "http://localhost"),
    init,
  );
  // In Node, `request.signal` stops following `init.signal` once the Request is garbage collected.
  const signal = init?.signal ?? request.signal;
  signal.throwIfAborted();
  const route = `${request.method} ${new URL(request.url).pathname}`;
  if (/^GET .*\/v1\/models$/.test(route)) return reply(200, models(served));
  if (/^GET .*\/health$/.test(route)) return reply(200, health(served));
  if (!/^POST .*\/v1\/systemone$/.test(route)) return refusal(404, "not_found", "no such route");
  try {
    return reply(200, await served.answer(await read(request), signal));
  } catch (error) {
    signal.throwIfAborted();
    return refusalOf(error);
  }
}

function models({ model: { name, quant, releaseDate } }: Description): object {
  const description = `${name} at ${quant}, run by decider-wgpu`;
  return { models: [{ name, description, release_date: releaseDate }] };
}

function health({ model: { name, maxLength, vision, quant, id }, device }: Description): object {
  const about = { model: name, max_length: maxLength, device: device.kind, vision, quant };
  return { status: "ok", ...about, model_id: id };
}

/** TypeSafe's SDKs send the JSON as the part `request`, and each image as a part of its own. */
async function read(request: Request): Promise<Form> {
  const encoding = request.headers.get("content-encoding") ?? "identity";
  const type = request.headers.get("content-type") ?? "";
  const sent = await request.blob();
  const body = encoding === "identity" ? sent : await host.decompress(sent, encoding);
  const files = new Map<string, Blob>();
  if (!/^multipart\//i.test(type)) return { body: await body.text(), images: files };

  const form = await new Response(body, { headers: { "content-type": type } }).formData();
  for (const [name, part] of form) {
    if (files.has(name)) throw new Error(`it has two parts named \`${name}\``);
    if (typeof part === "string" && name !== "request") {
      throw new Error(`the part \`${name}\` needs a filename, or its bytes are read as text`);
    }
    files.set(name, new Blob([part]));
  }
  const json = files.get("request");
  if (!json) throw new Error("it has no part named `request`");
  files.delete("request");
  return { body: await json.text(), images: files };
}

function refusalOf(error: unknown): Response {
  if (!(error instanceof DeciderError)) {
    return refusal(400, "unreadable_body", `the body cannot be read: ${messageOf(error)}`);
  }
  const { code, message, path } = error;
  if (code === "request_too_large") return refusal(413, code, message);
  if (code === "window_exceeded" && !path.length)
    return refusal(400, "max_tokens_exceeded", message);
  if (!(error instanceof RequestError))
    return refusal(code === "non_finite" ? 500 : 503, code, message);
  const msg = message.replace(`${path.join(".")}: `, "");
  return reply(422, { detail: [{ loc: ["body", ...path], msg, type: code }], message });
}

function refusal(status: number, error_type: string, message: string): Response {
  return reply(status, { detail: { error_type, message }, message });
}

function reply(status: number, body: unknown): Response {
  const id = `req_${Math.random().toString(16).slice(2)}`;
  return Response.json(body, { status, headers: { "x-typesafe-request-id": id } });
}
