/** From the arguments of `Decider.load` to what the worker needs. */

import { invalidOption } from "./errors.js";
import { host } from "./host.js";
import type { Settings, Source } from "./protocol.js";
import type { LoadOptions } from "./types.js";

const HUB_ID = /^([\w-][\w.-]*\/[\w-][\w.-]*)(?:@(.+))?$/;

export function settingsOf(model: string | URL, options: LoadOptions): Settings {
  const { device = "auto", cache = "use", quant, strictWindow = false, vision = false } = options;
  if (typeof vision !== "boolean") throw invalidOption("vision is neither true nor false");
  return {
    source: sourceOf(model, options),
    device: oneOf("device", device, ["auto", "gpu", "cpu"]),
    cache: oneOf("cache", cache, ["use", "refresh", "off"]),
    quant: quant && oneOf("quant", quant, ["f32", "q8", "q4"]),
    strictWindow,
    vision,
  };
}

function sourceOf(model: string | URL, options: LoadOptions): Source {
  const hub = resolve(options.hub ?? "https://huggingface.co").href.replace(/\/$/, "");
  if (model === "starter") return { kind: "starter", hub, token: options.token };
  const [, id, revision] = (typeof model === "string" && HUB_ID.exec(model)) || [];
  if (id && !id.endsWith("/manifest.json")) {
    return { kind: "hub", hub, id, revision, token: options.token };
  }
  const url = resolve(model);
  url.pathname = url.pathname.replace(/\/?$|\/manifest\.json$/, "/manifest.json");
  url.hash = "";
  return { kind: "folder", url: url.href };
}

export function resolve(address: string | URL): URL {
  try {
    if (address instanceof URL || (typeof address === "string" && address)) {
      return host.resolve(address);
    }
  } catch {
    // Reported below.
  }
  throw invalidOption(`"${String(address)}" is not a URL`);
}

function oneOf<Value extends string>(name: string, value: Value, known: NoInfer<Value>[]): Value {
  if (known.includes(value)) return value;
  throw invalidOption(`${name} is "${value}"; use ${known.join(", ")}`);
}
