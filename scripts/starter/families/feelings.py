"""Emotions and sentiment: opposite questions on one state, and rubrics with raters' votes."""

from pathlib import Path
from random import Random

from .. import sources
from ..examples import Case, Pool, choice, items, near, present, score
from ..traits import ask, ask_about

Comment = tuple[str, frozenset[str]]
Rated = tuple[str, list[int]]

MAX_CHARACTERS = 130
HAPPY = frozenset({"joy", "excitement"})
WARM = HAPPY | {"admiration", "amusement", "gratitude", "love", "relief", "pride"}
UPSET = frozenset({"anger", "annoyance", "sadness", "disappointment", "grief", "disgust"})
EMOTIONS = {
    "angry": ("anger", "annoyance"),
    "sad": ("sadness", "disappointment", "grief"),
    "afraid": ("fear", "nervousness"),
    "grateful": ("gratitude",),
    "sorry": ("remorse",),
    "curious": ("curiosity", "confusion"),
    "surprised": ("surprise",),
}
UNPLEASANT = ("angry", "sad", "afraid", "sorry")
EMOTION_QUESTIONS = (
    "Which emotion is strongest?",
    "How does the writer feel?",
    "What is the mood?",
)
SENTIMENT_QUESTIONS = ("What is the sentiment?", "Rate the tone.", "How does the writer feel?")
RISING_QUESTIONS = ("How positive is this?", "How satisfied is the writer?", *SENTIMENT_QUESTIONS)
RISING_LEVELS = (
    ("negative", "neutral", "positive"),
    ("Unhappy", "Indifferent", "Happy"),
    ("bad", "okay", "good"),
    ("very negative", "negative", "neutral", "positive", "very positive"),
    ("Terrible", "Poor", "Average", "Good", "Excellent"),
    ("hates it", "dislikes it", "no opinion", "likes it", "loves it"),
)
FALLING_QUESTIONS = ("How negative is this?", "How unhappy is the writer?", "How upset are they?")
FALLING_LEVELS = (
    ("not at all", "somewhat", "very"),
    ("Content", "Bothered", "Miserable"),
    ("low", "medium", "high"),
)
ANGER_QUESTIONS = ("How angry is the writer?", "How frustrated is the user?", "Rate the anger.")
ANGER_LEVELS = (("Calm", "Annoyed", "Furious"), ("calm", "frustrated", "very angry"))
# The lowest vote of each level after the first, by number of levels.
RISING_CUTS = {3: (0, 1), 5: (-2, 0, 1, 3)}
FALLING_CUTS = (1, 3)


def pools(data: Path) -> list[Pool]:
    comments = [row for row in sources.goemotions(data, "train") if len(row[0]) <= MAX_CHARACTERS]
    other = {label for name in EMOTIONS if name not in ("angry", "sad") for label in EMOTIONS[name]}

    def pool(name: str, weight: float, rows: list[Comment]) -> Pool:
        return Pool(f"feelings/{name}", weight, items(rows, lambda row: row[0], _comment))

    def rated(name: str, weight: float, corpus: str) -> Pool:
        rows = [row for row in sources.vader(data, corpus) if len(row[0]) <= MAX_CHARACTERS]
        return Pool(f"feelings/{name}", weight, items(rows, lambda row: row[0], _rated))

    return [
        pool("happy", 2.5, [row for row in comments if is_happy(row[1])]),
        pool("warm", 1.5, [row for row in comments if row[1] <= WARM - HAPPY]),
        pool("upset", 4, [row for row in comments if is_upset(row[1])]),
        pool("other", 1.5, [row for row in comments if len(row[1]) == 1 and row[1] <= other]),
        rated("tweets", 3, "tweets"),
        rated("reviews", 2, "amazonReviewSnippets"),
    ]


def is_happy(labels: frozenset[str]) -> bool:
    return bool(labels & HAPPY) and labels <= WARM


def is_upset(labels: frozenset[str]) -> bool:
    return labels <= UPSET


def _comment(row: Comment, rng: Random) -> Case:
    text, labels = row
    facts = {name: 1.0 for name, members in EMOTIONS.items() if labels.intersection(members)}
    if labels <= WARM:
        facts |= dict.fromkeys((*UNPLEASANT, "negative", "toxic", "spam"), 0.0) | {"positive": 1.0}
        examples = [ask(rng, "happy", 1.0 if labels & HAPPY else 0.85), ask(rng, "upset", 0.0)]
    elif is_upset(labels):
        facts |= dict.fromkeys(("grateful", "positive", "spam"), 0.0) | {"negative": 1.0}
        if not labels & {"anger", "annoyance", "disgust"}:
            facts["toxic"] = 0.0
        examples = [ask(rng, "happy", 0.0), ask(rng, "upset", 1.0)]
    else:
        facts = facts | {name: 0.0 for name in (*EMOTIONS, "toxic", "spam") if name not in facts}
        examples = ask_about(rng, facts, 2)
    name = rng.choice(list(facts))
    examples.append(ask(rng, name, facts[name]))
    if len(labels) == 1 and rng.random() < 0.35:
        (label,) = labels
        unlike = [m[0] for m in (*EMOTIONS.values(), ("joy", *WARM)) if label not in m]
        options = dict.fromkeys([label, *rng.sample(unlike, rng.randint(2, 4))])
        examples.append(choice(rng, rng.choice(EMOTION_QUESTIONS), options, label))
    elif (labels <= WARM or facts.get("angry")) and rng.random() < 0.35:
        level = 2 if "anger" in labels else int("annoyance" in labels)
        examples.append(
            score(rng.choice(ANGER_QUESTIONS), rng.choice(ANGER_LEVELS), near(level, 3))
        )
    return Case(present(rng, text), examples)


def _histogram(votes: list[int], cuts: tuple[int, ...]) -> list[float]:
    levels = [sum(vote >= cut for cut in cuts) for vote in votes]
    return [levels.count(level) for level in range(len(cuts) + 1)]


def _rated(row: Rated, rng: Random) -> Case:
    text, votes = row
    shares = [count / len(votes) for count in _histogram(votes, RISING_CUTS[3])]
    negative, _, positive = shares
    examples = [
        ask(rng, rng.choice(["positive", "happy"]), positive),
        ask(rng, rng.choice(["negative", "upset"]), negative),
    ]
    if rng.random() < 0.7:
        levels = rng.choice(RISING_LEVELS)
        counts = _histogram(votes, RISING_CUTS[len(levels)])
        examples.append(score(rng.choice(RISING_QUESTIONS), levels, counts))
    else:
        counts = _histogram([-vote for vote in votes], FALLING_CUTS)
        examples.append(score(rng.choice(FALLING_QUESTIONS), rng.choice(FALLING_LEVELS), counts))
    if max(shares) > 0.7 and rng.random() < 0.3:
        names = RISING_LEVELS[0]
        key = names[shares.index(max(shares))]
        examples.append(choice(rng, rng.choice(SENTIMENT_QUESTIONS), dict.fromkeys(names), key))
    return Case(present(rng, text), examples)
