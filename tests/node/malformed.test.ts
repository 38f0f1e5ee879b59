/** Files on which the tokenizer or an image decoder panics. In wasm, a panic ends the worker. */

import { cpSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, inject, onTestFinished, test } from "vitest";
import { useHub } from "./hub.ts";

const hub = useHub();

/** Puts a copy of the micro Llama on the Hub, with `parts` in its tokenizer, and returns its name. */
function withTokenizer(parts) {
  const copy = join(inject("models"), "hub/malformed");
  cpSync(join(inject("models"), "hub/micro"), copy, { recursive: true });
  onTestFinished(() => rmSync(copy, { recursive: true }));
  const file = join(copy, "decider/tokenizer.json");
  writeFileSync(file, JSON.stringify({ ...JSON.parse(readFileSync(file, "utf8")), ...parts }));
  return "malformed/decider";
}

test.each([
  { normalizer: { type: "Precompiled", precompiled_charsmap: "" } },
  { pre_tokenizer: { type: "FixedLength", length: 0 } },
])("a tokenizer with %j is an invalid model, and the next load works", async (parts) => {
  expect(await hub.refusal(withTokenizer(parts))).toEqual({
    code: "invalid_model",
    message: expect.stringContaining("the tokenizer cannot be used"),
  });
  await hub.expectAnswers();
});
