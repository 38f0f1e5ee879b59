/** Compiled, not run. */

import * as sdk from "@typesafe-ai/sdk";
import { choice, Decider, noul, score, type Answer, type NoulAnswer } from "decider-wgpu";
import { DeciderGate } from "decider-wgpu/strands";
import { expectTypeOf } from "vitest";

const decider = await Decider.load("starter");
const questions = {
  urgent: noul("Is it urgent?"),
  team: choice("Which team?", { billing: null, sales: "quotes" }),
  ordered: choice("Which?", new Map<"10" | "2", null>()),
  mood: score("How upset?", ["calm", "annoyed", "furious"]),
  unknown: score("How much?", [] as string[]),
  theirs: sdk.choice("Which?", { a: null, b: null }),
};
const { answers } = await decider.systemOne({ state: { ticket: ["text", 1] }, questions });

expectTypeOf(answers.urgent).toEqualTypeOf<NoulAnswer>();
expectTypeOf(answers.team.choice).toEqualTypeOf<"billing" | "sales">();
expectTypeOf(answers.team.probabilities).toEqualTypeOf<Record<"billing" | "sales", number>>();
expectTypeOf(answers.ordered.choice).toEqualTypeOf<"10" | "2">();
expectTypeOf(answers.mood.probabilities).toEqualTypeOf<Record<"0" | "1" | "2", number>>();
expectTypeOf(answers.unknown.probabilities).toEqualTypeOf<Record<string, number>>();
expectTypeOf(answers.theirs.choice).toEqualTypeOf<"a" | "b">();
expectTypeOf<keyof typeof answers>().toEqualTypeOf<keyof typeof questions>();

const many = await decider.systemOneMany({ states: ["a", "b"], questions });
expectTypeOf(many[0]!.answers).toEqualTypeOf(answers);
expectTypeOf((await decider.systemOne("{}")).answers.any).toEqualTypeOf<Answer | undefined>();

// @ts-expect-error: a number is no state
await decider.systemOne({ state: 7, questions });

await decider.systemOne({ questions });
const images = [
  new Blob(),
  new Uint8Array(),
  "data:",
  new ImageData(1, 1),
  new OffscreenCanvas(1, 1),
];
await decider.systemOne({ images, questions });
// @ts-expect-error: an address is no image
await decider.systemOne({ images: [new URL("https://example.com")], questions });

const client = new sdk.TypeSafeClient({ apiKey: "unused", fetch: decider.fetch });
const { urgent, team, mood } = questions;
const theirs = await client.systemOne({ state: "s", questions: { urgent, team, mood } });
expectTypeOf(theirs.answers.team.choice).toEqualTypeOf<"billing" | "sales">();

const rule = { below: 0.5, action: "deny", message: "No." } as const;
const gate = { decider, gates: ["send"], questions, onFailure: "deny" } as const;
new DeciderGate({ ...gate, rules: [{ ...rule, question: "urgent" }] });
// @ts-expect-error: the rule names a question that is not asked
new DeciderGate({ ...gate, rules: [{ ...rule, question: "other" }] });
