"""One stage of training. It can be stopped at any time and leaves a usable checkpoint."""

import time
from collections import defaultdict
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass
from pathlib import Path
from random import Random
from statistics import fmean

import torch
from strands_decider.modeling import StrandsDeciderModel
from torch import Tensor

from . import checkpoint, mix
from .checkpoint import Progress
from .interrupt import interruption
from .network import Network
from .packing import Tree, pack

STATES_PER_STEP = 8
# A step is split between this many threads, each with single-threaded operators. They synchronise
# once a step, not once an operator, which matters when other work takes a core away.
WORKERS = 2
LEARNING_RATES = {"lora_A": 4e-4, "lora_B": 8e-4, "head.": 3e-4}
WARM_UP_STEPS = 25
MAX_GRADIENT_NORM = 1.0
REPORT_STEPS = 50


@dataclass(frozen=True)
class Stage:
    """Trains up to `until` examples in all, the rate falling to zero over the last `wind_down`.

    `full_share` of the states get their prompts in full; the others are abridged. `emphasis`
    multiplies the share of the families that it names.
    """

    until: int
    wind_down: int
    full_share: float
    emphasis: dict[str, float]

    def rate(self, examples: int, optimizer_steps: int) -> float:
        remaining = (self.until - examples) / self.wind_down if self.wind_down else 1.0
        return min(1.0, remaining, (optimizer_steps + 1) / WARM_UP_STEPS)


class Trainer:
    def __init__(self, model: StrandsDeciderModel, progress: Progress) -> None:
        self.model = model
        self.progress = progress
        self.network = Network(model)
        groups = [
            {"params": [p for name, p in model.named_parameters() if part in name], "peak": rate}
            for part, rate in LEARNING_RATES.items()
        ]
        self.optimizer = torch.optim.AdamW(groups, betas=(0.9, 0.98), fused=True)
        self.parameters = [p for group in self.optimizer.param_groups for p in group["params"]]
        self.workers = ThreadPoolExecutor(WORKERS, initializer=torch.set_num_threads, initargs=(1,))

    def step(self, trees: Sequence[Tree], stage: Stage) -> list[float]:
        """Updates the weights and returns each tree's mean loss from before the update."""
        shares: list[list[int]] = [[] for _ in range(WORKERS)]
        for index in sorted(range(len(trees)), key=lambda i: -len(trees[i].tokens)):
            min(shares, key=lambda share: sum(len(trees[i].tokens) for i in share)).append(index)
        results = list(self.workers.map(self._gradients, ([trees[i] for i in s] for s in shares)))

        examples = sum(len(tree.readouts) for tree in trees)
        for index, parameter in enumerate(self.parameters):
            parameter.grad = sum(gradients[index] for gradients, _ in results) / examples
        torch.nn.utils.clip_grad_norm_(self.parameters, MAX_GRADIENT_NORM)
        optimizer_steps = int(self.optimizer.state[self.parameters[0]].get("step", 0))
        for group in self.optimizer.param_groups:
            group["lr"] = group["peak"] * stage.rate(self.progress.examples, optimizer_steps)
        self.optimizer.step()

        self.progress.steps += 1
        self.progress.examples += examples
        self.progress.tokens += sum(len(tree.tokens) for tree in trees)
        losses: dict[int, float] = {}
        for share, (_, values) in zip(shares, results, strict=True):
            losses.update(zip(share, values, strict=True))
        return [losses[index] for index in range(len(trees))]

    def _gradients(self, trees: Sequence[Tree]) -> tuple[Sequence[Tensor], list[float]]:
        examples = [readout.example for tree in trees for readout in tree.readouts]
        losses = torch.stack(
            [
                torch.nn.functional.cross_entropy(logits, torch.tensor(example.target))
                for logits, example in zip(self.network.logits(trees), examples, strict=True)
            ]
        )
        by_tree = losses.detach().split([len(tree.readouts) for tree in trees])
        gradients = torch.autograd.grad(losses.sum(), self.parameters)
        return gradients, [float(part.mean()) for part in by_tree]

    def save(self, folder: Path, resume: Path) -> None:
        checkpoint.store(folder, self.model, self.progress)
        state = {
            "progress": asdict(self.progress),
            "parameters": [parameter.detach() for parameter in self.parameters],
            "optimizer": self.optimizer.state_dict(),
        }
        resume.parent.mkdir(parents=True, exist_ok=True)
        torch.save(state, resume.with_suffix(".partial"))
        resume.with_suffix(".partial").replace(resume)

    def restore(self, resume: Path) -> bool:
        """Takes the unrounded weights and the optimizer, if they belong to this checkpoint."""
        state = torch.load(resume) if resume.exists() else None
        if state is None or state["progress"] != asdict(self.progress):
            return False
        for parameter, value in zip(self.parameters, state["parameters"], strict=True):
            parameter.detach().copy_(value)
        self.optimizer.load_state_dict(state["optimizer"])
        return True


def train(data: Path, folder: Path, cache: Path, stage: Stage, seed: int) -> None:
    """Continues the checkpoint in `folder`, or starts one there with `seed`."""
    torch.set_num_threads(1)
    if (folder / checkpoint.PROGRESS).exists():
        model, progress = checkpoint.load(folder)
    else:
        model, progress = checkpoint.create(seed), Progress(seed)
    if progress.examples >= stage.until:
        print(f"{folder} has already seen {progress.examples} examples")
        return
    model.config.temperature_by_kind = {}
    trainer = Trainer(model, progress)
    resume = cache / "resume.pt"
    optimizer = "restored" if trainer.restore(resume) else "new"
    print(f"from {progress.examples} examples; the optimizer is {optimizer}", flush=True)
    progress.stages.append({"start": progress.examples, "optimizer": optimizer, **asdict(stage)})

    pools = mix.emphasise(mix.load(data, validation=False), stage.emphasis)
    stream = mix.Stream(pools, progress.seed, progress.drawn)
    progress.drawn = stream.drawn
    tokenizer = checkpoint.tokenizer()
    stop = interruption()

    losses: dict[str, list[float]] = defaultdict(list)
    while not stop.is_set():
        rng = Random(f"{progress.seed} step {progress.steps}")
        draws = [(*stream.draw(), rng.random() < stage.full_share) for _ in range(STATES_PER_STEP)]
        trees = [pack(tokenizer, case, abridged=not full) for _, case, full in draws]
        for (pool, case, full), loss in zip(draws, trainer.step(trees, stage), strict=True):
            progress.examples_in_full += len(case.examples) * full
            losses[pool.partition("/")[0]].append(loss)
            losses["(full)" if full else "(abridged)"].append(loss)
        if progress.examples >= stage.until:
            stop.set()
        if stop.is_set() or progress.steps % REPORT_STEPS == 0:
            trainer.save(folder, resume)
            _report(progress, losses)
            losses.clear()


def _report(progress: Progress, losses: dict[str, list[float]]) -> None:
    means = ", ".join(f"{name} {fmean(values):.3f}" for name, values in sorted(losses.items()))
    print(
        f"{time.strftime('%H:%M:%S')} {progress.examples} examples, {progress.tokens} tokens, "
        f"{time.process_time():.0f} CPU s; loss: {means}",
        flush=True,
    )
