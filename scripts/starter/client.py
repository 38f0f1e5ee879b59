"""Cases as `/v1/systemone` requests, and answers as predictions."""

import json
import urllib.error
import urllib.request
from typing import Any

from .examples import Case, labels
from .metrics import Prediction

TIMEOUT_SECONDS = 600


def request_body(case: Case) -> dict[str, Any]:
    questions = {f"q{index}": example.question for index, example in enumerate(case.examples)}
    return {"state": case.state, "questions": questions}


def predictions(case: Case, response: dict[str, Any]) -> list[Prediction]:
    result = []
    for index, example in enumerate(case.examples):
        answer = response["answers"][f"q{index}"]
        if example.kind == "noul":
            probabilities = [1.0 - answer["noul"], answer["noul"]]
        else:
            probabilities = [answer["probabilities"][name] for name in labels(example.question)]
        result.append(Prediction(probabilities, example.answer))
    return result


def post(port: int, case: Case) -> dict[str, Any]:
    url = f"http://127.0.0.1:{port}/v1/systemone"
    body = json.dumps(request_body(case)).encode()
    request = urllib.request.Request(url, body, {"Content-Type": "application/json"})
    try:
        with urllib.request.urlopen(request, timeout=TIMEOUT_SECONDS) as response:
            return dict(json.load(response))
    except urllib.error.HTTPError as error:
        raise ConnectionError(f"{url} answered {error.code}: {error.read().decode()}") from error
    except urllib.error.URLError as error:
        raise ConnectionError(f"no server at {url}: {error.reason}") from error


def ask(port: int, case: Case) -> list[Prediction]:
    return predictions(case, post(port, case))
