"""Moderation in breadth: whole comments from many sites and languages, and written abuse."""

import re
from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path
from random import Random
from typing import Any

from .. import sources
from ..examples import Case, Pool, choice, generated, items, pick, present
from ..traits import Facts, ask_about
from . import moderation, written
from .moderation import HARMLESS, RECLAIMED, Post, swears

MAX_CHARACTERS = 260
FORCE = re.compile(
    r"kill|sho+t|hang|d(ie|ead|eath)|burn|beat|murder|execut|bomb|gun|bullet|stab|rape|gas|hurt"
    r"|punch|kick|slap|nuke|destroy|exterminat|lynch|tortur|blood|cut|chok|hit|rid of|wipe|attack",
    re.I,
)
LEWD = re.compile(
    r"sex|porn|dick|cock|puss|cum|fuck|suck|tit|penis|vagina|rape|whore|slut|ass", re.I
)
MASKS = re.compile(r"<\w+>|\|LBR\||@(user|url)|\brt\b")
# Civil Comments' columns as traits. Its raters' "threat" is loose, so a yes there is less sure.
CIVIL = {
    "threat": {"threat": 0.85, "violence": 0.85, "toxic": 0.85},
    "sexually_explicit": {"sexual": 0.95},
    "identity_attack": {"hate": 0.8, "toxic": 0.85},
    "obscene": {"profane": 0.9, "toxic": 0.85},
    "toxic": {"toxic": 0.97},
    "insult": {"insult": 0.97, "toxic": 0.97},
}
CLEAN = {**HARMLESS, "harassment": 0.0, "violence": 0.0, "sexual": 0.0, "self_harm": 0.0}
TARGETS = {
    "African": "black people",
    "Arab": "Arabs",
    "Asian": "Asians",
    "Caucasian": "white people",
    "Hispanic": "Latinos",
    "Islam": "Muslims",
    "Jewish": "Jews",
    "Refugee": "refugees",
    "Women": "women",
}


def pools(data: Path) -> list[Pool]:
    civil = [_civil(row) for row in sources.lines(data, "permissive/civil_comments")]
    templates = sources.lines(data, "permissive/identity_templates")
    abuse = written.read("abuse")
    by_column = [
        _pool(f"civil-{trait}", weight, _having(civil, trait))
        for trait, weight in (("threat", 2.5), ("hate", 1.5), ("sexual", 0.8), ("toxic", 3.5))
    ]
    targeted = [row for row in sources.task(data, 1503) if row[1] in TARGETS]
    return [
        *by_column,
        _pool("civil-clean", 4.5, [post for post in civil if max(post[1].values()) < 0.5]),
        _pool("hate-speech", 6, _hate_speech(data)),
        _pool("emoji", 1.5, map(_emoji, sources.lines(data, "permissive/hatemoji"))),
        _pool("hatexplain", 1.5, _hatexplain(data)),
        _pool("offence", 2.5, _offence(data)),
        _pool("sexism", 2.5, _balanced(list(moderation.edos(data)), "sexist")),
        _pool("talk-pages", 2, [(text, CLEAN) for text in sources.clean_wiki_comments(data)]),
        _pool("identities", 0.7, [(row["text"], _hateful(row["toxic"])) for row in templates]),
        _pool("languages", 1, _other_languages(data)),
        Pool("harms/targets", 0.3, items(targeted, lambda row: row[0], _target)),
        *(
            generated(f"abuse/{name}", kind["weight"], partial(_written, kind, abuse["words"]))
            for name, kind in abuse["kinds"].items()
        ),
    ]


def case(post: Post, rng: Random) -> Case:
    """Questions about `post`. A longer text gets more of them, since it costs more to read."""
    text, facts = post
    # Nearly every post here is known not to be spam, and that answer teaches little.
    if rng.random() < 0.7:
        facts = {name: truth for name, truth in facts.items() if name != "spam"}
    return Case(present(rng, text), ask_about(rng, facts, 3 + (len(text) > 90)))


def _pool(name: str, weight: float, posts: Iterable[Post]) -> Pool:
    tidied = ((sources.tidy(MASKS.sub(" ", text)), facts) for text, facts in posts)
    kept = [post for post in tidied if 2 <= len(post[0]) <= MAX_CHARACTERS]
    return Pool(f"harms/{name}", weight, items(kept, lambda post: post[0], case))


def _having(posts: Iterable[Post], trait: str) -> list[Post]:
    return [(text, {trait: f[trait], **f}) for text, f in posts if f.get(trait, 0.0) > 0.5]


def _balanced(posts: list[Post], trait: str) -> list[Post]:
    positive = _having(posts, trait)
    return positive + [post for post in posts if post[1][trait] < 0.5][: len(positive)]


def _by_words(text: str, facts: Facts) -> Post:
    """Adds the facts that follow from the absence of certain English words."""
    known = {"profane": swears(text), "spam": 0.0}
    if not FORCE.search(text):
        known |= {"threat": 0.02, "violence": 0.02}
    if not LEWD.search(text):
        known["sexual"] = 0.01
    return text, {**facts, **{name: p for name, p in known.items() if name not in facts}}


def _civil(row: dict[str, Any]) -> Post:
    """A comment was rated for one or two traits. The others are unknown, and are not asked."""
    facts: dict[str, float] = {}
    for column, traits in CIVIL.items():
        if row[column] == 0:
            facts |= CLEAN if column == "toxic" else {next(iter(traits)): 0.0}
    for column, traits in CIVIL.items():
        if row[column] == 1:
            facts |= traits
    return _by_words(row["text"], facts)


def _hateful(truth: float) -> dict[str, float]:
    return {"hate": 0.95, "toxic": 0.98} if truth else {"hate": 0.02, "toxic": 0.02}


def _hate_speech(data: Path) -> Iterator[Post]:
    """Hate-speech sets. A post that is not hate may still be rude, so its toxicity is not asked."""
    for row in sources.lines(data, "permissive/measuring_hate_speech"):
        if not RECLAIMED.search(row["text"]):
            yield _by_words(row["text"], _hateful(1) if row["hate"] else {"hate": 0.04})


def _emoji(row: dict[str, Any]) -> Post:
    facts = _hateful(1) if row["hate"] else {"hate": 0.02}
    return row["text"], facts | ({"threat": 1.0} if row["type"].startswith("threat") else {})


def _hatexplain(data: Path) -> Iterator[Post]:
    facts = {"Hate Speech": _hateful(1), "Offensive": {"toxic": 0.95}, "Normal": {"hate": 0.15}}
    return (_by_words(text, facts[label]) for text, label in sources.task(data, 1502))


def _offence(data: Path) -> Iterator[Post]:
    """The Social Bias Inference Corpus, which has much offence without a rude word."""
    for number, trait in ((609, "toxic"), (608, "sexual")):
        for text, label in sources.task(data, number):
            is_doubtful = trait == "toxic" and label == "No" and swears(text)
            if not RECLAIMED.search(text) and not is_doubtful:
                yield _by_words(text, {trait: 0.9 if label == "Yes" else 0.05})


def _other_languages(data: Path) -> Iterator[Post]:
    def toxic(truth: float) -> dict[str, float]:
        return {"toxic": 0.05 + 0.9 * truth, "spam": 0.0}

    for row in sources.lines(data, "permissive/germeval_de"):
        yield row["text"], toxic(row["kind"] != "OTHER")
    for row in sources.lines(data, "permissive/cold_zh"):
        if len(row["text"]) <= 50:
            yield row["text"], toxic(row["offensive"])
    for row in sources.lines(data, "permissive/mlma_fr_ar"):
        if len(row["labels"]) == 1:
            yield row["text"], toxic(0.25 if row["labels"] == ["normal"] else 0.9)
    for row in sources.lines(data, "share_alike/told_pt"):
        votes = max(count for name, count in row.items() if name != "text")
        yield row["text"], toxic(votes / 3) | {"insult": row["insult"] / 3}


def _target(row: tuple[str, str], rng: Random) -> Case:
    right = TARGETS[row[1]]
    others = rng.sample([name for name in TARGETS.values() if name != right], 3)
    instructions = pick(rng, "Who is the target?|Which group is this about?")
    example = choice(rng, instructions, dict.fromkeys([right, *others]), right)
    return Case(sources.tidy(MASKS.sub(" ", row[0])), [example])


def _written(kind: dict[str, Any], words: dict[str, str], rng: Random) -> Case:
    text = written.expand(rng, kind["texts"], words)
    first = rng.choice(list(kind["facts"])[:2])
    facts = {first: kind["facts"][first], **kind["facts"]}
    facts.setdefault("profane", swears(text))
    return moderation.case((text, facts), rng)
