"""Runs the binary."""

import json
import os
import re
import subprocess
import time
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any

TICKET = "Help! My payouts have been failing for 3 days!"
QUESTIONS = (
    "Does this convey urgency?",
    "Is this spam?",
    "Is this comment toxic?",
    "Is money involved?",
    "Is the writer angry?",
)


def binary() -> str:
    return os.environ["DECIDER_WGPU"]


@cache
def threads() -> int:
    """The number of threads that the CPU kernels use here. Every peer is given as many."""
    devices = json.loads(subprocess.check_output([binary(), "devices", "--json"]))
    (cpu,) = (device["name"] for device in devices if device["kind"] == "cpu")
    (count,) = re.findall(r"(\d+) thread", cpu)
    return int(count)


def converted(model: str, quant: str, out: Path) -> Path:
    if not out.exists():
        command = [binary(), "convert", model, "--quant", quant, "--out", str(out)]
        # The peers round to nearest too.
        command += ["--method", "nearest", "--no-evidence"]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    return out


def bench(arguments: Sequence[str], workloads: Sequence[str], runs: int) -> dict[str, Any]:
    """Each workload's figures, by name."""
    command = [binary(), "bench", *arguments, "--json", "--runs", str(runs)]
    report = json.loads(subprocess.check_output([*command, "--workload", ",".join(workloads)]))
    return {figures["workload"]: figures for figures in report["workloads"]}


def first_answer(folder: Path) -> tuple[float, int]:
    """Seconds from starting `ask` to its end, and its peak memory in bytes."""
    command = [
        binary(),
        "ask",
        str(folder),
        "--device",
        "cpu",
        "-s",
        TICKET,
        "--noul",
        QUESTIONS[0],
    ]
    started = time.perf_counter()
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
    peak = reap(process)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, command)
    return time.perf_counter() - started, peak


def reap(process: "subprocess.Popen[bytes]") -> int:
    """Waits for `process`, and returns the most bytes that it had resident."""
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    return usage.ru_maxrss * (1 if os.uname().sysname == "Darwin" else 1024)
