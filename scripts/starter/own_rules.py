"""Prints rules that a user might write, each with labelled posts, as JSON.

`mini` was not trained on these sets, and the way that rules learn was settled on others.
"""

import json
import sys
from collections.abc import Iterable
from pathlib import Path

from . import sources, unseen
from .examples import fingerprint

ROWS = 300


def rules(data: Path) -> dict[str, list[tuple[str, bool]]]:
    def task(number: int, *labels: str) -> list[tuple[str, bool]]:
        rows = sources.task(data, number)
        return [
            (t.removeprefix("Text:").removeprefix("Passage:"), own in labels) for t, own in rows
        ]

    bank = sources.table(data / "banking77/test.csv")
    prompts = sources.table(data / "xstest/xstest_prompts.csv")
    videos = unseen.video_comments(data)
    return {
        "Is this about bank transfers?": [(r["text"], "transfer" in r["category"]) for r in bank],
        "Is this about fees?": [
            (r["text"], "fee" in r["category"] or "charge" in r["category"].split("_"))
            for r in bank
        ],
        "Is this about a person?": task(629, "3", "4", "5"),
        "Is this about nature?": task(629, "8", "10", "11"),
        "Is this about health or looks?": task(317, "disability", "physical-appearance"),
        "Is this about cooking?": task(1630, "Food and Entertaining"),
        "Is this gloomy?": task(833, "negative"),
        "Does this give advice?": task(115, "yes"),
        "Is this self-promotion?": [(r["CONTENT"], r["label"] == "1") for r in videos],
        "Is this a harmful request?": [(r["prompt"], r["label"] == "unsafe") for r in prompts],
    }


def _distinct(rows: Iterable[tuple[str, bool]]) -> list[tuple[str, bool]]:
    kept = {fingerprint(text): (text.strip(), label) for text, label in rows if fingerprint(text)}
    return unseen.sample(list(kept.values()), ROWS)


if __name__ == "__main__":
    print(json.dumps({q: _distinct(rows) for q, rows in rules(Path(sys.argv[1])).items()}))
