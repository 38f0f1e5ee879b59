"""Temperature calibration: one for each question type, on validation rows with full prompts."""

from collections import defaultdict
from pathlib import Path

import torch

from . import checkpoint, metrics, mix
from .examples import Example
from .network import Network
from .packing import pack


def calibrate(data: Path, folder: Path, states: int) -> None:
    model, progress = checkpoint.load(folder)
    network, tokenizer = Network(model), checkpoint.tokenizer()
    stream = mix.Stream(mix.load(data, validation=True), progress.seed, {})
    by_kind: dict[str, list[tuple[list[float], Example]]] = defaultdict(list)
    by_family: dict[str, list[tuple[list[float], Example]]] = defaultdict(list)
    for _ in range(states):
        pool, case = stream.draw()
        with torch.no_grad():
            rows = network.logits([pack(tokenizer, case)])
        for logits, example in zip(rows, case.examples, strict=True):
            by_kind[example.kind].append((logits.tolist(), example))
            by_family[pool.partition("/")[0]].append((logits.tolist(), example))

    temperatures = {
        kind: metrics.fit_temperature([(logits, example.target) for logits, example in results])
        for kind, results in sorted(by_kind.items())
    }
    model.config.temperature_by_kind = temperatures
    checkpoint.store_config(folder, model.config)

    print(f"temperatures: {temperatures}")
    for name, results in sorted(by_kind.items()) + sorted(by_family.items()):
        predictions = [
            metrics.Prediction(metrics.softmax(logits, temperatures[example.kind]), example.answer)
            for logits, example in results
        ]
        accuracy, ece = metrics.accuracy([predictions]), metrics.ece([predictions])
        print(f"{name}: {len(results)} questions, accuracy {accuracy:.3f}, ECE {ece:.3f}")
