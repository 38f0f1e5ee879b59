"""Measures a model on the unseen sets and prints a Markdown table, a row at a time."""

from collections.abc import Callable, Sequence
from pathlib import Path
from statistics import fmean

from . import metrics, unseen, unseen_sources
from .examples import Case, Example
from .metrics import Group, Metric

MEASURES: dict[str, Metric] = {
    "accuracy": metrics.accuracy,
    "both right": metrics.all_right,
    "AUROC": metrics.auroc,
    "ECE": metrics.ece,
    "Brier": metrics.brier,
}
# Name, cases, measure, and what the cases at even and odd positions have in common.
SETS: tuple[tuple[str, Callable[[Path, int], list[Case]], str, tuple[str, ...]], ...] = (
    ("banking77, five options", unseen.banking77, "accuracy", ()),
    ("convabuse, abusive or not", unseen.convabuse, "AUROC", ()),
    ("youtube_spam", unseen.youtube_spam, "AUROC", ()),
    ("Opposite questions", unseen.opposites, "both right", ("happy / upset", "new words")),
    ("Tool arguments", unseen.tool_arguments, "AUROC", ("in the question", "in the state")),
)


def evaluate(data: Path, predict: Callable[[Case], Group], rows: int) -> None:
    print("| Set | Rows | Measure | Result | 95% interval |")
    print("| --- | --- | --- | --- | --- |")
    pooled: list[Group] = []
    for name, cases, measure, halves in SETS:
        groups = [predict(case) for case in cases(data, rows)]
        pooled += groups
        _row(name, groups, measure)
        for offset, half in enumerate(halves):
            _row(f"{name}: {half}", groups[offset::2], measure)
        if measure == "AUROC":
            _row(name, groups, "accuracy")
        _row(name, groups, "ECE")
    _row("All of the above", pooled, "ECE")

    tasks = [prediction for case in unseen.jevbench(data) for prediction in predict(case)]
    pairs = [tasks[index : index + 2] for index in range(0, len(tasks), 2)]
    for measure in ("accuracy", "Brier", "ECE"):
        _row("jevbench, pairs of paraphrases", pairs, measure)


def evaluate_sources(data: Path, predict: Callable[[Case], Group], rows: int) -> None:
    """Like `evaluate`, for the sets of `unseen_sources`."""
    print("| Set | Rows | Measure | Result | 95% interval |")
    print("| --- | --- | --- | --- | --- |")
    values, pooled = [], []
    for name, cases in unseen_sources.some(unseen_sources.reported(data), rows).items():
        groups = [predict(case) for case in cases]
        pooled += groups
        values.append(_row(name, groups, measure_of([e for c in cases for e in c.examples])))
    print(f"| Mean | | | {fmean(values):.3f} | |")
    _row("All of the above", pooled, "ECE")


def measure_of(examples: Sequence[Example]) -> str:
    return "AUROC" if all(example.kind == "noul" for example in examples) else "accuracy"


def _row(name: str, groups: Sequence[Group], measure: str) -> float:
    value = MEASURES[measure](groups)
    low, high = metrics.interval(MEASURES[measure], groups)
    cells = (name, len(groups), measure, f"{value:.3f}", f"{low:.3f}–{high:.3f}")
    print("|", " | ".join(map(str, cells)), "|", flush=True)
    return value
