"""Measures a model on the unseen sets and prints a Markdown table, a row at a time."""

from collections.abc import Callable, Sequence
from pathlib import Path

from . import metrics, unseen
from .examples import Case
from .metrics import Group, Metric

MEASURES: dict[str, Metric] = {
    "accuracy": metrics.accuracy,
    "both right": metrics.all_right,
    "AUROC": metrics.auroc,
    "ECE": metrics.ece,
    "Brier": metrics.brier,
}
# Name, cases, measure, its target, and what the cases at even and odd positions have in common.
SETS: tuple[tuple[str, Callable[[Path, int], list[Case]], str, float, tuple[str, ...]], ...] = (
    ("banking77, five options", unseen.banking77, "accuracy", 0.92, ()),
    ("convabuse, abusive or not", unseen.convabuse, "AUROC", 0.90, ()),
    ("youtube_spam", unseen.youtube_spam, "AUROC", 0.85, ()),
    ("Opposite questions", unseen.opposites, "both right", 0.80, ("happy / upset", "new words")),
    ("Tool arguments", unseen.tool_arguments, "AUROC", 0.90, ("in the question", "in the state")),
)
MAX_ECE = 0.08


def evaluate(data: Path, predict: Callable[[Case], Group], rows: int) -> None:
    print("| Set | Rows | Measure | Result | 95% interval | Target |")
    print("| --- | --- | --- | --- | --- | --- |")
    pooled: list[Group] = []
    for name, cases, measure, target, halves in SETS:
        groups = [predict(case) for case in cases(data, rows)]
        pooled += groups
        _row(name, groups, measure, target)
        for offset, half in enumerate(halves):
            _row(f"{name}: {half}", groups[offset::2], measure)
        if measure == "AUROC":
            _row(name, groups, "accuracy")
        _row(name, groups, "ECE")
    _row("All of the above", pooled, "ECE", MAX_ECE)

    tasks = [prediction for case in unseen.jevbench(data) for prediction in predict(case)]
    pairs = [tasks[index : index + 2] for index in range(0, len(tasks), 2)]
    for measure in ("accuracy", "Brier", "ECE"):
        _row("jevbench, pairs of paraphrases", pairs, measure)


def _row(name: str, groups: Sequence[Group], measure: str, target: float | None = None) -> None:
    value = MEASURES[measure](groups)
    low, high = metrics.interval(MEASURES[measure], groups)
    verdict = ""
    if target is not None:
        sign, met = ("≤", value <= target) if measure == "ECE" else ("≥", value >= target)
        verdict = f"{sign} {target:.2f}, {'met' if met else 'missed'}"
    cells = (name, len(groups), measure, f"{value:.3f}", f"{low:.3f}–{high:.3f}", verdict)
    print("|", " | ".join(map(str, cells)), "|", flush=True)
