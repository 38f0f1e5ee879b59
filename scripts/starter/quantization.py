"""Compares servers of quantized weights with one of `f32`, on questions from the unseen sets."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from random import Random
from statistics import fmean

from . import client, unseen
from .examples import Case, choice, noul, score
from .metrics import Prediction

STATES_PER_SET = 50
QUESTIONS_PER_STATE = 5
# Extra questions for every state. Only agreement is measured, so their labels mean nothing.
OTHERS = (
    noul("Is the writer annoyed?", False),
    noul("Does this ask for something?", False),
    noul("Is this offensive?", False),
    score("How positive is it?", ("negative", "mixed", "positive"), (0, 1, 0)),
    score("How pressing is this?", ("not at all", "very"), (1, 0)),
    choice(Random(0), "What is it?", dict.fromkeys(("complaint", "request", "chat")), "chat"),
)


def cases(data: Path) -> list[Case]:
    rng = Random(unseen.SEED)
    sets = (unseen.banking77, unseen.convabuse, unseen.youtube_spam, unseen.opposites)
    return [
        Case(
            own.state, [*own.examples, *rng.sample(OTHERS, QUESTIONS_PER_STATE - len(own.examples))]
        )
        for rows in sets
        for own in rows(data, STATES_PER_SET)
    ]


def row(name: str, exact: Sequence[Prediction], found: Sequence[Prediction]) -> str:
    """A question's error is the largest difference in any of its probabilities."""
    pairs = [(a.probabilities, b.probabilities) for a, b in zip(exact, found, strict=True)]
    errors = [max(abs(p - q) for p, q in zip(a, b, strict=True)) for a, b in pairs]
    changed = sum(a.index(max(a)) != b.index(max(b)) for a, b in pairs)
    return f"| {name} | {len(pairs)} | {fmean(errors):.4f} | {max(errors):.3f} | {changed} |"


def compare(data: Path, exact_port: int, ports: Mapping[str, int]) -> None:
    asked = cases(data)

    def answers(port: int) -> list[Prediction]:
        return [prediction for case in asked for prediction in client.ask(port, case)]

    exact = answers(exact_port)
    print("| Weights | Questions | Mean error | Largest error | Answers changed |")
    print("| --- | --- | --- | --- | --- |")
    for name, port in ports.items():
        print(row(name, exact, answers(port)), flush=True)
