"""All of GoEmotions' labels by name, and VADER's ratings as degrees."""

from pathlib import Path
from random import Random
from statistics import fmean

from .. import sources, wordings
from ..examples import Case, Pool, choice, items, noul, pick
from . import feelings

# Labels that raters confuse. One of a cluster is never offered as wrong for another.
CLUSTERS = (
    "admiration approval pride love caring gratitude",
    "amusement joy excitement relief optimism love desire",
    "anger annoyance disapproval disgust disappointment",
    "sadness grief remorse disappointment embarrassment",
    "fear nervousness",
    "curiosity confusion surprise realization",
)


def pools(data: Path) -> list[Pool]:
    comments = [row for row in sources.goemotions(data, "train") if "neutral" not in row[1]]
    rated = sources.vader(data, "tweets") + sources.vader(data, "amazonReviewSnippets")
    return [
        Pool("emotions/named", 4, items(comments, lambda row: row[0], _named)),
        Pool("emotions/degrees", 2.5, items(rated, lambda row: row[0], _degree)),
    ]


def _named(row: feelings.Comment, rng: Random) -> Case:
    text, labels = row
    clusters = [set(cluster.split()) for cluster in CLUSTERS]
    near = set().union(*(cluster for cluster in clusters if cluster & labels))
    wrong = rng.sample(sorted(set().union(*clusters) - near), 6)
    right = rng.choice(sorted(labels))
    asked = ((right, 0.93), (wrong[0], 0.02))
    examples = [
        noul(pick(rng, wordings.NOUN_FRAMES).format(word=name, noun="text"), truth)
        for name, truth in asked
    ]
    options = dict.fromkeys([right, *wrong[: rng.randint(2, 6)]])
    return Case(
        text, [*examples, choice(rng, rng.choice(feelings.EMOTION_QUESTIONS), options, right)]
    )


def _degree(row: feelings.Rated, rng: Random) -> Case:
    text, votes = row
    mean = max(-1.0, min(1.0, fmean(votes) / 2.6))
    examples = [
        wordings.rate(rng, pick(rng, "positive|happy"), (1 + mean) / 2, 0.14),
        wordings.rate(rng, pick(rng, "negative|upset"), max(0.0, 0.1 - 0.9 * mean), 0.16),
    ]
    return Case(text, examples)
