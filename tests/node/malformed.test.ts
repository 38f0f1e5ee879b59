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

test("a panic fails the call that caused it, and the next call works", async () => {
  // The table has 240 empty entries, so only the first byte of an emoji lies beyond it.
  const table = Buffer.alloc(4 + 4 * 240);
  table.writeUInt32LE(4 * 240);
  const normalizer = { type: "Precompiled", precompiled_charsmap: table.toString("base64") };
  const decider = await hub.load(withTokenizer({ normalizer }));
  onTestFinished(() => decider.dispose());
  const about = (state) => ({ state, questions: { q: { type: "noul", instructions: "Is it?" } } });
  const { answers } = await decider.systemOne(about("late"));
  for (const method of ["systemOne", "countTokens"]) {
    await expect(decider[method](about("🙂"))).rejects.toMatchObject({ code: "invalid_model" });
    expect((await decider.systemOne(about("late"))).answers).toEqual(answers);
  }
});
