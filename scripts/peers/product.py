"""Times one matrix product alone, of the size of the 2B model's MLP, here and in each peer."""

import json
import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np
import onnx
import onnxruntime
import torch

from . import ggml
from .machine import processor

TOKENS = (86, 512)
ROWS, COLUMNS, BLOCK = 6144, 2048, 32
# The engines take turns, since a shared machine's speed drifts. Each one's best round counts.
ROUNDS = 4
# A peer's threads spin for a while after their work, which would slow the next engine.
PAUSE_SECONDS = 0.3
# A peer's error, as a share of the results' size. Activations of eight bits give about 0.006.
ERROR_BUDGET = 0.02
# Our precisions, each with the bits of its activations.
OURS = (("q4", 8), ("q4", 16), ("q8", 16))

# A peer's product, ready to run, and the function that reads its latest result.
Product = tuple[Callable[[], Any], Callable[[], Any]]


@dataclass(frozen=True)
class Weights:
    bits: int
    # Signed, [ROWS, blocks, BLOCK].
    levels: Any
    # In f16, [ROWS, blocks, 1].
    scales: Any

    def floats(self) -> Any:
        return (self.levels * self.scales.astype(np.float32)).reshape(ROWS, COLUMNS)

    def unsigned(self) -> Any:
        return (self.levels.astype(np.int16) + 2 ** (self.bits - 1)).astype(np.uint8)


@cache
def _weights(bits: int) -> Weights:
    rng, peak, shape = np.random.default_rng(bits), 2 ** (bits - 1), (ROWS, COLUMNS // BLOCK)
    levels = rng.integers(1 - peak, peak, (*shape, BLOCK), np.int8)
    return Weights(bits, levels, (rng.uniform(0.02, 0.04, (*shape, 1)) / peak).astype(np.float16))


@contextmanager
def _llama(weights: Weights, x: Any, threads: int) -> Iterator[Product]:
    if weights.bits == 4:
        low, high = np.split(weights.unsigned(), 2, axis=-1)
        kind, values = ggml.Q4_0, low | high << 4
    else:
        kind, values = ggml.Q8_0, weights.levels.view(np.uint8)
    blocks = np.concatenate([weights.scales.view(np.uint8), values], axis=-1)
    with ggml.product(kind, blocks, x, threads) as product:
        yield product


@contextmanager
def _onnx(weights: Weights, x: Any, threads: int) -> Iterator[Product]:
    values, helper = weights.unsigned(), onnx.helper
    if weights.bits == 4:
        values = values[..., ::2] | values[..., 1::2] << 4
    sizes = {"K": COLUMNS, "N": ROWS, "bits": weights.bits, "block_size": BLOCK}
    node = helper.make_node(
        "MatMulNBits", ["x", "w", "s"], ["y"], domain="com.microsoft", accuracy_level=4, **sizes
    )
    inputs, outputs = (
        [helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, [len(x), width])]
        for name, width in (("x", COLUMNS), ("y", ROWS))
    )
    stored = {"w": values, "s": weights.scales.astype(np.float32).reshape(ROWS, -1)}
    constants = [onnx.numpy_helper.from_array(array, name) for name, array in stored.items()]
    model = helper.make_model(
        helper.make_graph([node], "product", inputs, outputs, constants),
        opset_imports=[helper.make_opsetid("", 21), helper.make_opsetid("com.microsoft", 1)],
        ir_version=10,
    )
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    session = onnxruntime.InferenceSession(
        model.SerializeToString(), options, providers=["CPUExecutionProvider"]
    )
    y, binding = np.empty((len(x), ROWS), np.float32), session.io_binding()
    binding.bind_cpu_input("x", x)
    binding.bind_output("y", "cpu", 0, np.float32, y.shape, y.ctypes.data)
    yield partial(session.run_with_iobinding, binding), lambda: y


@contextmanager
def _torch(dtype: Any, weights: Weights, x: Any, threads: int) -> Iterator[Product]:
    torch.set_num_threads(threads)
    inputs, matrix = (torch.from_numpy(array).to(dtype) for array in (x, weights.floats()))
    y = torch.empty(len(x), ROWS, dtype=dtype)
    yield partial(torch.mm, inputs, matrix.T, out=y), lambda: y.float().numpy()


# Each peer's product, with the bits of the weights that it is given.
PEERS: dict[str, tuple[Callable[[Weights, Any, int], AbstractContextManager[Product]], int]] = {
    "llama.cpp, Q4_0": (_llama, 4),
    "llama.cpp, Q8_0": (_llama, 8),
    "ONNX Runtime, `MatMulNBits`, 4 bits": (_onnx, 4),
    "ONNX Runtime, `MatMulNBits`, 8 bits": (_onnx, 8),
    "PyTorch, bf16": (partial(_torch, torch.bfloat16), 8),
    "PyTorch, f32": (partial(_torch, torch.float32), 8),
}


def _peer_gflops(name: str, tokens: int, threads: int, runs: int) -> float:
    """The peer's median rate after a first run. Its result must be right."""
    make, bits = PEERS[name]
    x = np.random.default_rng(tokens).standard_normal((tokens, COLUMNS), np.float32)
    with make(_weights(bits), x, threads) as (run, read):
        run()
        seconds = []
        for _ in range(runs):
            started = time.perf_counter()
            run()
            seconds.append(time.perf_counter() - started)
        expected = np.einsum("c,rc->r", x[-1], _weights(bits).floats())
        error = (read()[-1] - expected).std() / expected.std()
    if not error <= ERROR_BUDGET:
        raise RuntimeError(f"{name} is off by {error:.3f} of its results' size")
    time.sleep(PAUSE_SECONDS)
    return 2 * tokens * ROWS * COLUMNS / median(seconds) / 1e9


def _ours(tokens: int, quant: str, bits: int, runs: int) -> dict[str, Any]:
    command = ["cargo", "run", "--quiet", "--release", "-p", "decider-simd", "--example", "product"]
    command += ["--", *map(str, (tokens, ROWS, COLUMNS, quant, bits, runs))]
    return dict(json.loads(subprocess.check_output(command, cwd=Path(__file__).parents[2])))


def table(tokens: int, runs: int) -> str:
    """The results, as a sentence and a Markdown table."""
    own: dict[tuple[str, int], list[dict[str, Any]]] = {kind: [] for kind in OURS}
    rates: dict[str, list[float]] = {name: [] for name in PEERS}
    for _ in range(ROUNDS):
        for (quant, bits), rounds in own.items():
            rounds.append(_ours(tokens, quant, bits, runs))
        first = own[OURS[0]][0]
        for name, seen in rates.items():
            seen.append(_peer_gflops(name, tokens, first["threads"], runs))

    def best(key: str) -> list[float]:
        return [max(figures[key] for figures in rounds) for rounds in own.values()]

    names = [f"`{quant}`, {bits}-bit activations" for quant, bits in OURS]
    rows = [["Product", "GFLOP/s", "Share of the peak", *(f"Ours at {name}" for name in names)]]
    rows.append(["---"] * len(rows[0]))
    for name, rate, peak in zip(names, best("gflops"), best("peak_gflops"), strict=True):
        share = f"{100 * rate / peak:.0f} % of {peak:.0f}"
        rows.append([f"Ours, {name}", f"{rate:.0f}", share, *[""] * len(OURS)])
    peers = {name: max(seen) for name, seen in rates.items()}
    for name, rate in [*peers.items(), ("The fastest peer", max(peers.values()))]:
        rows.append([name, f"{rate:.0f}", "", *(f"{ours / rate:.2f}×" for ours in best("gflops"))])
    return "\n".join(
        [
            f"{tokens} × {COLUMNS} × {ROWS} on {processor()}, with {first['instruction_set']}. "
            f"Threads: {first['threads']}. The best of {ROUNDS} medians of {runs} runs.\n",
            *(f"| {' | '.join(row)} |" for row in rows),
        ]
    )
