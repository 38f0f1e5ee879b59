"""Readers for the public sets used in training. docs/training.md gives the folder's layout."""

import csv
import functools
import gzip
import html
import json
import re
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Any

SLOT = re.compile(r"\[(\w+) : ([^\]]+)\]")


@dataclass(frozen=True)
class Span:
    worker: str
    kind: str
    start: int
    end: int


@dataclass(frozen=True)
class MarkedComment:
    text: str
    workers: int
    spans: list[Span]


@dataclass(frozen=True)
class Utterance:
    text: str
    domain: str
    intent: str
    slots: tuple[tuple[str, str], ...] = ()


def table(path: Path, delimiter: str = ",") -> list[dict[str, str]]:
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file, delimiter=delimiter))


def unquoted_table(path: Path) -> list[list[str]]:
    lines = path.read_text(encoding="utf-8-sig", errors="replace").split("\n")
    return [line.split("\t") for line in lines if line.strip()]


def document(path: Path) -> Any:
    return json.loads(path.read_text(encoding="utf-8"))


def lines(data: Path, name: str) -> list[dict[str, Any]]:
    """The rows of a set under `more`, such as "permissive/hatemoji"."""
    with gzip.open(data / f"more/{name}.jsonl.gz", "rt", encoding="utf-8") as file:
        return [json.loads(line) for line in file]


@functools.cache
def tasks(data: Path) -> dict[str, list[tuple[str, str]]]:
    """The (text, label) rows of each task of Super-NaturalInstructions, by the task's name."""
    grouped = defaultdict(list)
    for row in lines(data, "permissive/sni") + lines(data, "share_alike/sni"):
        grouped[row["task"]].append((row["text"].strip(), row["label"]))
    return dict(grouped)


def task(data: Path, number: int) -> list[tuple[str, str]]:
    return next(rows for name, rows in tasks(data).items() if name.startswith(f"task{number}_"))


def fields(text: str, *names: str) -> list[str]:
    """The values of a task's text that reads "Name: value Other: value"."""
    pattern = "".join(rf"\s*(?:<sep>)?\s*{name}:\s*(.*?)" for name in names)
    match = re.fullmatch(pattern, text, re.DOTALL)
    if match is None:
        raise ValueError(f"{text!r} lacks one of the fields {names}")
    return list(match.groups())


def tidy(text: str) -> str:
    """Removes the marks of a text's site, which would give its label away."""
    text = html.unescape(text)
    text = re.sub(r"\bRT\b|@\w+:?|https?://t\.co/\S*|\[(URL|USER)\]|NEWLINE|={2,}", " ", text)
    text = text.replace("[NAME]", "Alex")
    return " ".join(text.split()).lstrip('!:"“” ').rstrip('"“” ')


def toxic_spans(data: Path) -> list[MarkedComment]:
    folder = data / "toxic_spans"
    comment_of = {row["annotation"]: row["comment_id"] for row in table(folder / "annotations.csv")}
    workers: dict[str, int] = defaultdict(int)
    for comment in comment_of.values():
        workers[comment] += 1
    spans = defaultdict(list)
    for row in table(folder / "spans.csv"):
        if row["type"] and row["start"] and row["end"]:
            span = Span(row["annotation"], row["type"], int(row["start"]), int(row["end"]))
            spans[comment_of[row["annotation"]]].append(span)
    return [
        MarkedComment(row["comment_text"], workers[row["comment_id"]], spans[row["comment_id"]])
        for row in table(folder / "comments.csv")
    ]


def clean_wiki_comments(data: Path) -> list[str]:
    """Comments that both the raters and the set's classifier found harmless."""
    rows = table(data / "wiki_toxicity/gn.csv") + table(data / "wiki_toxicity/gc.csv")
    return [tidy(row["text"]) for row in rows if not float(row["label"]) and _is_calm(row)]


def _is_calm(row: dict[str, str]) -> bool:
    return float(row["api"] or 1) < 0.3


def sms(data: Path, label: str) -> list[str]:
    rows = unquoted_table(data / "sms_spam/sms.tsv")
    return [tidy(text) for kind, text in rows if kind == label]


def goemotions(data: Path, split: str) -> list[tuple[str, frozenset[str]]]:
    names = (data / "goemotions/labels.txt").read_text(encoding="utf-8").split()
    return [
        (tidy(text), frozenset(names[int(label)] for label in labels.split(",")))
        for text, labels, _ in unquoted_table(data / f"goemotions/{split}.tsv")
    ]


def vader(data: Path, corpus: str) -> list[tuple[str, list[int]]]:
    """Texts with each rater's vote, from -4 to 4."""
    ratings = unquoted_table(data / f"vader/{corpus}_anonDataRatings.txt")
    votes = {row[0]: json.loads(row[3]) for row in ratings}
    texts = unquoted_table(data / f"vader/{corpus}_GroundTruth.txt")
    return [(tidy(row[2]), votes[row[0]]) for row in texts if row[0] in votes]


def clinc(data: Path) -> list[Utterance]:
    domains = document(data / "clinc150/domains.json")
    domain_of = {intent: domain for domain, intents in domains.items() for intent in intents}
    splits = document(data / "clinc150/data_small.json")
    rows = splits["train"] + splits["val"] + splits["test"]
    return [Utterance(text, domain_of[intent], intent) for text, intent in rows]


def hwu(data: Path) -> list[Utterance]:
    return [
        Utterance(
            SLOT.sub(r"\2", row["answer_annotation"]),
            row["scenario"],
            f"{row['scenario']}_{row['intent']}",
            tuple(SLOT.findall(row["answer_annotation"])),
        )
        for path in sorted(data.glob("hwu64/*/*.csv"))
        for row in table(path, ";")
    ]


def nlupp(data: Path, domain: str) -> list[tuple[str, frozenset[str]]]:
    return [
        (row["text"], frozenset(row.get("intents", ())))
        for path in sorted(data.glob(f"nlupp/{domain}/fold*.json"))
        for row in document(path)
    ]


def premises(data: Path) -> list[tuple[str, list[tuple[str, str]]]]:
    """Each NLI premise with its (hypothesis, label) pairs."""
    grouped = defaultdict(list)
    for row in table(data / "cad_nli/train.tsv", "\t"):
        grouped[row["sentence1"]].append((row["sentence2"], row["gold_label"]))
    return list(grouped.items())
