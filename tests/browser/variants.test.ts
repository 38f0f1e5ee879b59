/**
 * The variants of the matrix product, in both browsers' shader compilers. A load checks an f16
 * variant and its f32 twin on ragged shapes, the gated store and a split product, so three loads
 * cover all six.
 */

import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { afterAll, beforeAll, expect, inject, onTestFinished, test } from "vitest";
import { startFirefox } from "./firefox.js";
import { replay, TOLERANCE, under } from "./recorded.ts";
import { ask, load, openSite } from "./site.js";

const KERNELS = ["wide-f16", "rolled-f16", "unrolled-f16"];
const recorded = under("llama", "plain/").slice(0, 1);
const tolerance = { max: TOLERANCE.q8.max, mean: TOLERANCE.q8.max };
let site;
beforeAll(async () => {
  site = await openSite(inject("models"), { webgpu: true });
});
afterAll(() => site.close());

test.each(KERNELS)("%s gives the reference's answer in Chromium", async (kernel) => {
  const page = await site.open();
  expect(await load(page, "llama-q8", { device: "gpu", kernel })).toMatchObject({ kernel });
  await replay(recorded, tolerance, (body) => ask(page, body));
});

test("each gives the reference's answer in Firefox", async () => {
  site.overrides.set(
    "/firefox",
    `<meta charset="utf-8"><script type="module">
    async function run() {
      const { Decider } = await import("/package/dist/index.js");
      const results = [];
      for (const kernel of ${JSON.stringify(KERNELS)}) {
        const decider = await Decider.load("/models/llama-q8", { device: "gpu", kernel });
        const response = await decider.systemOne(${JSON.stringify(recorded[0].body)});
        results.push({ device: decider.device, response });
        await decider.dispose();
      }
      return results;
    }
    fetch("/report", { method: "POST", body: JSON.stringify(await run().catch(String)) });
  </script>`,
  );
  const reported = new Promise((resolve) =>
    site.overrides.set("/report", (request, response) =>
      resolve(text(request).finally(() => response.end())),
    ),
  );
  const home = mkdtempSync(join(tmpdir(), "decider-firefox-"));
  const { ended, close } = await startFirefox(
    home,
    [`${site.origin}/firefox`],
    { "dom.webgpu.enabled": true, "gfx.webgpu.ignore-blocklist": true },
    process.env.WEBGPU_FIREFOX,
  );
  onTestFinished(async () => {
    await close();
    rmSync(home, { recursive: true, maxRetries: 5 });
  });
  const results = JSON.parse(await Promise.race([reported, ended.then(() => '"Firefox ended"')]));
  expect(results).toMatchObject(KERNELS.map((kernel) => ({ device: { kind: "gpu", kernel } })));
  for (const { response } of results) await replay(recorded, tolerance, () => response);
});
