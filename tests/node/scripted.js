import { Model } from "@strands-agents/sdk";

/** A language model. Each turn is a tool call `[name, input]`, or an Error. After the last it says its name. */
export class Scripted extends Model {
  calls = 0;
  constructor(turns = [], name = "done") {
    super();
    Object.assign(this, { turns, name });
  }
  getConfig = () => ({});
  async *stream() {
    const turn = this.turns[this.calls++];
    if (turn instanceof Error) throw turn;
    yield { type: "modelMessageStartEvent", role: "assistant" };
    yield { type: "modelContentBlockStartEvent" };
    yield {
      type: "modelContentBlockDeltaEvent",
      delta: { type: "textDelta", text: turn ? "The agent's own words" : this.name },
    };
    yield { type: "modelContentBlockStopEvent" };
    if (turn) {
      yield {
        type: "modelContentBlockStartEvent",
        start: { type: "toolUseStart", name: turn[0], toolUseId: `${this.calls}` },
      };
      yield {
        type: "modelContentBlockDeltaEvent",
        delta: { type: "toolUseInputDelta", input: JSON.stringify(turn[1]) },
      };
      yield { type: "modelContentBlockStopEvent" };
    }
    yield { type: "modelMessageStopEvent", stopReason: turn ? "toolUse" : "endTurn" };
  }
}
