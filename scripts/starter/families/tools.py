"""Agents' questions: which tool fits, and whether a reworded argument is what the user said."""

from collections.abc import Mapping
from functools import partial
from pathlib import Path
from random import Random

from .. import sources
from ..examples import Case, Pool, choice, generated, items, noul, pick, present
from ..sources import Utterance
from . import grounding, routing

NUMBERS = "one two three four five six seven eight nine ten eleven twelve".split()  # noqa: SIM905
MONTHS = "January February March April May June July August September".split()  # noqa: SIM905
# By argument: what a user says, and what an agent passes for it.
ALIASES = {
    "city": "New York=NYC|Los Angeles=LA|San Francisco=SF|Paris=Paris, France|Rome=Rome, Italy"
    "|London=London, UK|Tokyo=Tokyo, Japan|Boston=Boston, MA",
    "currency": "euros=EUR|dollars=USD|pounds=GBP|yen=JPY|rupees=INR",
    "language": "French=fr|German=de|Spanish=es|Italian=it|Japanese=ja",
    "person": "my mom=mother|my dad=father|Bob=bob|my boss=manager|Dr Lee=doctor lee",
    "unit": "celsius=C|fahrenheit=F|kilometres=km|miles=mi|kilos=kg",
}
REQUESTS = (
    ("set_alarm", "wake me at {time}|I need to be up by {time}|alarm for {time} on {date}"),
    ("book_table", "a table for {count} at {time}|reserve {count} seats on {date}"),
    ("get_weather", "weather in {city}|how hot is {city} in {unit}|will it rain in {city} {date}"),
    ("convert", "change {count} {currency}|how much is that in {currency}|give it in {unit}"),
    ("translate", "say it in {language}|translate the note to {language} for {person}"),
    ("send_message", "text {person} that I land at {time}|remind {person} on {date}"),
    ("book_hotel", "{count} nights in {city}|a room in {city} from {date}"),
)
CHOOSING = (
    "Which tool should be used?|Pick the best tool.|Which plugin can help?|Route the request."
)


def pools(data: Path) -> list[Pool]:
    rows = sources.lines(data, "permissive/metatool")
    described = {row["tool"]: " ".join(row["description"].split()[:14]) for row in rows}
    short = [(row["text"], row["tool"]) for row in rows if len(row["text"]) <= 170]
    sets = (sources.clinc(data), routing.routable_hwu(data))
    crowded = [
        item
        for utterances in sets
        for names in [sorted({routing.intent_name(row.intent) for row in utterances})]
        for item in items(utterances, lambda row: row.text, partial(_crowded, names))
    ]
    return [
        Pool("tools/described", 2, items(short, lambda row: row[0], partial(_tool, described))),
        Pool("tools/many-options", 2, crowded),
        generated("tools/reworded", 3.5, _reworded),
        mixed_calls(data),
    ]


def mixed_calls(data: Path) -> Pool:
    """Calls with a stated argument and an invented one, so that only the name tells the answer."""
    rows = [row for row in grounding.annotated(data, unseen=False) if len(row.text) <= 60]
    build = partial(_mixed, grounding.tools(rows))
    return Pool("tools/mixed", 10, items(rows, lambda row: row.text, build))


def _mixed(known: grounding.Tools, row: Utterance, rng: Random) -> Case:
    stated = rng.choice(row.slots)
    guesses = (grounding.invent(rng, known, row) for _ in range(5))
    invented = [guess for guess in guesses if guess and guess[0] != stated[0]][:1]
    pairs = rng.sample([stated, *invented], 1 + len(invented))
    examples = [
        noul(rng.choice(grounding.ARGUMENT_QUESTIONS).format(name=pair[0]), pair == stated)
        for pair in pairs
    ]
    return Case(grounding.call_state(rng, row, dict(pairs)), examples)


def _tool(described: Mapping[str, str], row: tuple[str, str], rng: Random) -> Case:
    text, right = row
    wrong = [name for name in rng.sample(list(described), 7) if name != right]
    options = {name: described[name] for name in (right, *wrong)}
    return Case(text, [choice(rng, pick(rng, CHOOSING), options, right)])


def _crowded(names: list[str], row: Utterance, rng: Random) -> Case:
    right = routing.intent_name(row.intent)
    options = dict.fromkeys([right, *rng.sample(names, rng.randint(12, 45))])
    example = choice(rng, rng.choice(routing.QUESTIONS), options, right)
    return Case(present(rng, row.text), [example])


def _value(rng: Random, name: str) -> tuple[str, str]:
    """A value as it is said, and as it is passed."""
    number = rng.randint(1, 11)
    said = rng.choice([NUMBERS[number - 1], str(number)])
    if name == "count":
        return said, str(number)
    if name == "time":
        suffix, hour = rng.choice([("", number), (" am", number), (" pm", number + 12)])
        return said + suffix, f"{hour:02}:00"
    if name == "date":
        month = rng.randrange(len(MONTHS))
        return f"{MONTHS[month]} {number}", f"{month + 1:02}-{number:02}"
    spoken, _, passed = pick(rng, ALIASES[name]).partition("=")
    return spoken, passed


def _reworded(rng: Random) -> Case:
    tool, requests = rng.choice(REQUESTS)
    request = pick(rng, requests)
    names = [name for name in (*ALIASES, "count", "time", "date") if f"{{{name}}}" in request]
    values = {name: _value(rng, name) for name in names}
    text = request.format(**{name: said for name, (said, _) in values.items()})
    row, name = Utterance(text, "", tool), rng.choice(names)
    while (invented := _value(rng, name)[1]) == values[name][1]:
        pass
    if rng.random() < 0.4:
        asked = ((values[name][1], True), (invented, False))
        return Case(text, [grounding.value_question(rng, row, (name, v), t) for v, t in asked])
    is_stated = rng.random() < 0.5
    arguments = {name: passed for name, (_, passed) in values.items()}
    arguments |= {} if is_stated else {name: invented}
    examples = [
        noul(rng.choice(grounding.ARGUMENT_QUESTIONS).format(name=name), is_stated),
        noul(rng.choice(grounding.CALL_QUESTIONS), is_stated),
    ]
    return Case(grounding.call_state(rng, row, arguments), examples)
