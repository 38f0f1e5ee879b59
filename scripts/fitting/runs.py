"""Running the binary on rows, as a user would."""

import json
import os
import subprocess
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

# A text and its label.
Row = tuple[str, str]


@dataclass
class Runs:
    """Runs the binary on files in `folder`, which all have one question, called `q`."""

    folder: Path
    model: str

    def ask(self, question: Mapping[str, Any]) -> None:
        (self.folder / "q.json").write_text(json.dumps({"q": question}), encoding="utf-8")

    def write(self, name: str, rows: Sequence[Row], labelled: bool = True) -> str:
        fields = ({"state": text, **({"q": label} if labelled else {})} for text, label in rows)
        lines = "".join(json.dumps(row) + "\n" for row in fields)
        (self.folder / name).write_text(lines, encoding="utf-8")
        return name

    def run(self, command: str, rows: str, *flags: str, model: str = "") -> tuple[str, float]:
        """Runs `command` on the file `rows`. Returns its output and the seconds that it took."""
        words = [os.environ["DECIDER_WGPU"], command, model or self.model, "--input", rows]
        words += ["--questions", "q.json", "--no-advice", "--device", "cpu", *flags]
        started = time.perf_counter()
        done = subprocess.run(words, cwd=self.folder, capture_output=True, text=True, check=False)
        if done.returncode:
            raise RuntimeError(f"{' '.join(words)} failed:\n{done.stderr}")
        return done.stdout, time.perf_counter() - started

    def fit(self, rows: str) -> dict[str, Any]:
        """Writes `q.fit`, and returns the report on the question."""
        printed, _ = self.run("fit", rows, "--out", "q.fit", "--json")
        return dict(json.loads(printed)["questions"][0])

    def evaluate(self, rows: str, *flags: str, model: str = "") -> tuple[float, float]:
        """The accuracy and the ECE."""
        [report] = json.loads(self.run("eval", rows, "--json", *flags, model=model)[0])["questions"]
        return report["accuracy"]["value"], report["ece"]["value"]
