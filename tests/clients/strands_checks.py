# Runs after the recipes for Strands Agents, which make `decisions` and `StatedTime`.
# ruff: noqa: F821
import json

from strands import Agent, tool
from strands.models import Model
from strands.types.exceptions import ContextWindowOverflowException


class Scripted(Model):
    """Calls the tool once, then ends its turn."""

    def get_config(self):
        return {}

    def update_config(self, **config):
        raise NotImplementedError

    def structured_output(self, *args, **kwargs):
        raise NotImplementedError

    async def stream(self, messages, *args, **kwargs):
        first = len(messages) == 1
        start = {"toolUse": {"name": "set_alarm", "toolUseId": "1"}} if first else {}
        call = {"toolUse": {"input": json.dumps({"time": "six am"})}}
        yield {"messageStart": {"role": "assistant"}}
        yield {"contentBlockStart": {"start": start}}
        yield {"contentBlockDelta": {"delta": call if first else {"text": "Done."}}}
        yield {"contentBlockStop": {}}
        yield {"messageStop": {"stopReason": "tool_use" if first else "end_turn"}}


def alarms_after(request):
    alarms = []

    @tool
    def set_alarm(time: str) -> str:
        """Sets an alarm."""
        alarms.append(time)
        return "set"

    gate = [StatedTime()]
    agent = Agent(model=Scripted(), tools=[set_alarm], interventions=gate, callback_handler=None)
    agent(request)
    return alarms, "Ask them" in json.dumps(agent.messages, default=str)


assert alarms_after("wake me up at six am") == (["six am"], False)
assert alarms_after("set an alarm for me") == ([], True)

try:
    asyncio.run(decisions.ask("the " * 5000, {"team": team}))
except ContextWindowOverflowException:
    pass
else:
    raise AssertionError("the overflow was not understood")
