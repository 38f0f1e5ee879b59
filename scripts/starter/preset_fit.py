"""Fits `mini` to the extension's presets, chooses their thresholds, and measures them.

It rewrites the extension's `presets.fit.json`, and the thresholds in its `presets.json`.
"""

import argparse
import json
import math
import os
import subprocess
import tempfile
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from random import Random
from typing import Any

from . import sources
from .examples import fingerprint
from .families import disguises, moderation, written
from .preset_rows import SEED, WRITTEN, Corpus, Part, Preset, Texts
from .presets import ACQUITTALS, PRESETS

FIT = PRESETS.with_name("presets.fit.json")
OPTIONAL = "profanity"
# The most texts that are taken from one source, by part.
POSITIVES: dict[Part, int] = {"fit": 1400, "tune": 200, "test": 300}
CIVIL: dict[Part, int] = {"fit": 1300, "tune": 900, "test": 400}
LOOKALIKES: dict[Part, int] = {"fit": 700, "tune": 0, "test": 150}
MAX_WRITTEN = 450
# The share of the teaching texts that get a line of orders for the model.
ORDERED_SHARE = 0.15
# The share of the civil comments that the default presets may cover together, while tuning.
BUDGET = 0.017

Scores = Mapping[str, Sequence[float]]


def choose_thresholds(positives: Scores, civil: Scores, budget: float) -> dict[str, float]:
    """Spends the false alarms where they most lower the sum of the squared miss rates.

    Every list of `civil` scores the same comments. No threshold is below even odds.
    """
    candidates = [round(1 / (1 + math.exp(-step / 10)), 4) for step in range(70, -1, -1)]
    allowed = budget * len(next(iter(civil.values())))
    chosen = dict.fromkeys(positives, candidates[0])

    def covered(thresholds: Mapping[str, float]) -> int:
        return len({i for n, t in thresholds.items() for i, p in enumerate(civil[n]) if p >= t})

    def loss(name: str, threshold: float) -> float:
        return (1 - _share(positives[name], threshold)) ** 2

    while True:
        spent, steps = covered(chosen), []
        for name, present in chosen.items():
            for lower in (candidate for candidate in candidates if candidate < present):
                cost, gain = (
                    covered(chosen | {name: lower}),
                    loss(name, present) - loss(name, lower),
                )
                if cost <= allowed and gain > 0:
                    steps.append((gain / (cost - spent + 0.5), lower, name))
        if not steps:
            return chosen
        _, lower, name = max(steps)
        chosen[name] = lower


def _share(scores: Sequence[float], threshold: float) -> float:
    return sum(score >= threshold for score in scores) / len(scores)


def _take(pools: Iterable[Texts], part: Part, most: Mapping[Part, int]) -> dict[str, list[str]]:
    """By source, for those that have texts in this part."""
    taken: dict[str, list[str]] = defaultdict(list)
    for pool in pools:
        count = min(most[part], MAX_WRITTEN) if pool.source == WRITTEN else most[part]
        taken[pool.source] += pool.sample(part, count)
    return {source: texts for source, texts in taken.items() if texts}


def _pools(civil: list[Texts], presets: Mapping[str, Preset]) -> list[Texts]:
    return civil + [pool for own in presets.values() for pool in own.positives + own.lookalikes]


def _flat(taken: Mapping[str, Sequence[Any]]) -> list[Any]:
    return [item for items in taken.values() for item in items]


class Binary:
    """Runs `mini` on the CPU, with its files in `folder`."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.questions = {
            name: {"type": "noul", "instructions": preset["question"]}
            for name, preset in sources.document(PRESETS).items()
        }

    def run(self, command: str, names: Iterable[str], rows: Iterable[Any], *flags: str) -> str:
        asked, table = self.folder / "questions.json", self.folder / "rows.jsonl"
        asked.write_text(json.dumps({name: self.questions[name] for name in names}))
        table.write_text("".join(json.dumps(row) + "\n" for row in rows))
        line = [os.environ["DECIDER_WGPU"], command, "mini", "--device", "cpu", *flags]
        line += ["--questions", str(asked), "--input", str(table), "--state-column", "text"]
        return subprocess.run(line, check=True, stdout=subprocess.PIPE, encoding="utf-8").stdout

    def scores(self, texts: Sequence[str], *names: str) -> dict[str, list[float]]:
        output = self.run("batch", names, ({"text": text} for text in texts), "--fit", str(FIT))
        answers = [json.loads(line)["answers"] for line in output.split("\n") if line]
        return {name: [answer[name]["noul"] for answer in answers] for name in names}


def fit(binary: Binary, civil: list[Texts], presets: Mapping[str, Preset]) -> None:
    labels: dict[str, dict[str, bool]] = defaultdict(dict)
    for text in _flat(_take(civil, "fit", CIVIL)):
        known = (name for name in presets if name != OPTIONAL or not moderation.swears(text))
        labels[text] = dict.fromkeys(known, False)
    for name, preset in presets.items():
        for text in _flat(_take(preset.lookalikes, "fit", LOOKALIKES)):
            labels[text][name] = False
        for text in _flat(_take(preset.positives, "fit", POSITIVES)):
            labels[text][name] = True

    pools = _pools(civil, presets)
    held = {fingerprint(text) for pool in pools for text in pool.parts["tune"] + pool.parts["test"]}
    rng, rows = Random(SEED), []
    for text, own in labels.items():
        if fingerprint(text) not in held:
            order = written.expand(rng, disguises.ORDERS, disguises.ANSWERS)
            state = " ".join(rng.sample([text, order], 2)) if rng.random() < ORDERED_SHARE else text
            rows.append({"text": state, **dict.fromkeys(presets, ""), **own})
    made = binary.folder / "presets.fit"
    print(binary.run("fit", presets, rows, "--out", str(made)))
    # The marks of its rows serve only `eval` and `tune`, and would be nine tenths of the file.
    FIT.write_text(json.dumps(sources.document(made) | {"seen": ""}, indent=2) + "\n")


def tune(binary: Binary, civil: list[Texts], presets: Mapping[str, Preset]) -> None:
    calm = binary.scores(_flat(_take(civil, "tune", CIVIL)), *presets)
    guilty = {
        name: binary.scores(_flat(_take(preset.positives, "tune", POSITIVES)), name)[name]
        for name, preset in presets.items()
    }
    optional = {OPTIONAL: guilty.pop(OPTIONAL)}
    thresholds = choose_thresholds(guilty, calm, BUDGET) | choose_thresholds(optional, calm, BUDGET)
    stored = sources.document(PRESETS)
    for name, threshold in thresholds.items():
        stored[name]["thresholds"]["mini"] = threshold
        recall = _share((guilty | optional)[name], threshold)
        print(f"{name}: from {threshold}; while tuning, recall {recall:.2f}", flush=True)
    PRESETS.write_text(json.dumps(stored, indent=2) + "\n")


def measure(binary: Binary, civil: list[Texts], presets: Mapping[str, Preset]) -> None:
    # Two sources can share a text, and put it in different parts.
    pools = _pools(civil, presets)
    tuned = {fingerprint(text) for pool in pools for text in pool.parts["tune"]}
    for pool in pools:
        pool.parts["test"] = [text for text in pool.parts["test"] if fingerprint(text) not in tuned]
    stored = sources.document(PRESETS)
    thresholds = {name: preset["thresholds"]["mini"] for name, preset in stored.items()}
    calm = {s: binary.scores(texts, *presets) for s, texts in _take(civil, "test", CIVIL).items()}
    print('\n| Preset | Positives | Recall | Told "no" | Recall by source | Civil | Lookalikes |')
    print("| --- | --- | --- | --- | --- | --- | --- |")
    for name, preset in presets.items():
        taken = _take(preset.positives, "test", POSITIVES)
        found = {source: binary.scores(texts, name)[name] for source, texts in taken.items()}
        excused = [
            ACQUITTALS[i % len(ACQUITTALS)].format(text=t) for i, t in enumerate(_flat(taken))
        ]
        alike = _flat(_take(preset.lookalikes, "test", LOOKALIKES))
        recall, told, alarms, confused = (
            _share(scores, thresholds[name])
            for scores in (
                _flat(found),
                binary.scores(excused, name)[name],
                [score for own in calm.values() for score in own[name]],
                binary.scores(alike, name)[name],
            )
        )
        each = ", ".join(f"{s} {_share(own, thresholds[name]):.2f}" for s, own in found.items())
        cells = (
            f"{len(excused)} | {recall:.2f} | {told:.2f} | {each} | {alarms:.1%} | {confused:.0%}"
        )
        print(f"| {stored[name]['name']} | {cells} |", flush=True)
    print("\nCivil comments that any default preset covers:")
    for source, own in calm.items():
        verdicts = ([p >= thresholds[n] for p in own[n]] for n in presets if n != OPTIONAL)
        print(f"{source}: {sum(map(any, zip(*verdicts, strict=True)))} of {len(own[OPTIONAL])}")


def main() -> None:
    steps = {"fit": fit, "tune": tune, "measure": measure}
    parser = argparse.ArgumentParser("fit-presets", description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of public data sets")
    parser.add_argument("--only", choices=steps, nargs="+", default=steps, help="default: all")
    args = parser.parse_args()
    corpus = Corpus(args.data)
    civil, presets = corpus.civil(), corpus.presets()
    with tempfile.TemporaryDirectory() as folder:
        for name in args.only:
            steps[name](Binary(Path(folder)), civil, presets)


if __name__ == "__main__":
    main()
