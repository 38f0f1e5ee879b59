/** The gate and the routing strategy, inside a real Agent with a scripted language model. */

import { Agent, FunctionTool, ModelRouter, RoutingCandidate } from "@strands-agents/sdk";
import { expect, inject, test } from "vitest";
import { Decider, noul } from "../../web/package/dist/node.js";
import { DeciderGate, DeciderStrategy } from "../../web/package/dist/strands/index.js";
import { Scripted } from "./scripted.js";

const ALARM = ["set_alarm", { time: "six am" }];
const RULES = [
  { question: "stated", below: 0.1, action: "deny", message: "Invented." },
  { question: "stated", below: 0.4, action: "guide", message: "Ask for the time." },
  { question: "stated", below: 0.7, action: "confirm", message: "Set this alarm?" },
];
const saying = (noul, more = {}) => ({
  states: [],
  async systemOne({ state }) {
    this.states.push(state);
    return { answers: { stated: { type: "noul", noul } }, ...more };
  },
});
const gateWith = (options) =>
  new DeciderGate({
    gates: ["set_alarm"],
    questions: { stated: noul("Did the user state the time?") },
    rules: RULES,
    onFailure: "deny",
    ...options,
  });

async function run(options, turns = [ALARM], request = "wake me up at six am") {
  const [ran, actions] = [[], []];
  const tools = ["set_alarm", "read_clock"].map(
    (name) => new FunctionTool({ name, description: name, callback: () => ran.push(name) }),
  );
  const gate = gateWith({ onDecision: ({ action }) => actions.push(action), ...options });
  const model = new Scripted(turns);
  const agent = new Agent({ model, tools, interventions: [gate], printer: false });
  const result = await agent.invoke(request);
  return { ran, actions, result, agent, model, transcript: JSON.stringify(agent.messages) };
}

test.each([
  [0.7, ["set_alarm"], "done"],
  [0.39, [], "GUIDANCE: [decider-gate] Ask for the time."],
  [0.05, [], "DENIED: Invented."],
])("at %d the strictest rule that matches decides", async (probability, ran, words) => {
  expect(await run({ decider: saying(probability) })).toMatchObject({
    ran,
    transcript: expect.stringContaining(words),
  });
});

test("confirm pauses the agent until a person agrees", async () => {
  const { ran, result, agent } = await run({ decider: saying(0.5) });
  expect([ran, result.stopReason, result.interrupts[0].reason]).toEqual([
    [],
    "interrupt",
    "Set this alarm?",
  ]);
  await agent.invoke([
    { interruptResponse: { interruptId: result.interrupts[0].id, response: true } },
  ]);
  expect(ran).toEqual(["set_alarm"]);
});

test("only listed tools are gated, on the user's words and the call alone", async () => {
  const decider = saying(1);
  await run({ decider }, [["read_clock", {}], ALARM]);
  expect(decider.states).toEqual([
    { user: "wake me up at six am", tool: "set_alarm", arguments: { time: "six am" } },
  ]);
});

test("guides are limited in each invocation", async () => {
  const { actions, agent, model } = await run({ decider: saying(0.2) }, [ALARM, ALARM, ALARM]);
  model.turns[model.calls] = ALARM;
  await agent.invoke("again");
  expect(actions).toEqual(["guide", "guide", "deny", "guide"]);
});

test.each([
  ["fails", { systemOne: () => Promise.reject(new Error("broken")) }, "broken"],
  ["is late", { systemOne: () => new Promise(() => undefined) }, "within 20 ms"],
  ["read only part of the state", saying(1, { truncated: { state: true } }), "too long"],
  ["leaves out an answer", saying(1, { answers: {} }), "no answer"],
])("when the decider %s, onFailure decides", async (_, decider, words) => {
  expect(await run({ decider, deadlineMs: 20 })).toMatchObject({
    ran: [],
    transcript: expect.stringContaining(words),
  });
  expect(await run({ decider, deadlineMs: 20, onFailure: "proceed" })).toMatchObject({
    ran: ["set_alarm"],
  });
});

test("the model call can be gated, and the gate's guidance is not taken for the user's", async () => {
  const options = { gates: "model", rules: RULES.slice(0, 2) };
  expect((await run({ ...options, decider: saying(0) })).model.calls).toBe(0);
  const decider = saying(0.2);
  expect((await run({ ...options, decider })).transcript).toContain("Ask for the time.");
  expect(decider.states).toEqual(["wake me up at six am", "wake me up at six am"]);
});

test("one gate's guidance is not taken for the user's by another", async () => {
  const decider = saying(1);
  const options = { gates: "model", name: "first", rules: [RULES[1]], decider: saying(0.2) };
  const tools = [new FunctionTool({ name: "set_alarm", description: "sets", callback: () => 1 })];
  const interventions = [gateWith(options), gateWith({ decider })];
  await new Agent({ model: new Scripted([ALARM]), tools, interventions, printer: false }).invoke(
    "wake me",
  );
  expect(decider.states).toMatchObject([{ user: "wake me" }]);
});

test.each([
  [{ onFailure: undefined }, "onFailure"],
  [{ gates: "set_alarm" }, "gates"],
  [{ gates: "model" }, "cannot confirm"],
  [{ rules: [{ ...RULES[0], question: "other" }] }, "not asked"],
  [{ rules: [{ ...RULES[0], option: "yes" }] }, "only true, false"],
  [{ rules: [{ ...RULES[0], atLeast: 0.5 }] }, "never match"],
  [{ rules: [{ ...RULES[0], below: 40 }] }, "from 0 to 1"],
])("a gate with %j is refused", (options, words) => {
  expect(() => gateWith(options)).toThrow(words);
});

test("the starter lets a stated time through and stops an invented one", async () => {
  const decider = await Decider.load(`${inject("models")}/starter-q8`);
  const options = { decider, deadlineMs: 300_000, rules: [{ ...RULES[1], below: 0.5 }] };
  expect((await run(options)).actions).toEqual(["proceed"]);
  expect((await run(options, [ALARM], "set an alarm for me")).actions).toEqual(["guide"]);
  decider.dispose();
});

test.each([
  ["sure", [0.8, 0.15, 0.05], [], "small"],
  ["unsure", [0.5, 0.4, 0.1], [], "medium"],
  ["unsure between the ends", [0.5, 0.1, 0.4], [], "large"],
  ["broken", undefined, [], "large"],
  ["sure of a model that fails", [1, 0, 0], [new Error("down")], "large"],
])("routing when the decider is %s", async (_, odds, turns, expected) => {
  const names = ["small", "medium", "large"];
  const systemOne = async () => {
    const probabilities = Object.fromEntries(names.map((name, index) => [name, odds[index]]));
    return {
      answers: {
        model: { type: "choice", probabilities, confidence: (3 * Math.max(...odds) - 1) / 2 },
      },
    };
  };
  const candidates = names.map(
    (name, index) => new RoutingCandidate({ name, model: new Scripted(index ? [] : turns, name) }),
  );
  const model = new ModelRouter(candidates, {
    strategy: new DeciderStrategy({ decider: { systemOne } }),
  });
  expect(String(await new Agent({ model, printer: false }).invoke("Hello"))).toBe(expected);
});
