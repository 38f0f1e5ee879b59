/** Calls take turns, so that a large one does not hold up the others. */

import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { expect, inject, onTestFinished, test } from "vitest";
import { Decider, noul } from "../../web/package/dist/node.js";
import { errors } from "../browser/recorded.ts";

/** No two of the questions begin alike, so together they take many passes. */
function request(count) {
  const question = (_, index) => [`q${index}`, noul(`${index} ${"Is the money late? ".repeat(4)}`)];
  const questions = Object.fromEntries(Array.from({ length: count }, question));
  return { state: "The money is late.", questions };
}

test("a small call overtakes one of 1,024 questions, and changes none of its answers", async () => {
  const decider = await Decider.load(join(inject("models"), "qwen-f32"));
  onTestFinished(() => decider.dispose());
  const alone = await decider.systemOne(request(1024));

  const finished = [];
  const ask = (count) => decider.systemOne(request(count)).finally(() => finished.push(count));
  const large = ask(1024);
  // By then the large call is under way, and far from its end.
  await sleep(alone.latency_ms / 8);
  await ask(1);
  const interrupted = await large;
  expect(finished).toEqual([1, 1024]);
  expect(interrupted.usage).toEqual(alone.usage);
  expect(Math.max(...errors(interrupted.answers, alone.answers))).toBeLessThanOrEqual(0.001);
});
