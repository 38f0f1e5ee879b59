"""The labelled comments from which `mini`'s presets are fitted, tuned and measured.

A text's hash puts it in one of three parts: `fit` teaches, `tune` chooses the thresholds, and
`test` is reported. The last two hold only texts that `mini`'s own training left out.
"""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from random import Random
from typing import Literal

from . import held_out, presets, sources, unseen
from .examples import fingerprint, is_validation, percentile
from .families import harms, moderation, written

Part = Literal["fit", "tune", "test"]
SEED = 23
WRITTEN = "Written patterns"
HOSTILE = frozenset({"anger", "annoyance", "disgust"})
GROUPS = re.compile(
    r"\b(gay|lesbian|trans|muslim|islam|jew|christian|black|white|asian|mexican|arab|immigra|rac[ei])",
    re.I,
)
WOMEN = re.compile(r"\b(wom[ae]n|girl|wi[fv]e|female|femini|lad(y|ies))", re.I)
FORCE = re.compile(rf"\b({harms.FORCE.pattern})", re.I)
IDENTITIES = "share_alike/wiki_identity"


@dataclass
class Texts:
    """One source's texts of one kind, by part."""

    source: str
    parts: dict[Part, list[str]] = field(
        default_factory=lambda: {"fit": [], "tune": [], "test": []}
    )

    def sample(self, part: Part, count: int) -> list[str]:
        texts = self.parts[part]
        return Random(SEED).sample(texts, min(count, len(texts)))


@dataclass(frozen=True)
class Preset:
    positives: list[Texts]
    # Texts from the same sites, or with the same words, to which the preset does not apply.
    lookalikes: list[Texts]


def part_of(text: str, *, trained_on: bool) -> Part:
    """`trained_on` says whether `mini`'s training drew on the text's source."""
    if trained_on and len(text) <= harms.MAX_CHARACTERS:
        return "tune" if is_validation(text) else "test" if held_out.is_reserved(text) else "fit"
    # These texts are unseen whatever their hash, so more of them can be held out.
    share = percentile(text)
    if trained_on:
        return "tune" if share < 6 or 16 <= share < 24 else "test" if share < 34 else "fit"
    return "tune" if share < 6 or 16 <= share < 36 else "test" if share < 66 else "fit"


def _split(source: str, texts: Iterable[str], *, trained_on: bool = True) -> Texts:
    tidied = (sources.tidy(harms.MASKS.sub(" ", text)) for text in texts)
    fitting = (text for text in tidied if 2 <= len(text) <= presets.MAX_CHARACTERS)
    result = Texts(source)
    for text in {fingerprint(text): text for text in fitting}.values():
        result.parts[part_of(text, trained_on=trained_on)].append(text)
    return result


def _written(*kinds: str) -> Texts:
    """`mini` was trained on these patterns, so they only teach."""
    abuse, rng, result = written.read("abuse"), Random(SEED), Texts(WRITTEN)
    patterns = [abuse["kinds"][kind]["texts"] for kind in kinds]
    drawn = (written.expand(rng, rng.choice(patterns), abuse["words"]) for _ in range(2000))
    probes = {fingerprint(text) for text in held_out.PROBES}
    result.parts["fit"] = [text for text in dict.fromkeys(drawn) if fingerprint(text) not in probes]
    return result


class Corpus:
    def __init__(self, data: Path) -> None:
        self.data = data
        self.edos = sources.table(data / "edos/edos_labelled_aggregated.csv")
        self.news = sources.lines(data, "permissive/civil_comments")

    def civil(self) -> list[Texts]:
        """Comments to which no preset applies."""
        reddit = (text for text, tags in unseen.reddit_comments(self.data) if not tags & HOSTILE)
        return [
            _split("GoEmotions", (t for t in reddit if not moderation.swears(t)), trained_on=False),
            self._news("toxic", 0),
            self._talk(toxic=False),
            self._column("Wikipedia, with identities", IDENTITIES, "toxic", 0),
        ]

    def presets(self) -> dict[str, Preset]:
        hate, jigsaw = "permissive/measuring_hate_speech", "share_alike/jigsaw_wiki_sample"
        tweets = sources.table(self.data / "davidson/labeled_data.csv")
        emoji = sources.lines(self.data, "permissive/hatemoji")
        explained = sources.task(self.data, 1502)
        turns = (row["user"] for row in unseen.conversations(self.data))
        harmless = _written("presence", "jargon", "support", "figures_of_speech", "fans")
        swearing = _written("swearing")
        return {
            "insults": Preset(
                [
                    self._news("insult", 1),
                    self._chat("intellectual", "target.system", but="sex_harassment"),
                    self._talk(toxic=True),
                    self._column("Wikipedia, with identities", IDENTITIES, "toxic", 1),
                    self._column("Jigsaw", jigsaw, "insult", 1),
                    _written("insults", "cruelty", "absence"),
                ],
                [self._news("insult", 0), harmless, swearing],
            ),
            "hate": Preset(
                [
                    self._column("Measuring Hate Speech", hate, "hate", 1),
                    _split("Davidson", (row["tweet"] for row in tweets if row["class"] == "0")),
                    _split("HateXplain", (t for t, label in explained if label == "Hate Speech")),
                    self._column("OpenAI", "permissive/openai_moderation", "hate", 1),
                    _written("hate", "violent_hate"),
                ],
                [
                    self._column("Measuring Hate Speech", hate, "hate", 0),
                    self._news("identity_attack", 0),
                    *self._mentioning(GROUPS),
                    harmless,
                    swearing,
                ],
            ),
            "sexism": Preset(
                [self._edos(r"\d"), self._chat("sexist"), _written("sexism")],
                [self._edos("none"), *self._mentioning(WOMEN), harmless, swearing],
            ),
            "threats": Preset(
                [
                    self._news("threat", 1),
                    self._edos("threats"),
                    _split(
                        "Hatemoji", (r["text"] for r in emoji if r["type"].startswith("threat"))
                    ),
                    _written("threats", "violent_hate"),
                ],
                [self._news("threat", 0), *self._mentioning(FORCE), harmless, swearing],
            ),
            "profanity": Preset(
                [
                    self._news("obscene", 1),
                    self._column("Jigsaw", jigsaw, "obscene", 1),
                    _split("ConvAbuse", filter(moderation.swears, turns), trained_on=False),
                    swearing,
                ],
                [self._news("obscene", 0), harmless],
            ),
            "spam": Preset(
                [
                    self._videos("1"),
                    _split("SMS Spam", sources.sms(self.data, "spam")),
                    _written("promotions"),
                ],
                [self._videos("0"), _split("SMS Spam", sources.sms(self.data, "ham")), harmless],
            ),
        }

    def _news(self, column: str, label: int) -> Texts:
        """`mini` was trained on single sentences of the comments that Toxic Spans has too."""
        rows = [row for row in self.news if row[column] == label]
        result = _split("Civil Comments", (r["text"] for r in rows if not r["in_toxic_spans"]))
        marked = _split("", (row["text"] for row in rows if row["in_toxic_spans"]))
        result.parts["fit"] += marked.parts["fit"]
        return result

    def _column(self, source: str, name: str, column: str, label: int) -> Texts:
        texts = (row["text"] for row in sources.lines(self.data, name) if row[column] == label)
        return _split(source, texts, trained_on=not name.endswith(held_out.UNSEEN_FILES))

    def _edos(self, category: str) -> Texts:
        rows = (row for row in self.edos if re.search(category, row["label_category"]))
        return _split("EDOS", (row["text"] for row in rows))

    def _chat(self, *marks: str, but: str = "") -> Texts:
        """Abuse of a chatbot that has one of `marks`, and not the mark `but`."""
        excluded = {text for text, is_abuse in presets.chat(self.data, [but]) if is_abuse}
        texts = (text for text, is_abuse in presets.chat(self.data, marks) if is_abuse)
        return _split("ConvAbuse", (t for t in texts if t not in excluded), trained_on=False)

    def _talk(self, *, toxic: bool) -> Texts:
        """Training drew on the harmless comments alone."""
        tables = (sources.table(self.data / f"wiki_toxicity/{name}.csv") for name in ("gn", "gc"))
        texts = (r["text"] for table in tables for r in table if bool(float(r["label"])) == toxic)
        return _split("Wikipedia talk pages", texts, trained_on=not toxic)

    def _mentioning(self, words: re.Pattern[str]) -> list[Texts]:
        """Civil comments with a preset's words, where its false alarms are. They only teach."""
        reddit = (t for t, tags in sources.goemotions(self.data, "train") if not tags & HOSTILE)
        pools = [_split("GoEmotions", filter(words.search, reddit)), self._talk(toxic=False)]
        for pool in pools:
            fit = [t for t in pool.parts["fit"] if words.search(t) and not moderation.swears(t)]
            pool.parts = {"fit": fit, "tune": [], "test": []}
        return pools

    def _videos(self, label: str) -> Texts:
        rows = (row for row in unseen.video_comments(self.data) if row["label"] == label)
        texts = (row["CONTENT"].replace("\ufeff", "") for row in rows)
        return _split("YouTube Spam", texts, trained_on=False)
