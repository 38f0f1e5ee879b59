"""Measures `decider-wgpu fit` on public sets that `mini` was not trained on."""

import argparse
import tempfile
from pathlib import Path

PARTS = ("banking", "tasks", "distil", "speed")


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/bench-fit", description=__doc__)
    parser.add_argument("data", type=Path, help="the data folder of docs/training.md")
    parser.add_argument("--model", default="mini")
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS)
    arguments = parser.parse_args()

    # These import scikit-learn, which the help does not need.
    from . import accuracy, speed
    from .runs import Runs

    with tempfile.TemporaryDirectory() as folder:
        runs = Runs(Path(folder), arguments.model)
        parts = (accuracy.banking, accuracy.tasks, accuracy.distil, speed.costs)
        for name, part in zip(PARTS, parts, strict=True):
            if name in arguments.only:
                part(runs, arguments.data)


main()
