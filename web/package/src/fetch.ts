/** The native server's routes and error shapes, on a model in this page. */

import type { Decider } from "./decider.js";
import { DeciderError, messageOf, RequestError } from "./errors.js";
import { host } from "./host.js";

export async function fetchFrom(
  decider: Decider,
  input: RequestInfo | URL,
  init?: RequestInit,
): Promise<Response> {
  // Nothing is sent there. A Request only needs its URL to be absolute.
  const request = new Request(
    input instanceof Request ? input : new URL(input, "http://localhost"),
    init,
  );
  // Node forgets the link between the two signals once the Request is collected.
  const signal = init?.signal ?? request.signal;
  signal.throwIfAborted();
  const route = `${request.method} ${new URL(request.url).pathname}`;
  const { name, quant, releaseDate } = decider.model;
  if (/^GET .*\/v1\/models$/.test(route)) {
    const description = `${name} at ${quant}, run by decider-wgpu`;
    return reply(200, { models: [{ name, description, release_date: releaseDate }] });
  }
  if (!/^POST .*\/v1\/systemone$/.test(route)) return refusal(404, "not_found", "no such route");

  try {
    return reply(200, await decider.systemOne(await read(request), { signal }));
  } catch (error) {
    signal.throwIfAborted();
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
}

async function read(request: Request): Promise<string> {
  const encoding = request.headers.get("content-encoding") ?? "identity";
  const type = request.headers.get("content-type") ?? "";
  const sent = await request.blob();
  const body = encoding === "identity" ? sent : await host.decompress(sent, encoding);
  if (!type.startsWith("multipart/")) return body.text();

  const parts = [...(await new Response(body, { headers: { "content-type": type } }).formData())];
  const [name, part] = parts[0] ?? [];
  if (name !== "request" || parts.length > 1) {
    const message = "assets: this model reads text only, so the one part allowed is `request`";
    throw new RequestError({ code: "invalid_request", message, path: ["assets"] });
  }
  return new Response(part).text();
}

function refusal(status: number, error_type: string, message: string): Response {
  return reply(status, { detail: { error_type, message }, message });
}

function reply(status: number, body: unknown): Response {
  const id = `req_${Math.random().toString(16).slice(2)}`;
  return Response.json(body, { status, headers: { "x-typesafe-request-id": id } });
}
