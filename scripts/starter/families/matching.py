"""Routing among option names that the model has not met before.

The sets' own intents give only some 250 names, few enough to learn by heart. Here each name is
made of the telling words of another utterance, so nearly every option is new and must be read.
"""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path
from random import Random

from .. import sources
from ..examples import Case, Pool, items, present
from ..sources import Utterance
from .reading import VAGUE
from .routing import intent_name, routable_hwu, route

WORD = re.compile(r"[a-z]+(?:'[a-z]+)?")
FILLER = frozenset(
    """a about also am an and any are as at be been being but by can could did do does for from
    had has have hello help hey hi how i i'd i'll i'm i've if in into is it it's its just know let
    like may me much my need now of okay olly on or our please should so some tell thank thanks
    that the their them there these they this to us want wanted was we were what what's whats when
    where which who why will with would yes you your""".split()  # noqa: SIM905
)
NEGATIONS = frozenset({"not", "no", "never", "cannot"})
# The share of right options that are named from the state's own words, not from a paraphrase.
OWN_WORDS = 0.3


class Namer:
    """Names utterances by the words that best tell their intent from the set's others."""

    def __init__(self, rows: Sequence[Utterance]) -> None:
        self.rows = rows
        self.by_intent: dict[str, list[Utterance]] = defaultdict(list)
        self.by_domain: dict[str, list[Utterance]] = defaultdict(list)
        self.counts: dict[str, Counter[str]] = defaultdict(Counter)
        for row in rows:
            self.by_intent[row.intent].append(row)
            self.by_domain[row.domain].append(row)
            self.counts[row.intent].update(set(_words(row.text)))
        self.totals: Counter[str] = sum(self.counts.values(), Counter())

    def name(self, rng: Random, row: Utterance) -> str:
        """Two to four words, in the utterance's order; the intent's own name if it has none."""
        words = _words(row.text)
        share = len(self.by_intent[row.intent]) / len(self.rows)

        def weight(word: str) -> float:
            count = self.counts[row.intent][word]
            return math.sqrt(count) * math.log(count / (self.totals[word] + 1) / share + 1)

        fallback = intent_name(row.intent).replace("+", "_")
        kept = sorted(words, key=weight, reverse=True)[: rng.choice([2, 3, 3, 4])]
        return "_".join(word for word in words if word in kept) or fallback

    def case(self, row: Utterance, rng: Random) -> Case:
        source = row if rng.random() < OWN_WORDS else rng.choice(self.by_intent[row.intent])
        right = self.name(rng, source)
        # Wrong options that share a word with the state are preferred, so that a shared word alone
        # does not give the answer away.
        candidates = rng.choices(self.by_domain[row.domain], k=24) + rng.choices(self.rows, k=12)
        names = [self.name(rng, other) for other in candidates if _differs(row, other)]
        stated = set(_words(row.text))
        names = [name for name in names if not stated >= set(name.split("_")) and name != right]
        close = [name for name in names if not stated.isdisjoint(name.split("_"))]
        wrong = list(dict.fromkeys(close[:2] + rng.sample(names, len(names))))
        text = row.text.capitalize() if rng.random() < 0.5 else row.text
        return Case(present(rng, text), [route(rng, right, wrong[: rng.randint(4, 7)])])


def pools(data: Path) -> list[Pool]:
    clinc = [row for row in sources.clinc(data) if row.domain not in ("small_talk", "meta")]
    hwu = routable_hwu(data)
    tagged = [
        Utterance(text, domain, "+".join(sorted(intents - VAGUE)))
        for domain in ("banking", "hotels")
        for text, intents in sources.nlupp(data, domain)
        if len(intents - VAGUE) >= 2
    ]

    def pool(name: str, weight: float, rows: Sequence[Utterance]) -> Pool:
        return Pool(f"matching/{name}", weight, items(rows, lambda row: row.text, Namer(rows).case))

    return [pool("clinc", 7, clinc), pool("hwu", 2, hwu), pool("nlupp", 6, tagged)]


def _words(text: str) -> list[str]:
    found = WORD.findall(text.lower().replace("\u2019", "'"))
    plain = ("not" if word in NEGATIONS or word.endswith("n't") else word for word in found)
    return list(dict.fromkeys(word for word in plain if word not in FILLER and len(word) > 1))


def _differs(row: Utterance, other: Utterance) -> bool:
    """Whether `other` has an intent that `row` lacks, and lacks one that `row` has."""
    ours, theirs = set(row.intent.split("+")), set(other.intent.split("+"))
    return bool(ours - theirs and theirs - ours)
