"""Labelled questions, and the pools of source rows that they are drawn from."""

import re
import zlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from random import Random
from typing import Any, TypeVar

Row = TypeVar("Row")
State = str | dict[str, Any] | list[Any]

VALIDATION_PERCENT = 6
JSON_STATE_SHARE = 0.08


@dataclass(frozen=True)
class Example:
    """A question in wire format, with the target probability of each option in prompt order.

    A yes/no question may name the `trait` that it asks about. It is `negated` when it asks for the
    absence of something, as "Is this civil?" does: one sentence can make the answer no.
    """

    question: dict[str, Any]
    target: tuple[float, ...]
    trait: str | None = None
    negated: bool = False

    @property
    def kind(self) -> str:
        return str(self.question["type"])

    @property
    def answer(self) -> int:
        return self.target.index(max(self.target))


@dataclass(frozen=True)
class Case:
    """A state with every example asked about it: one request."""

    state: State
    examples: Sequence[Example]


@dataclass(frozen=True)
class Item:
    """A source row: its text, which decides its split, and how to make a case of it."""

    text: str
    build: Callable[[Random], Case]


@dataclass(frozen=True)
class Pool:
    """Rows of one kind. `weight` is their relative share of the states in the mix."""

    name: str
    weight: float
    items: Sequence[Item]


def items(
    rows: Iterable[Row], text: Callable[[Row], str], build: Callable[[Row, Random], Case]
) -> list[Item]:
    return [Item(text(row), partial(build, row)) for row in rows]


def generated(name: str, weight: float, build: Callable[[Random], Case]) -> Pool:
    """A pool without source rows, whose cases come from templates alone."""
    return Pool(name, weight, [Item(f"{name} {index}", build) for index in range(5000)])


def noul(instructions: str, truth: float, criteria: Mapping[str, str] | None = None) -> Example:
    question: dict[str, Any] = {"type": "noul", "instructions": instructions}
    if criteria:
        question["criteria"] = dict(criteria)
    return Example(question, (1.0 - truth, float(truth)))


def choice(rng: Random, instructions: str, options: Mapping[str, str | None], key: str) -> Example:
    """A choice whose answer is `key`, with its options in random order."""
    names = rng.sample(list(options), len(options))
    criteria = {name: options[name] for name in names}
    question = {"type": "choice", "instructions": instructions, "criteria": criteria}
    target = [0.0] * len(names)
    target[names.index(key)] = 1.0
    return Example(question, tuple(target))


def score(instructions: str, levels: Sequence[str], votes: Sequence[float]) -> Example:
    question = {"type": "score", "instructions": instructions, "criteria": list(levels)}
    return Example(question, tuple(vote / sum(votes) for vote in votes))


def near(level: int, count: int) -> list[float]:
    """Votes for one level of a rubric, with a little doubt about its neighbours."""
    return [{0: 1.0, 1: 0.08}.get(abs(index - level), 0.0) for index in range(count)]


def pick(rng: Random, alternatives: str) -> str:
    """One of the parts that `|` separates."""
    return rng.choice(alternatives.split("|"))


def present(rng: Random, text: str) -> State:
    """The text as it is, or now and then as one field of a JSON object."""
    if rng.random() >= JSON_STATE_SHARE:
        return text
    fields: list[tuple[str, Any]] = [(rng.choice(["text", "message", "body", "content"]), text)]
    if rng.random() < 0.5:
        fields.append(rng.choice([("id", rng.randrange(100)), ("author", "sam"), ("lang", "en")]))
    return dict(rng.sample(fields, len(fields)))


def fingerprint(text: str) -> str:
    """The text without case, punctuation or spacing, so that near copies compare equal."""
    return re.sub(r"[\W_]+", "", text.lower())


def percentile(text: str) -> int:
    """A number below 100 that a text and its near copies always get."""
    return zlib.crc32(fingerprint(text).encode()) % 100


def is_validation(text: str) -> bool:
    return percentile(text) < VALIDATION_PERCENT


def labels(question: Mapping[str, Any]) -> list[str]:
    """A question's option names in prompt order."""
    if question["type"] == "noul":
        return ["false", "true"]
    if question["type"] == "score":
        return [str(level) for level in range(len(question["criteria"]))]
    return list(question["criteria"])
