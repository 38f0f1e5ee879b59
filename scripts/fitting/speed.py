"""What fitting and a fitted answer cost, as ratios to the model's own pass in the same run."""

import json
from itertools import cycle, islice
from pathlib import Path
from statistics import median

from .accuracy import WITH_FIT, intents
from .runs import Runs

OPTIONS = 20
SIZES = (1_000, 10_000)
TIMED_ROWS = 200
ROUNDS = 5


def costs(runs: Runs, data: Path) -> None:
    pool = intents(runs, data, "train", OPTIONS)
    for size in SIZES:
        # The chosen intents have only 2,600 rows, so they repeat, with a number to make each
        # distinct.
        rows = [
            (f"{text} {at}", label) for at, (text, label) in enumerate(islice(cycle(pool), size))
        ]
        runs.write("rows.jsonl", rows)
        _, model = runs.run("batch", "rows.jsonl")
        _, whole = runs.run("fit", "rows.jsonl", "--out", "q.fit")
        print(
            f"{size} rows: batch {model:.1f} s, fit {whole:.1f} s, {whole / model:.2f} times",
            flush=True,
        )

    runs.write("rows.jsonl", intents(runs, data, "test", OPTIONS)[:TIMED_ROWS])
    ratios = []
    for _ in range(ROUNDS):
        plain, fitted = (_seconds_a_row(runs, *flags) for flags in ((), WITH_FIT))
        ratios.append(fitted / plain)
    print(f"A fitted answer takes {median(ratios):.3f} times as long as a plain one")


def _seconds_a_row(runs: Runs, *flags: str) -> float:
    """The seconds that a row takes by `eval`'s own clock, which leaves out loading the model."""
    report = json.loads(runs.run("eval", "rows.jsonl", "--json", *flags)[0])
    return 1 / float(report["latency"]["rows_per_second"])
