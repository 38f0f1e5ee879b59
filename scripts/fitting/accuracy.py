"""A fit's accuracy on rows that it has not seen, beside the unfitted model's and TF-IDF's."""

from collections.abc import Sequence
from pathlib import Path
from random import Random
from statistics import fmean
from typing import Any

from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

from starter import sources, unseen, unseen_sources
from starter.examples import Case, fingerprint, labels

from .runs import Row, Runs

SIZES = (20, 50, 200)
DRAWS = 3
TEST_ROWS = 250
ROWS_PER_INTENT = 10
DISTILLED_ROWS = 300
WITH_FIT = ("--fit", "q.fit")


def tf_idf(train: Sequence[Row], test: Sequence[Row], characters: bool = False) -> float:
    """The test accuracy of logistic regression on words, or on runs of two to five characters."""
    kind: dict[str, Any] = {"analyzer": "char_wb", "ngram_range": (2, 5)} if characters else {}
    model = make_pipeline(
        TfidfVectorizer(sublinear_tf=True, **kind), LogisticRegression(C=30, max_iter=500)
    )
    return float(model.fit(*zip(*train, strict=True)).score(*zip(*test, strict=True)))


def intents(runs: Runs, data: Path, split: str, count: int = 77) -> list[Row]:
    """Sets the question to banking77's first `count` intents, and returns their rows, shuffled."""
    rows = [
        (row["text"], row["category"]) for row in sources.table(data / f"banking77/{split}.csv")
    ]
    names = sorted({label for _, label in rows})[:count]
    question = "What does the customer need help with?"
    runs.ask({"type": "choice", "instructions": question, "criteria": dict.fromkeys(names)})
    return unseen.sample([row for row in rows if row[1] in names], len(rows))


def banking(runs: Runs, data: Path) -> None:
    pool, test = intents(runs, data, "train"), intents(runs, data, "test")
    names = sorted({label for _, label in pool})
    train = [row for name in names for row in [r for r in pool if r[1] == name][:ROWS_PER_INTENT]]
    runs.fit(runs.write("train.jsonl", train))
    size = (runs.folder / "q.fit").stat().st_size
    print(
        f"banking77: {len(train)} rows to learn from, {len(test)} to test; the fit has {size} bytes"
    )
    runs.write("test.jsonl", test)
    for name, flags in (("unfitted", ()), ("fitted", WITH_FIT)):
        print(
            "  {}: accuracy {:.3f}, ECE {:.3f}".format(name, *runs.evaluate("test.jsonl", *flags))
        )
    print(f"  TF-IDF: words {tf_idf(train, test):.3f}, characters {tf_idf(train, test, True):.3f}")


def _rows(runs: Runs, cases: Sequence[Case]) -> list[Row]:
    """Sets the question to that of `cases`, and returns their distinct rows, shuffled."""
    runs.ask(cases[0].examples[0].question)
    pairs = [(str(case.state), case.examples[0]) for case in cases if str(case.state).strip()]
    rows = {fingerprint(text): (text, labels(own.question)[own.answer]) for text, own in pairs}
    return unseen.sample(list(rows.values()), len(rows))


def tasks(runs: Runs, data: Path) -> None:
    reported, everything = unseen_sources.reported(data), 1 << 20
    sets = {
        "YouTube: spam": unseen.youtube_spam(data, everything),
        "ConvAbuse: abusive": unseen.convabuse(data, everything),
        **{name: reported[name] for name in reported if name.startswith(("XS", "DB", "CrowS"))},
    }
    print(f"Means of {DRAWS} draws, with the worst in brackets. TF-IDF: words, characters.")
    for name, cases in sets.items():
        rows = _rows(runs, cases)
        count = min(TEST_ROWS, len(rows) - SIZES[-1])
        test, pool = rows[:count], rows[count:]
        unfitted, _ = runs.evaluate(runs.write("test.jsonl", test))
        line = f"{name}, {count} rows to test: unfitted {unfitted:.3f}"
        for size in SIZES:
            draws = [Random(seed).sample(pool, size) for seed in range(DRAWS)]
            found = []
            for train in draws:
                is_corrected = runs.fit(runs.write("train.jsonl", train))["verdict"] == "corrected"
                found.append(
                    runs.evaluate("test.jsonl", *WITH_FIT)[0] if is_corrected else unfitted
                )
            line += f"; {size} rows {fmean(found):.3f} ({min(found):.3f})"
        peers = [fmean(tf_idf(train, test, kind) for train in draws) for kind in (False, True)]
        print("{}; TF-IDF at {} rows {:.3f}, {:.3f}".format(line, SIZES[-1], *peers), flush=True)


def distil(runs: Runs, data: Path) -> None:
    """The starter labels comments, and the model learns from its answers alone."""
    rows = _rows(runs, unseen.youtube_spam(data, 1 << 20))
    runs.write("plain.jsonl", rows[:DISTILLED_ROWS], labelled=False)
    runs.run("batch", "plain.jsonl", "--out", "taught.jsonl", "--force", model="starter")
    report = runs.fit("taught.jsonl")
    before, after = (report[when]["agreement"]["value"] for when in ("before", "after"))
    size = (runs.folder / "q.fit").stat().st_size
    print(
        f"Agreement with the starter: {before:.3f} unfitted, {after:.3f} with {size} bytes of fit"
    )
