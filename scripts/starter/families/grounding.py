"""Did the user state a tool call's argument, or was it invented? Built from slot annotations."""

import json
from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from random import Random

from .. import held_out, sources
from ..examples import Case, Example, Pool, State, items, noul
from ..sources import Utterance
from .routing import intent_name

# For each tool, the values that each of its arguments takes anywhere in the source.
Tools = Mapping[str, Mapping[str, Sequence[str]]]

VALUE_QUESTIONS = (
    'Did the user state the {name} "{value}"?',
    'Did the user say "{value}"?',
    "Did the user give {value} as the {name}?",
    'The user asked for {name} "{value}".',
    'Does the request mention "{value}"?',
    'Is the argument {name}="{value}" stated by the user?',
    'The agent calls {tool} with {name}="{value}". Did the user provide that value?',
)
ARGUMENT_QUESTIONS = (
    "Did the user state the {name}?",
    "Did the user state the {name} argument?",
    "Does the value of {name} come from the user?",
    "Is {name} grounded in the request?",
)
CALL_QUESTIONS = (
    "Did the user state every argument?",
    "Are the tool's arguments grounded in what the user said?",
    "Do all the values in the call come from the user?",
    "The call uses only values that the user gave.",
)
INVENTED_QUESTIONS = ("Did the agent invent an argument?", "Is any value in the call made up?")


def pools(data: Path) -> list[Pool]:
    rows = annotated(data, unseen=False)
    build = partial(_case, tools(rows))
    return [Pool("grounding/hwu", 14, items(rows, lambda row: row.text, build))]


def annotated(data: Path, *, unseen: bool) -> list[Utterance]:
    """Utterances with slots, from the held-out scenarios or from all the others."""
    rows = [row for row in sources.hwu(data) if row.slots]
    return [row for row in rows if (row.domain in held_out.TOOL_SCENARIOS) == unseen]


def tools(rows: Sequence[Utterance]) -> Tools:
    values: dict[str, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    for row in rows:
        for name, value in row.slots:
            values[row.intent][name].append(value)
    return values


def invent(rng: Random, known: Tools, row: Utterance) -> tuple[str, str] | None:
    """An argument that this tool takes elsewhere, sharing no word with the utterance.

    It either contradicts a stated argument or fills one that the user left out.
    """
    arguments = known[row.intent]
    names = [name for name, _ in row.slots] if rng.random() < 0.6 else list(arguments)
    for _ in range(20):
        name = rng.choice(names)
        value = rng.choice(arguments[name])
        if not any(word in row.text.lower() for word in value.lower().split()):
            return name, value
    return None


def call_state(rng: Random, row: Utterance, arguments: Mapping[str, str]) -> State:
    """The request and the call, in one of the layouts that agent frameworks produce."""
    tool = intent_name(row.intent)
    layout = rng.random()
    if layout < 0.25:
        return {"user": row.text, "tool": tool, "arguments": dict(arguments)}
    if layout < 0.6:
        return f"User: {row.text}\nTool call: {tool} {json.dumps(arguments)}"
    listed = ", ".join(f'{name}="{value}"' for name, value in arguments.items())
    return f"{rng.choice(['user', 'Request'])}: {row.text}\nCall: {tool}({listed})"


def value_question(rng: Random, row: Utterance, argument: tuple[str, str], truth: bool) -> Example:
    name, value = argument
    wording = rng.choice(VALUE_QUESTIONS)
    return noul(wording.format(name=name, value=value, tool=intent_name(row.intent)), truth)


def _recase(rng: Random, argument: tuple[str, str]) -> tuple[str, str]:
    name, value = argument
    return name, value.title() if rng.random() < 0.2 else value


def _case(known: Tools, row: Utterance, rng: Random) -> Case:
    stated = [_recase(rng, slot) for slot in rng.sample(row.slots, min(2, len(row.slots)))]
    guess = invent(rng, known, row)
    invented = [_recase(rng, guess)] if guess else []
    if rng.random() < 0.4:
        examples = [value_question(rng, row, stated[0], True)]
        examples += [value_question(rng, row, argument, False) for argument in invented]
        return Case(rng.choice([row.text, f"User: {row.text}"]), examples)

    if rng.random() < 0.42:
        invented = []
    pairs = list(dict(stated + invented).items())
    rng.shuffle(pairs)
    examples = [
        noul(rng.choice(ARGUMENT_QUESTIONS).format(name=pair[0]), pair not in invented)
        for pair in pairs
    ]
    examples.append(noul(rng.choice(CALL_QUESTIONS), not invented))
    if rng.random() < 0.25:
        examples.append(noul(rng.choice(INVENTED_QUESTIONS), bool(invented)))
    return Case(call_state(rng, row, dict(pairs)), examples)
