/** Validates the arguments of `Decider.load`, and turns them into the worker's settings. */

import { invalidOption } from "./errors.js";
import { host } from "./host.js";
import type { Settings } from "./protocol.js";
import type { LoadOptions } from "./types.js";

/** The most threads that the CPU module supports. */
const MAX_THREADS = 256;

export function settingsOf(model: string | URL, options: LoadOptions): Settings {
  const { device = "auto", cache = "use", quant, strictWindow = false, vision = false } = options;
  if (typeof vision !== "boolean") throw invalidOption("vision is neither true nor false");
  const { hub, token, patience, kernel, threads, activations = 8 } = options;
  if (kernel !== undefined && typeof kernel !== "string")
    throw invalidOption("kernel is not a name");
  if (patience !== undefined && !(typeof patience === "number" && patience >= 0)) {
    throw invalidOption("patience is not a number of seconds");
  }
  if (
    threads !== undefined &&
    !(Number.isInteger(threads) && threads >= 1 && threads <= MAX_THREADS)
  ) {
    throw invalidOption(`threads is not a whole number from 1 to ${MAX_THREADS}`);
  }
  if (![8, 16].includes(activations)) throw invalidOption("activations is neither 8 nor 16");
  return {
    name: String(model),
    url: urlOf(model),
    hub: resolve(hub ?? "https://huggingface.co").href.replace(/\/$/, ""),
    token: token ?? undefined,
    patience,
    device: oneOf("device", device, ["auto", "gpu", "cpu"]),
    kernel,
    threads,
    activations,
    cache: oneOf("cache", cache, ["use", "refresh", "off"]),
    quant: quant ? oneOf("quant", quant, ["f32", "q8", "q4"]) : undefined,
    strictWindow: Boolean(strictWindow as unknown),
    vision,
  };
}

/** The model's absolute URL, if it has one. Only `mini`, `starter` and Hub ids load without one. */
function urlOf(model: string | URL): string | undefined {
  try {
    // In `FILE.gguf#NAME`, NAME is the decider. Node would escape the `#` as part of the file's path.
    const [, file, decider] = /^(.*?\.gguf)(#.*)$/i.exec(String(model)) ?? [];
    return file && decider ? resolve(file).href + decider : resolve(model).href;
  } catch {
    return undefined;
  }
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
