/** The package in Node against an imitation of the Hub, with an empty cache for each test. */

import { mkdtempSync, readdirSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { afterEach, beforeEach, inject, vi } from "vitest";
import { Decider } from "../../web/package/dist/node.js";
import { replay, TOLERANCE, under } from "../browser/recorded.ts";
import { COMMIT, serve } from "../browser/site.js";

/** The micro Llama, as a checkpoint on the Hub and the paths of its large files there. */
export const MODEL = "micro/decider";
export const ADAPTER = `/hub/micro/decider/resolve/${COMMIT}/lora/adapter_model.safetensors`;
export const BASE = `/hub/micro/base/resolve/${COMMIT}/model.safetensors`;

/** Far more than a micro model needs, and far less than the five minutes of default patience. */
const DEADLINE_MS = 60_000;

/** Sets up a mock Hub for a test file. Call it once; `site` and `cache` are new for each test. */
export function useHub() {
  const hub = {
    site: undefined,
    cache: "",
    /** The codes of the latest load's notices. */
    notices: [],

    /** The Hub's address, or with a path that of another part of the site. */
    url: (path = "/hub") => hub.site.origin + path,

    load(model = MODEL, options = {}) {
      hub.notices = [];
      return Decider.load(model, {
        hub: hub.url(),
        onNotice: ({ code }) => hub.notices.push(code),
        signal: AbortSignal.timeout(DEADLINE_MS),
        ...options,
      });
    },

    /** The error of a load that should fail. */
    refusal: (model, options) =>
      hub.load(model, options).then(
        (decider) => (decider.dispose(), { code: "none", message: "it loaded" }),
        ({ code, message }) => ({ code, message }),
      ),

    /** Loads a form of the micro Llama, compares it with the reference, and returns its id. */
    async expectAnswers(model, options) {
      const decider = await hub.load(model, options);
      try {
        await replay(under("llama", "plain/"), TOLERANCE.q8, (body) => decider.systemOne(body));
        return decider.model.id;
      } finally {
        decider.dispose();
      }
    },

    /** The GET requests whose paths hold `part`. */
    fetched: (part) =>
      hub.site.requests.filter(({ method, url }) => method === "GET" && url.includes(part)),

    /** The paths of all stored files, in any folder. */
    stored: () =>
      readdirSync(hub.cache, { recursive: true, withFileTypes: true })
        .filter((entry) => entry.isFile())
        .map(({ parentPath, name }) => join(parentPath, name)),
  };

  beforeEach(async () => {
    hub.site = await serve(inject("models"));
    hub.cache = mkdtempSync(join(tmpdir(), "decider-cache-"));
    vi.stubEnv("DECIDER_WGPU_CACHE", hub.cache);
  });
  afterEach(() => {
    vi.unstubAllEnvs();
    hub.site.close();
    rmSync(hub.cache, { recursive: true, maxRetries: 5 });
  });
  return hub;
}
