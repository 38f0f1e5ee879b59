"""What a text is about. A teacher finds texts for the written subjects in the other sets.

The teacher is a sentence encoder that knows each subject from its keywords and sentences, which is
more than the bare name that the student is shown.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from random import Random

from .. import sources
from ..examples import Case, Example, Pool, choice, items, noul, pick, present
from . import written

# For each text, its cosine with the mean of each list of descriptions.
Teacher = Callable[[Sequence[str], Sequence[Sequence[str]]], list[list[float]]]

MAX_CHARACTERS = 170
# The teacher's best subject needs this cosine, and a wrong one must be this far below it.
LEAST_COSINE = 0.4
MARGIN = 0.17
MOST_PER_SUBJECT = 120
ASKING = (
    "Is this about {}?|Is this about {}?|Is the text about {}?|Is this post about {}?|{}"
    "|Does it discuss {}?|Is this related to {}?|The topic is {}.|Is the comment about {}?"
    "|Does this have to do with {}?|Does the writer talk about {}?|Does this mention {}?"
)
CHOOSING = (
    "What is the topic?|What is this text about?|Which category fits best?|Classify the subject."
    "|Which section does it belong in?|Pick the topic of the passage.|What is the theme?"
)


@dataclass(frozen=True)
class Subject:
    broad: str
    names: str
    keywords: str
    sentences: list[str]


@dataclass(frozen=True)
class Finding:
    """A text, its subject, and the subjects that it is surely not about."""

    text: str
    subject: Subject
    wrong: list[Subject]
    wrong_broad: list[str]


def subjects() -> list[Subject]:
    return [
        Subject(broad["names"], names, keywords, sentences.split("|"))
        for broad in written.read("topics").values()
        for names, keywords, sentences in (
            line.split(" : ") for line in broad["narrower"].strip().split("\n")
        )
    ]


def pools(data: Path, teacher: Teacher) -> list[Pool]:
    known = subjects()
    descriptions = [[*s.names.split("|"), s.keywords, s.keywords, *s.sentences] for s in known]
    titled = articles(data)
    texts = sorted({*corpus(data), *(text for text, _ in titled)})
    found: dict[str, list[tuple[float, Finding]]] = defaultdict(list)
    for text, cosines in zip(texts, teacher(texts, descriptions), strict=True):
        if (best := max(cosines)) >= LEAST_COSINE:
            finding = _finding(text, known[cosines.index(best)], known, cosines)
            found[finding.subject.names].append((best, finding))
    ranked = (sorted(group, key=lambda pair: -pair[0]) for group in found.values())
    taught = [finding for group in ranked for _, finding in group[:MOST_PER_SUBJECT]]

    own = [(sentence, subject) for subject in known for sentence in subject.sentences]
    cosines_of = teacher([sentence for sentence, _ in own], descriptions)
    given = [_finding(*pair, known, c) for pair, c in zip(own, cosines_of, strict=True)]

    def pool(name: str, weight: float, rows: list[Finding]) -> Pool:
        clear = [row for row in rows if len(row.wrong) >= 20]
        return Pool(f"topics/{name}", weight, items(clear, lambda row: row.text, _case))

    def named(name: str, weight: float, rows: list[tuple[str, str]]) -> Pool:
        build = partial(_named, sorted({label for _, label in rows}))
        return Pool(f"topics/{name}", weight, items(rows, lambda row: row[0], build))

    return [
        pool("taught", 9, taught),
        pool("written", 2, given),
        named("titles", 4, titled),
        named("exams", 1.5, exams(data)),
    ]


def articles(data: Path) -> list[tuple[str, str]]:
    """A sentence of a Wikipedia passage, with its article's title."""
    rows = []
    for row in sources.lines(data, "share_alike/boolq"):
        title, _, passage = row["passage"].partition(" -- ")
        sentence = re.split(r"(?<=[a-z]{2}\.) ", passage)[0]
        if 30 <= len(sentence) <= MAX_CHARACTERS:
            rows.append((sentence, title))
    return rows


def exams(data: Path) -> list[tuple[str, str]]:
    """MMLU's questions, with their field."""
    rows = []
    for name, questions in sources.tasks(data).items():
        if field := name.partition("mmmlu_answer_generation_")[2]:
            field = re.sub(r"^(high_school|college|professional|elementary)_", "", field)
            stems = (text.partition("\n(A)")[0] for text, _ in questions)
            rows += [(s, field.replace("_", " ")) for s in stems if len(s) <= MAX_CHARACTERS]
    return [row for row in rows if row[1] not in ("miscellaneous", "global facts")]


def corpus(data: Path) -> list[str]:
    """Harmless sentences on many subjects."""
    civil = sources.lines(data, "permissive/civil_comments")
    parts = [
        [row["premise"] for row in sources.lines(data, "share_alike/mnli")],
        [row["question"] for row in sources.lines(data, "share_alike/boolq")],
        [row["text"] for row in sources.lines(data, "permissive/metatool")],
        [sources.tidy(row["text"]) for row in civil if 1 not in row.values()],
        [text for text, _ in sources.vader(data, "tweets") + exams(data)],
        [text for text, tags in sources.goemotions(data, "train") if tags == {"neutral"}],
    ]
    sized = ([text for text in part if 35 <= len(text) <= MAX_CHARACTERS] for part in parts)
    return [text for part in sized for text in part[:3500]]


def _finding(text: str, subject: Subject, known: list[Subject], cosines: list[float]) -> Finding:
    """A broad subject is wrong only if all of its narrower ones are."""
    limit = cosines[known.index(subject)] - MARGIN
    wrong = [s for s, cosine in zip(known, cosines, strict=True) if cosine < limit]
    doubtful = {s.broad for s, cosine in zip(known, cosines, strict=True) if cosine >= limit}
    return Finding(text, subject, wrong, sorted({s.broad for s in wrong} - doubtful))


def _about(rng: Random, name: str, truth: float) -> Example:
    return noul(pick(rng, ASKING).format(name), truth)


def _case(row: Finding, rng: Random) -> Case:
    if len(row.wrong_broad) >= 3 and rng.random() < 0.5:
        right = pick(rng, row.subject.broad)
        wrong = [pick(rng, names) for names in rng.sample(row.wrong_broad, len(row.wrong_broad))]
    else:
        right = pick(rng, row.subject.names)
        wrong = [pick(rng, subject.names) for subject in rng.sample(row.wrong, len(row.wrong))]
    wrong = [name for name in wrong if name not in row.subject.broad.split("|")]
    options = dict.fromkeys([right, *wrong[: rng.randint(3, 11)]])
    siblings = [subject for subject in row.wrong if subject.broad == row.subject.broad]
    rival = pick(rng, rng.choice(siblings).names) if siblings and rng.random() < 0.3 else wrong[-1]
    examples = [
        choice(rng, pick(rng, CHOOSING), options, right),
        _about(rng, pick(rng, rng.choice([row.subject.names, row.subject.broad])), 0.95),
        _about(rng, rival, 0.02),
    ]
    return Case(present(rng, row.text), examples)


def _named(names: Sequence[str], row: tuple[str, str], rng: Random) -> Case:
    text, right = row
    wrong = [name for name in rng.sample(names, 5) if name != right]
    examples = [_about(rng, right, 0.97), _about(rng, wrong[0], 0.02)]
    if rng.random() < 0.4:
        examples.append(choice(rng, pick(rng, CHOOSING), dict.fromkeys([right, *wrong]), right))
    return Case(text, examples)
