"""Checks that the Python reference and a running server give the same answers."""

import tempfile
from pathlib import Path

from strands_decider.infer import load_engine
from strands_decider.prompting import render_state
from strands_decider.schema import SystemOneRequest

from . import checkpoint, client, mix
from .examples import Case, noul

TOLERANCE = 0.002
# Spaces before digits are where transformers' own pre-tokenizer departs from the base's file.
DIGITS = Case("Order  12345 cost $1,299.50 on\n\n 2024-03-07, x2 ½", [noul("Is  42 over 7?", 1)])


def agree(data: Path, folder: Path, port: int, requests: int) -> bool:
    with tempfile.TemporaryDirectory() as complete:
        checkpoint.export(folder, Path(complete))
        engine = load_engine(complete, device="cpu")
    tokenizer = checkpoint.tokenizer()
    stream = mix.Stream(mix.load(data, validation=True), seed=0, drawn={})

    largest, mismatches = 0.0, 0
    for case in [DIGITS, *(stream.draw()[1] for _ in range(requests - 1))]:
        expected = engine.evaluate(SystemOneRequest(**client.request_body(case))).model_dump()
        actual = client.post(port, case)
        state = render_state(case.state)
        mismatches += (
            engine.tok(state)["input_ids"] != tokenizer.encode(state).ids
            or expected["usage"]["input_tokens"] != actual["usage"]["input_tokens"]
        )
        ours, theirs = (
            [p for row in client.predictions(case, response) for p in row.probabilities]
            for response in (actual, expected)
        )
        largest = max(largest, *(abs(a - b) for a, b in zip(ours, theirs, strict=True)))
    print(f"{requests} requests: {mismatches} tokenized differently")
    print(f"largest difference in a probability: {largest:.4f} (tolerance {TOLERANCE})")
    return mismatches == 0 and largest <= TOLERANCE
