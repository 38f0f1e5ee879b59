"""Measures the network in PyTorch, on rows that are neither trained on nor reported."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from statistics import fmean

from .. import evaluation, metrics, unseen_sources
from ..examples import Case, Example
from . import agreement, checkpoint, mix
from .network import Network
from .prompt import Prompter

# These pools' validation rows come from the same patterns as their training rows.
GENERATED = (
    "abuse/|acts/|templates/|lookalikes/kind|lookalikes/cruel|moderation/promotions|tools/reworded"
    "|inference/exclusive|inference/details|harms/identities"
)
DEVELOPMENT_ROWS = 200
Results = Sequence[tuple[list[float], Example]]


def logits(network: Network, prompter: Prompter, case: Case) -> list[list[float]]:
    questions = [prompter.question(example.question) for example in case.examples]
    return [row.tolist() for row in network.answer(prompter.windows(case.state), questions)]


def results(
    data: Path, stream: mix.Stream, network: Network, prompter: Prompter, states: int
) -> dict[str, Results]:
    """The logits on each development set, and on each family's validation rows."""
    sets = defaultdict(
        list, unseen_sources.some(unseen_sources.development(data), DEVELOPMENT_ROWS)
    )
    for _ in range(states):
        pool, case = stream.draw()
        if pool == "harms/languages":
            sets["(other languages)"].append(case)
        elif not pool.startswith(tuple(GENERATED.split("|"))):
            sets[pool.partition("/")[0]].append(case)
    return {
        name: [
            pair
            for case in cases
            for pair in zip(logits(network, prompter, case), case.examples, strict=True)
        ]
        for name, cases in sets.items()
    }


def report(by_set: Mapping[str, Results], temperatures: Mapping[str, float]) -> None:
    english = []
    for name, rows in sorted(by_set.items()):
        groups = [
            [metrics.Prediction(metrics.softmax(row, temperatures.get(e.kind, 1.0)), e.answer)]
            for row, e in rows
        ]
        measure = evaluation.measure_of([example for _, example in rows])
        value = evaluation.MEASURES[measure](groups)
        english += [] if name.startswith("(") else [value]
        print(
            f"{name}: {len(rows)} questions, {measure} {value:.3f}, ECE {metrics.ece(groups):.3f}"
        )
    print(f"mean of the English sets: {fmean(english):.3f}", flush=True)


def calibrate(folder: Path, data: Path, stream: mix.Stream, states: int) -> None:
    """Temperature calibration: fits one for each question type, on the weights as stored."""
    network, prompter, _ = checkpoint.load(folder)
    by_set = results(data, stream, network, prompter, states)
    by_kind = defaultdict(list)
    for row, example in (pair for rows in by_set.values() for pair in rows):
        by_kind[example.kind].append((row, example.target))
    temperatures = {kind: metrics.fit_temperature(rows) for kind, rows in sorted(by_kind.items())}
    answers = [agreement.recorded(network, prompter, temperatures, r) for r in agreement.REPLAYED]
    checkpoint.finish(folder, temperatures, answers)
    print(f"temperatures: {temperatures}")
    report(by_set, temperatures)
