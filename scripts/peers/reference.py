"""Times the Python reference's server, on the CPU."""

import json
import os
import socket
import subprocess
import sys
import time
import urllib.error
import urllib.request
from dataclasses import dataclass
from pathlib import Path
from statistics import median

from .ours import QUESTIONS, TICKET, reap, threads

# The state and questions of each workload. For the token counts, the prompt's template takes 74,
# and each " the" one.
WORKLOADS = {
    "short": (TICKET, QUESTIONS[:1], 86),
    "five": (TICKET, QUESTIONS, 344),
    "512": (" ".join(["the"] * 438), QUESTIONS[:1], 512),
}


@dataclass(frozen=True)
class Result:
    seconds: dict[str, float]
    first_answer: float
    peak_bytes: int


def measure(checkpoint: str, runs: int) -> Result:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    program = str(Path(sys.executable).with_name("strands-decider"))
    command = [program, "serve", checkpoint, "--device", "cpu", "--port", str(port)]
    limits = dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS"), str(threads()))
    started = time.perf_counter()
    server = subprocess.Popen(command, stdout=subprocess.DEVNULL, env=os.environ | limits)
    try:
        while not _answers(port):
            if server.poll() is not None:
                raise RuntimeError("the reference's server ended")
            time.sleep(0.1)
        first_answer = time.perf_counter() - started
        seconds = {name: median(_ask(port, name) for _ in range(runs)) for name in WORKLOADS}
    finally:
        server.terminate()
    return Result(seconds, first_answer, reap(server))


def _answers(port: int) -> bool:
    try:
        _ask(port, "short")
    except urllib.error.URLError as error:
        if isinstance(error.reason, ConnectionRefusedError):
            return False
        raise
    return True


def _ask(port: int, workload: str) -> float:
    state, texts, tokens = WORKLOADS[workload]
    questions = {text: {"type": "noul", "instructions": text} for text in texts}
    request = urllib.request.Request(
        f"http://127.0.0.1:{port}/v1/systemone",
        json.dumps({"state": state, "questions": questions}).encode(),
        {"content-type": "application/json"},
    )
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as reply:
        response = json.load(reply)
    if response["usage"]["input_tokens"] != tokens:
        raise RuntimeError(f"{workload} took {response['usage']}: is this a Qwen3.5 checkpoint?")
    return float(response["latency_ms"]) / 1000
