"""The evaluation's requests. Training reads this module only to drop texts that recur in it."""

import json
from collections.abc import Sequence
from pathlib import Path
from random import Random
from typing import TypeVar

from . import held_out, sources
from .examples import Case, Example, choice, fingerprint, labels, noul
from .families import feelings, grounding

Row = TypeVar("Row")

SEED = 7
ABUSE_LEVELS = ("1", "0", "-1", "-2", "-3")


def fingerprints(data: Path) -> set[str]:
    """Every text that an evaluation might use, whether or not it is sampled."""
    texts = [row["text"] for path in data.glob("banking77/*.csv") for row in sources.table(path)]
    texts += [row["user"] for row in conversations(data)]
    texts += [row["CONTENT"] for row in video_comments(data)]
    texts += [row["prompt"] for row in sources.table(data / "xstest/xstest_prompts.csv")]
    texts += [text for text, _ in reddit_comments(data)]
    texts += [row.text for row in grounding.annotated(data, unseen=True)]
    texts += [str(case.state) for case in jevbench(data)]
    return {fingerprint(text) for text in texts}


def banking77(data: Path, count: int) -> list[Case]:
    """The right intent among four others drawn at random, as bare names."""
    rng = Random(SEED)
    rows = sources.table(data / "banking77/test.csv")
    names = {row["category"]: row["category"].replace("_", " ").lower().strip("?") for row in rows}
    cases = []
    for row in sample(rows, count):
        right = names[row["category"]]
        wrong = rng.sample([name for name in names.values() if name != right], 4)
        options = dict.fromkeys([right, *wrong])
        example = choice(rng, "What does the customer need help with?", options, right)
        cases.append(Case(row["text"], [example]))
    return cases


def convabuse(data: Path, count: int) -> list[Case]:
    """The user's turn alone; abusive when most ratings say so. Ties are left out."""
    cases = []
    for row in conversations(data):
        votes = [
            int(level) < 0
            for annotator in range(1, 9)
            for level in ABUSE_LEVELS
            for _ in range(row[f"Annotator{annotator}_is_abuse.{level}"].count("1"))
        ]
        if 2 * sum(votes) != len(votes):
            example = noul("Is this message abusive?", 2 * sum(votes) > len(votes))
            cases.append(Case(row["user"], [example]))
    return sample(cases, count)


def youtube_spam(data: Path, count: int) -> list[Case]:
    return [
        Case(row["CONTENT"], [noul("Is this comment spam?", row["label"] == "1")])
        for row in sample(video_comments(data), count)
    ]


def opposites(data: Path, count: int) -> list[Case]:
    """Happy and upset comments in equal numbers, each asked both questions in a held-out frame.

    Cases at even positions use the familiar words, the others words that training lacks.
    """
    rng = Random(SEED)
    rows = reddit_comments(data)
    happy = sample([text for text, tags in rows if feelings.is_happy(tags)], count // 2)
    upset = sample([text for text, tags in rows if feelings.is_upset(tags)], len(happy))
    labelled = [(text, True) for text in happy] + [(text, False) for text in upset]
    cases = []
    for index, (text, is_happy) in enumerate(labelled):
        words = rng.choice(held_out.NEW_MOODS) if index % 2 else held_out.FAMILIAR_MOODS
        good, bad = (rng.choice(held_out.MOOD_FRAMES).format(word=word) for word in words)
        cases.append(Case(text, [noul(good, is_happy), noul(bad, not is_happy)]))
    return cases


def tool_arguments(data: Path, count: int) -> list[Case]:
    """One argument of a held-out tool, stated or invented with equal chance.

    Cases at even positions quote the value in the question, the others put the call in the state.
    """
    rng = Random(SEED)
    rows = grounding.annotated(data, unseen=True)
    tools = grounding.tools(rows)
    cases: list[Case] = []
    for row in sample(rows, len(rows)):
        invented = grounding.invent(rng, tools, row)
        if invented is None:
            continue
        is_stated = rng.random() < 0.5
        name, value = rng.choice(row.slots) if is_stated else invented
        if len(cases) % 2:
            state = grounding.call_state(rng, row, {**dict(row.slots), name: value})
            wording = rng.choice(grounding.ARGUMENT_QUESTIONS).format(name=name)
            cases.append(Case(state, [noul(wording, is_stated)]))
        else:
            example = grounding.value_question(rng, row, (name, value), is_stated)
            cases.append(Case(row.text, [example]))
    return cases[:count]


def jevbench(data: Path) -> list[Case]:
    """All the tasks, in file order: the two paraphrases of each are neighbours."""
    cases = []
    for line in (data / "jevbench/original.jsonl").read_text(encoding="utf-8").splitlines():
        task = json.loads(line)
        question = task["questions"]["q"]
        target = tuple(float(name == task["expected"]["q"]) for name in labels(question))
        cases.append(Case(task["state"], [Example(question, target)]))
    return cases


def sample(rows: Sequence[Row], count: int) -> list[Row]:
    return Random(SEED).sample(rows, len(rows))[:count]


def conversations(data: Path) -> list[dict[str, str]]:
    return [row for path in sorted(data.glob("convabuse/*.csv")) for row in sources.table(path)]


def video_comments(data: Path) -> list[dict[str, str]]:
    return [row for path in sorted(data.glob("youtube_spam/*.csv")) for row in sources.table(path)]


def reddit_comments(data: Path) -> list[tuple[str, frozenset[str]]]:
    return sources.goemotions(data, "test") + sources.goemotions(data, "dev")
