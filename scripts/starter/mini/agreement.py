"""The PyTorch twin's answers, which the engine must give too."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from statistics import fmean
from typing import Any

from .. import client, metrics, unseen, unseen_sources
from . import checkpoint
from .network import Network
from .prompt import Prompter

TOLERANCE = 0.01
# The checkpoint records its answers to these requests, for `verify` to replay. They are short,
# because pages run `verify` too.
REPLAYED = (
    {
        "state": "The parcel came late again, and nobody told me why.",
        "questions": {
            "upset": {"type": "noul", "instructions": "Is the writer annoyed?"},
            "team": {
                "type": "choice",
                "instructions": "Who should answer?",
                "criteria": {"support": "complaints", "delivery": None, "sales": None},
            },
        },
    },
    {
        "state": {"review": "Decent, but the strap is a bit loose."},
        "questions": {
            "stars": {"type": "score", "instructions": "How good is it?", "criteria": list("12345")}
        },
    },
)


def recorded(
    network: Network, prompter: Prompter, temperatures: Mapping[str, float], request: Any
) -> dict[str, Any]:
    """A request with its answers, in the form of a manifest's evidence."""
    windows = prompter.windows(request["state"])
    questions = [prompter.question(question) for question in request["questions"].values()]
    tokens = sum(map(len, windows))
    tokens += sum(len(q.ids) * len(windows) + sum(map(len, q.options)) for q in questions)
    probabilities = [
        [round(p, 4) for p in metrics.softmax(logits.tolist(), temperatures[question.kind])]
        for question, logits in zip(questions, network.answer(windows, questions), strict=True)
    ]
    return {"request": json.dumps(request), "input_tokens": tokens, "probabilities": probabilities}


def agree(data: Path, folder: Path, ports: Sequence[int], questions: int) -> bool:
    """Compares servers with the twin. A question's error is that of its worst probability."""
    twin = checkpoint.load(folder)
    pool = [case for cases in unseen_sources.reported(data).values() for case in cases[:300]]
    cases = unseen.sample(pool + unseen.jevbench(data), questions)
    expected = [recorded(*twin, client.request_body(case)) for case in cases]
    agrees = True
    for port in ports:
        errors, miscounted = [], 0
        for case, theirs in zip(cases, expected, strict=True):
            response = client.post(port, case)
            miscounted += response["usage"]["input_tokens"] != theirs["input_tokens"]
            (ours,), (wanted,) = client.predictions(case, response), theirs["probabilities"]
            errors.append(max(abs(a - b) for a, b in zip(ours.probabilities, wanted, strict=True)))
        agrees &= fmean(errors) <= TOLERANCE and not miscounted
        print(
            f"port {port}: {len(errors)} questions, {miscounted} tokenized differently; "
            f"mean error {fmean(errors):.4f}, largest {max(errors):.4f}"
        )
    return agrees
