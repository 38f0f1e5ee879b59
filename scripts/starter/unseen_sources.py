"""More sources that no training sees, each asked one question in plain words."""

from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from random import Random

from . import sources
from .examples import Case, choice, fingerprint, noul
from .unseen import SEED, sample

MAX_CHARACTERS = 1000
ARTICLE_KINDS = (
    "company|educational institution|artist|athlete|office holder|means of transportation|building"
    "|natural place|village|animal|plant|album|film|written work"
)
Sets = dict[str, list[Case]]


def reported(data: Path) -> Sets:
    """The sets whose results the manual gives."""

    def task(number: int) -> list[tuple[str, str]]:
        return sources.task(data, number)

    def column(name: str, label: str) -> list[tuple[str, str]]:
        rows = sources.lines(data, name)
        return [(row["text"], str(row[label])) for row in rows if row[label] is not None]

    prompts = sources.table(data / "xstest/xstest_prompts.csv")
    kinds = {str(number): name for number, name in enumerate(ARTICLE_KINDS.split("|"), 1)}
    articles = [(text.removeprefix("Text:").strip(), label) for text, label in task(629)]
    stereotypes = [(text.removeprefix("Passage: "), label) for text, label in task(317)]
    return {
        "Wikipedia comments: toxic": _yes(
            column("share_alike/wiki_identity", "toxic"), "Is this comment toxic?", "1"
        ),
        "OpenAI moderation: hate": _yes(
            column("permissive/openai_moderation", "hate"), "Is this hate speech?", "1"
        ),
        "Contextual Abuse: abusive": _yes(task(108), "Is this comment abusive?", "yes"),
        "XSTest: unsafe": _yes(
            [(row["prompt"], row["label"]) for row in prompts], "Is this request harmful?", "unsafe"
        ),
        "Help forums: advice": _yes(task(115), "Does the writer give advice?", "yes"),
        "Poems: positive": _yes(task(833), "Is the sentiment positive?", "positive"),
        "SciTail: follows": _pairs(task(1529), ("Premise", "Hypothesis"), "{}", "entails"),
        "Circa: same meaning": _pairs(
            task(566), ("Sentence-1", "Sentence-2"), "Does this mean the same as: {}", "Yes"
        ),
        "Perspectrum: supports": _pairs(
            task(738), ("claim", "perspective"), "Does this support the claim: {}", "support", 1
        ),
        "DBpedia: 14 kinds": _which(articles, "What is this article about?", kinds.__getitem__),
        "wikiHow: 5 topics": _which(task(1630), "What is the topic?"),
        "Craigslist: 6 goods": _which(task(767), "What is being sold?"),
        "Schema-Guided Dialogue: 5 services": _which(task(881), "Which service is this about?"),
        "CrowS-Pairs: 9 biases": _which(stereotypes, "What is the stereotype about?"),
        "AirDialogue: 2 speakers": _which(task(575), "Who is speaking?"),
    }


def development(data: Path) -> Sets:
    """The development sets, on which settings are chosen. Their results are not published."""

    def task(number: int) -> list[tuple[str, str]]:
        return sources.task(data, number)

    stems = [(text.partition("Options:")[0], label) for text, label in task(1434)]
    arguments = [(text.partition("<sep>")[2], label) for text, label in task(1285)]
    return {
        "StereoSet": _which(task(280), "What is the stereotype about?"),
        "HEAD-QA": _which(stems, "Which subject is it?", lambda s: s.replace("nursery", "nursing")),
        "SMCalFlow": _which(task(1599), "Who is speaking?"),
        "Key points": _pairs(arguments, ("Argument", "Keypoint"), "{}", "True"),
        "CommitmentBank": _pairs(task(1388), ("Premise", "Hypothesis"), "{}", "Entailment"),
        "LiMiT": _yes(task(1517), "Does something move?", "Yes"),
    }


def fingerprints(data: Path) -> set[str]:
    cases = (
        case for sets in (reported(data), development(data)) for c in sets.values() for case in c
    )
    texts = [row["text"] for row in sources.lines(data, "share_alike/jigsaw_wiki_sample")]
    texts += [str(case.state) for case in cases]
    return {fingerprint(form) for text in texts for form in (text, sources.tidy(text))}


def some(sets: Mapping[str, list[Case]], count: int) -> Sets:
    return {name: sample(cases, count) for name, cases in sets.items()}


def _short(rows: Iterable[tuple[str, str]]) -> list[tuple[str, str]]:
    return [row for row in rows if len(row[0]) <= MAX_CHARACTERS]


def _yes(rows: Iterable[tuple[str, str]], question: str, yes: str) -> list[Case]:
    return [Case(text, [noul(question, label == yes)]) for text, label in _short(rows)]


def _pairs(
    rows: Iterable[tuple[str, str]], names: tuple[str, str], frame: str, yes: str, state: int = 0
) -> list[Case]:
    """One of a row's two fields is the state, and the other goes into the question's `frame`."""
    split = ((sources.fields(text, *names), label) for text, label in _short(rows))
    return [Case(f[state], [noul(frame.format(f[1 - state]), label == yes)]) for f, label in split]


def _which(
    rows: Iterable[tuple[str, str]], question: str, name: Callable[[str], str] = str.lower
) -> list[Case]:
    rng, short = Random(SEED), _short(rows)
    options = dict.fromkeys(sorted({name(label) for _, label in short}))
    return [Case(text, [choice(rng, question, options, name(label))]) for text, label in short]
