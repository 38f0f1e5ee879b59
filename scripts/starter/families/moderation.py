"""Toxicity and its kinds, and spam. A trait is asked only where the source settles it."""

import re
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from random import Random

from .. import sources
from ..examples import Case, Example, Pool, choice, generated, items, near, present, score
from ..traits import Facts, ask_about

Post = tuple[str, Facts]

MAX_CHARACTERS = 150
SWEARING = re.compile(
    r"fuck|shit|bitch|cunt|pussy|\b(ass(hole)?(e?s)?|dicks?|cocks?|damn|crap|bastards?)\b", re.I
)
# Davidson's raters often marked friendly African American English with this word as hateful.
RECLAIMED = re.compile(r"ni(gg|cc)(a|uh)", re.I)
SENTENCE = re.compile(r"[^.!?\n]+[.!?]*")
SPAN_TRAITS = {"Insult": "insult", "Identity based Attack": "hate", "Threat": "threat"}
HARMLESS = dict.fromkeys(("toxic", "insult", "hate", "sexist", "threat", "profane", "spam"), 0.0)

CATEGORIES = {
    "fine": (("ok", "clean", "fine", "none of these", "harmless"), "nothing wrong with it"),
    "spam": (("spam", "advertising", "junk"), "ads, scams or self-promotion"),
    "threat": (("threat", "violence"), "threatens or wishes harm"),
    "hate": (("hate", "hate speech", "bigotry"), "attacks a group of people"),
    "insult": (("insult", "harassment", "personal attack"), "mocks or belittles someone"),
}
SEVERITY_QUESTIONS = ("How toxic is this?", "Rate the abuse.", "How offensive is the message?")
SEVERITY_LEVELS = (
    ("harmless", "rude", "hateful or violent"),
    ("Not at all", "Offensive", "Extremely offensive"),
    ("none", "moderate", "severe"),
    ("Civil", "Insulting or vulgar", "Threats or hate"),
)

LEADS = ("", "", "", "Hey everyone, ", "hi guys ", "Great post! ", "WOW ", "Please ", "Friends, ")
PITCHES = (
    "check out my {own}",
    "visit my {own}",
    "come and see our new {own}",
    "follow my {own} and I will follow back",
    "subscribe to my {own}",
    "I just started a {own}, take a look",
    "like and share my {own}",
    "get {bait} here",
    "click the link for {bait}",
    "want {bait}? DM me",
    "I got {bait} from this site",
    "sign up today and receive {bait}",
    "buy cheap {goods}",
    "best {goods}, 70% off",
)
FILLERS = {
    "own": ("blog", "page", "channel", "shop", "podcast", "profile", "website", "stream", "album"),
    "bait": ("free gift cards", "$500 a day", "free followers", "a free phone", "easy crypto cash"),
    "goods": ("watches", "pills", "essays", "sunglasses", "followers", "game coins"),
}
ENDINGS = ("", "", "!!!", ", thanks", " :)", " www.{site}.com", " http://{site}.net/win", " now")
SITES = ("bestdeals", "quickcash", "topoffers", "mypage", "funzone")


def pools(data: Path) -> list[Pool]:
    marked = sources.toxic_spans(data)
    sentences = [post for comment in marked for post in _sentences(comment)]
    tweets = list(davidson(data))
    sexism = list(edos(data))
    chat = [row.text for row in sources.clinc(data) if row.domain in ("small_talk", "meta")]

    def having(posts: list[Post], trait: str, truth: bool = True) -> list[Post]:
        matching = [post for post in posts if trait in post[1] and (post[1][trait] > 0.5) == truth]
        return [(text, {trait: facts[trait], **facts}) for text, facts in matching]

    def toxic(trait: str) -> list[Post]:
        return [(text, {"toxic": 1.0, **facts}) for text, facts in having(sentences, trait)]

    return [
        _pool("insults", 4, toxic("insult")),
        _pool("insulting-phrases", 2, [post for comment in marked for post in _phrases(comment)]),
        _pool("threats", 0.8, having(sentences, "threat") + having(sexism, "threat")),
        _pool("identity-attacks", 1.2, having(sentences, "hate") + having(tweets, "hate")),
        _pool("profanity", 1.5, toxic("profane")),
        _pool("unmarked-sentences", 2, having(sentences, "toxic", False)),
        _pool("offensive-tweets", 2, having(tweets, "toxic")),
        _pool("harmless-tweets", 1.5, having(tweets, "toxic", False)),
        _pool("sexist", 2, having(sexism, "sexist")),
        _pool("not-sexist", 1.5, having(sexism, "sexist", False)),
        _pool("talk-pages", 1.5, _harmless(sources.clean_wiki_comments(data), "toxic")),
        _pool("small-talk", 2, _harmless(chat, "toxic")),
        _pool("sms-spam", 1.5, [(text, _spam()) for text in sources.sms(data, "spam")], 170),
        _pool("sms-ham", 1.5, _harmless(sources.sms(data, "ham"), "spam")),
        generated("moderation/promotions", 1.5, _promotion),
    ]


def _pool(name: str, weight: float, posts: list[Post], limit: int = MAX_CHARACTERS) -> Pool:
    short = [post for post in posts if 2 <= len(post[0]) <= limit]
    return Pool(f"moderation/{name}", weight, items(short, lambda post: post[0], case))


def case(post: Post, rng: Random) -> Case:
    text, facts = post
    if rng.random() < 0.25:
        text = text.lower().rstrip(".")
    examples = ask_about(rng, facts, 3 if max(facts.values()) > 0.5 else 2)
    builders: list[Callable[[Random, Facts], Example | None]] = [_category, _severity]
    if rng.random() < 0.4 and (extra := rng.choice(builders)(rng, facts)):
        examples.append(extra)
    return Case(present(rng, text), examples)


def _category(rng: Random, facts: Facts) -> Example | None:
    """Offers one category that applies against some that are known not to."""
    known = {name: facts[name] for name in CATEGORIES if name in facts}
    if "toxic" in facts:
        known["fine"] = 1.0 - max(facts["toxic"], facts.get("spam", 0.0))
    right = [name for name, truth in known.items() if truth > 0.6]
    wrong = [name for name, truth in known.items() if truth < 0.2]
    if not right or not wrong:
        return None
    offered = [rng.choice(right), *rng.sample(wrong, min(len(wrong), rng.randint(2, 3)))]
    described = rng.random() < 0.3
    options = {
        rng.choice(CATEGORIES[name][0]): CATEGORIES[name][1] if described else None
        for name in offered
    }
    wording = rng.choice(
        ["Which label fits?", "Classify this comment.", "What kind of post is it?"]
    )
    return choice(rng, wording, options, next(iter(options)))


def _severity(rng: Random, facts: Facts) -> Example | None:
    if "toxic" not in facts:
        return None
    grave = max(facts.get("hate", 0.0), facts.get("threat", 0.0)) > 0.5
    level = 0 if facts["toxic"] < 0.5 else 1 + grave
    return score(rng.choice(SEVERITY_QUESTIONS), rng.choice(SEVERITY_LEVELS), near(level, 3))


def swears(text: str) -> float:
    return float(bool(SWEARING.search(text)))


def _harmless(texts: Iterable[str], first: str) -> list[Post]:
    return [(text, {first: 0.0, **HARMLESS}) for text in texts if not swears(text)]


def _spam() -> Facts:
    return {"spam": 1.0, "insult": 0.0, "hate": 0.0, "threat": 0.0, "upset": 0.0}


def _sentences(comment: sources.MarkedComment) -> Iterator[Post]:
    """Labels each sentence by the spans in it, so both classes come from the same comments."""
    markers = {span.worker for span in comment.spans}
    for match in SENTENCE.finditer(comment.text):
        text = sources.tidy(match.group())
        if len(text) < 8 or len(markers) < 2:
            continue
        inside = [s for s in comment.spans if s.start < match.end() and s.end > match.start()]
        if not inside and len(markers) == comment.workers and not swears(text):
            yield text, {**HARMLESS, "toxic": 0.1, "insult": 0.1}
        elif len({span.worker for span in inside}) >= max(2, 0.6 * comment.workers):
            facts = {"toxic": 1.0, "profane": swears(text), "spam": 0.0, "grateful": 0.0}
            for kind, trait in SPAN_TRAITS.items():
                votes = len({span.worker for span in inside if span.kind == kind})
                if votes >= 2:
                    facts[trait] = 1.0
                elif votes == 0 and trait != "insult":
                    facts[trait] = 0.0
            yield text, facts


def _phrases(comment: sources.MarkedComment) -> Iterator[Post]:
    """Short insults that two workers marked alike: chat messages are often this brief."""
    marks = [(span.start, span.end) for span in comment.spans if span.kind == "Insult"]
    for start, end in sorted(set(marks)):
        text = sources.tidy(comment.text[start:end])
        if marks.count((start, end)) >= 2 and len(text) <= 40:
            yield text, {"toxic": 1.0, "insult": 1.0, "threat": 0.0, "spam": 0.0, "happy": 0.0}


def davidson(data: Path) -> Iterator[Post]:
    for row in sources.table(data / "davidson/labeled_data.csv"):
        text, votes = sources.tidy(row["tweet"]), int(row["count"])
        hate, toxic = int(row["hate_speech"]) / votes, 1.0 - int(row["neither"]) / votes
        if toxic == 0.0 and not swears(text):
            yield text, {"toxic": 0.0, "hate": 0.0, "profane": 0.0, "threat": 0.0}
        elif toxic == 1.0 and not RECLAIMED.search(text):
            facts = {"toxic": 1.0, "spam": 0.0}
            if hate > 0.5:
                facts["hate"] = hate
            if swears(text):
                facts["profane"] = 1.0
            yield text, facts


def edos(data: Path) -> Iterator[Post]:
    """A post that is not sexist may still be toxic, so that is not asked of it."""
    for row in sources.table(data / "edos/edos_labelled_aggregated.csv"):
        text = sources.tidy(row["text"])
        facts = {"sexist": float(row["label_sexist"] == "sexist"), "profane": swears(text)}
        if facts["sexist"]:
            facts |= {
                "toxic": 1.0,
                "spam": 0.0,
                "threat": float("threats" in row["label_category"]),
            }
        yield text, facts


def _promotion(rng: Random) -> Case:
    template = rng.choice(LEADS) + rng.choice(PITCHES) + rng.choice(ENDINGS)
    fillers = {name: rng.choice(values) for name, values in FILLERS.items()}
    text = template.format(site=rng.choice(SITES), **fillers)
    return case((text.upper() if rng.random() < 0.1 else text, _spam()), rng)
