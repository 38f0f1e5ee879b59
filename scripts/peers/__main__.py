"""The command line. It prints Markdown tables, a row at a time."""

import argparse
import json
from pathlib import Path
from statistics import median
from typing import Any

from . import machine, ours

# These parts share the first table, and each of the others prints its own.
COMPARISONS = ("reference", "llama", "vulkan", "browser")
PARTS = (*COMPARISONS, "product", "budgets")
# A product takes milliseconds, so it is run this many times for each run of a model.
PRODUCTS_PER_RUN = 5


def row(what: str, peer: str, our_seconds: float, peer_seconds: float) -> None:
    ratio = peer_seconds / our_seconds
    print(
        f"| {what} | {peer} | {our_seconds:.2f} s | {peer_seconds:.2f} s | {ratio:.2f}× |",
        flush=True,
    )


class Comparison:
    def __init__(self, checkpoint: str, work: Path, runs: int) -> None:
        self.checkpoint, self.work, self.runs = checkpoint, work, runs

    def folder(self, quant: str) -> Path:
        name = f"{Path(self.checkpoint).name}-{quant}"
        return ours.converted(self.checkpoint, quant, self.work / name)

    def on_cpu(self, quant: str, workload: str) -> float:
        arguments = [str(self.folder(quant)), "--device", "cpu"]
        return float(ours.bench(arguments, [workload], self.runs)[workload]["median_ms"]) / 1000

    def gguf(self, quant: str) -> Path:
        from . import llama

        manifest: Any = json.loads((self.folder(quant) / "manifest.json").read_bytes())
        path = self.folder(quant).with_suffix(".gguf")
        return path if path.exists() else llama.write(manifest["config"], quant, path)

    def reference(self) -> None:
        from . import reference

        seconds = {name: self.on_cpu("q4", name) for name in reference.WORKLOADS}
        starts = [ours.first_answer(self.folder("q4")) for _ in range(self.runs)]
        peer = reference.measure(self.checkpoint, self.runs)
        for name, theirs in peer.seconds.items():
            row(f"CPU, `q4`, {name}", "Python reference", seconds[name], theirs)
        first = median(start for start, _ in starts)
        row("CPU, `q4`, start to first answer", "Python reference", first, peer.first_answer)
        sizes = max(peak for _, peak in starts) / 1e9, peer.peak_bytes / 1e9
        cells = f"{sizes[0]:.2f} GB | {sizes[1]:.2f} GB | {sizes[1] / sizes[0]:.2f}×"
        print(f"| CPU, `q4`, peak memory | Python reference | {cells} |", flush=True)

    def llama(self) -> None:
        from . import llama

        for quant in ("q4", "q8"):
            # A shared machine's speed drifts, so the engines take turns where a run is short.
            for name, tokens, rounds in (("short", 86, 3), ("512", 512, 1)):
                turns = [
                    (self.on_cpu(quant, name), llama.on_cpu(self.gguf(quant), tokens, self.runs))
                    for _ in range(rounds)
                ]
                seconds, theirs = (median(column) for column in zip(*turns, strict=True))
                row(f"CPU, `{quant}`, {name}", f"llama.cpp, {quant.upper()}_0", seconds, theirs)

    def vulkan(self) -> None:
        from . import llama

        figures = ours.bench([str(self.folder("q4")), "--device", "gpu"], ["32"], 1)
        peer = llama.on_vulkan(self.gguf("q4"), 32)
        row("Vulkan, `q4`, 32", "llama.cpp, Q4_0", figures["32"]["median_ms"] / 1000, peer)

    def browser(self) -> None:
        from . import browser

        one, two, gpu = browser.measure(self.work, 86, self.runs)
        backends = {"wasm on one thread": one, "wasm on two threads": two, "WebGPU": gpu}
        for backend, seconds in backends.items():
            what = f"Chromium, {backend}, starter at `q4`, 86"
            row(what, "onnxruntime-web, int4", seconds["chromium"], seconds["peer"])
        for host in ("Chromium", "Node"):
            what = f"{host}, wasm on two threads, starter at `q4`, 86"
            row(what, "Ours on one thread", two[host.lower()], one[host.lower()])

    def product(self) -> None:
        from . import product

        for tokens in product.TOKENS:
            print(f"\n{product.table(tokens, PRODUCTS_PER_RUN * self.runs)}", flush=True)

    def budgets(self) -> None:
        from . import browser

        print("\n| Measure | Result |\n| --- | --- |")
        for line in browser.budgets(self.work, self.folder("q4")):
            print("|", " | ".join(line), "|")


def main() -> None:
    parser = argparse.ArgumentParser("bench", description="See docs/performance.md.")
    parser.add_argument("checkpoint", help="a Qwen3.5 decider: a folder or a Hub id")
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--runs", type=int, default=3, help="on the CPU; the median is taken")
    parser.add_argument("--work", type=Path, required=True, help="keeps the converted models")
    args = parser.parse_args()
    comparison = Comparison(args.checkpoint, args.work, args.runs)
    if set(args.only) & set(COMPARISONS):
        print(f"On {machine.processor()}. Threads: {ours.threads()}.\n")
        print("| Workload | Peer | Ours | Peer's | Ratio |\n| --- | --- | --- | --- | --- |")
    for part in sorted(args.only, key=PARTS.index):
        getattr(comparison, part)()


if __name__ == "__main__":
    main()
