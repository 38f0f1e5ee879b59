"""Fine-tunes the whole encoder. A run can be stopped at any time, and continues where it was."""

import gc
import time
from collections import Counter, defaultdict
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass, field
from functools import partial
from pathlib import Path
from random import Random
from statistics import fmean

import torch
from torch import Tensor
from torch.nn import functional

from ..examples import Case, Example, labels
from ..families import routing
from ..interrupt import interruption
from ..traits import TRAITS
from . import bases, mix
from .network import Network, Tree, encoder_from_bert
from .prompt import Ids, Prompter, Question
from .teacher import Teacher

# A step is this many batches of about this many tokens. Each batch has a thread.
BATCHES_PER_STEP = 2
BATCH_TOKENS = 700
TOP_RATE, HEAD_RATE, WORD_RATE = 1.4e-4, 2e-4, 2e-4
# The learning rate of the newly initialised weights: token types, the negation and the hints.
FRESH_RATE = 2e-3
# The first layer learns at this share of the last one's rate.
BOTTOM_SHARE = 0.5
# The size of the random difference that tells a repeated token from another at the start.
REPEAT_MARK = 0.015
WARM_UP_STEPS = 30
MAX_GRADIENT_NORM = 1.0
# This share of the states gets a loss, of this weight, that keeps their mean near the base's.
ANCHORED_SHARE, ANCHOR_WEIGHT = 0.2, 6.0
EVIDENCE_WEIGHT, HINT_WEIGHT = 0.15, 0.5
# Encoding options costs as much as states, so gradients flow only through short lists of them, and
# only for a share of cases. Other options come from a cache that is emptied every few steps.
MOST_TRAINED_OPTION_TOKENS, TRAINED_OPTIONS_SHARE, MEMORY_STEPS = 30, 0.35, 100
# The embeddings and this share of the layers above them learn on every third step only.
LOWER_SHARE, LOWER_PERIOD = 1 / 3, 3
# Importance sampling: a case whose error is below `SURE_ERROR` is kept only with some probability,
# and then weighted up. The gradient stays unbiased, and the backward products skip the other cases.
SURE_ERROR, LEAST_CHANCE = 0.55, 0.15
SAVE_STEPS = 50


binary_loss = partial(functional.binary_cross_entropy_with_logits, reduction="none")


@dataclass
class Progress:
    base: str
    seed: int
    steps: int = 0
    questions: int = 0
    tokens: int = 0
    cpu_seconds: float = 0.0
    drawn: dict[str, int] = field(default_factory=dict)
    questions_by_family: dict[str, int] = field(default_factory=dict)


@dataclass(frozen=True)
class Drawn:
    """A case as token ids. `trained` are the options that gradients flow through."""

    family: str
    state: Ids
    questions: list[tuple[Question, Example]]
    trained: list[Ids]


def evidence(example: Example) -> float:
    """The target for a window's evidence: how far the state settles the question for a longer text.

    One abusive sentence, for example, makes any text that holds it abusive.
    """
    if example.kind == "noul" or example.negated:
        return example.target[not example.negated]
    if example.kind == "score":
        return 1.0 - example.target[0]
    none = (*routing.NONE_NAMES, "no", "No", "false", "ok", "clean", "fine", "harmless", "neutral")
    pairs = zip(labels(example.question), example.target, strict=True)
    return sum(p for name, p in pairs if name not in none and not name.startswith("not "))


class Hints(torch.nn.Module):  # type: ignore[misc, unused-ignore]
    """Easier questions about the same means, which are asked in training only.

    An answer depends on the trait and the state together, and on neither alone, so its gradient is
    slow to find them. Each can be learnt directly.
    """

    def __init__(self, hidden: int) -> None:
        super().__init__()
        self.truths = torch.nn.Linear(2 * hidden, len(TRAITS))
        self.asked = torch.nn.Linear(hidden, len(TRAITS))

    def forward(self, states: Tensor, questions: Tensor, examples: Sequence[Example]) -> Tensor:
        """A loss for each example. It is zero for one that names no trait."""
        numbers = torch.tensor([list(TRAITS).index(e.trait or "toxic") for e in examples])
        has_trait = torch.tensor([e.trait is not None for e in examples])
        truths = torch.tensor([evidence(example) for example in examples])
        found = self.truths(torch.cat([states, questions], 1)).gather(1, numbers[:, None])[:, 0]
        naming = functional.cross_entropy(2 * self.asked(questions), numbers, reduction="none")
        return (binary_loss(2 * found, truths) + 0.3 * naming) * has_trait


class Run:
    """A network in training, with everything that `folder` must keep to continue it."""

    def __init__(self, cases: mix.Mix, folder: Path, base: str, seed: int) -> None:
        _set_up_thread()
        self.cases, self.path = cases, folder / "run.pt"
        saved = torch.load(self.path) if self.path.exists() else None
        self.progress = Progress(**saved["progress"]) if saved else Progress(base, seed)
        texts = (item.text for pool in cases.pools for item in pool.items[:1000])
        self.base = bases.load(self.progress.base, texts)
        self.anchor = Teacher(self.base, folder.parent)
        self.prompter = Prompter(self.base.tokenizer)
        torch.manual_seed(self.progress.seed)
        self.network = Network(self.base.config)
        self.network.encoder = encoder_from_bert(self.base.config, self.base.tensors)
        types = self.network.encoder.token_type_embeddings.weight.detach()
        types[2:] += REPEAT_MARK * torch.randn(types.shape[1])
        self.hints = Hints(self.base.config["hidden_size"])
        self.optimizers = _optimizers(self.network, self.hints)
        if saved:
            self.network.load_state_dict(saved["network"])
            self.hints.load_state_dict(saved["hints"])
            for optimizer, state in zip(self.optimizers, saved["optimizers"], strict=True):
                optimizer.load_state_dict(state)
        self.network.encoder.round()

    def train(self, until: int, wind_down: int) -> None:
        """Goes on to `until` questions. The rate falls to zero over the last `wind_down`."""
        progress = self.progress
        stream = mix.Stream(self.cases, progress.seed, progress.drawn, validation=False)
        # Otherwise the garbage collector would walk over every row of the data again and again.
        gc.freeze()
        progress.drawn = stream.inner.drawn
        stop = interruption()
        losses: dict[str, list[float]] = defaultdict(list)
        workers = ThreadPoolExecutor(BATCHES_PER_STEP, initializer=_set_up_thread)
        while not stop.is_set() and progress.questions < until:
            started, rng = time.process_time(), Random(f"{progress.seed} step {progress.steps}")
            self._free_lower_layers(progress.steps % LOWER_PERIOD == 0)
            batches = [self._batch(stream, rng) for _ in range(BATCHES_PER_STEP)]
            counts = Counter(d.family for batch in batches for d in batch for _ in d.questions)
            seeds = [Random(rng.random()) for _ in batches]
            list(workers.map(partial(self._learn, counts.total(), losses), batches, seeds))
            left = (until - progress.questions) / max(wind_down, 1)
            self._update(min(1.0, left, (progress.steps + 1) / WARM_UP_STEPS))
            progress.steps += 1
            progress.questions += counts.total()
            progress.questions_by_family = dict(counts + Counter(progress.questions_by_family))
            progress.cpu_seconds += time.process_time() - started
            if progress.steps % SAVE_STEPS == 0:
                self._save(losses)
        self._save(losses)
        self.network.options.clear()

    def _free_lower_layers(self, learn: bool) -> None:
        encoder = self.network.encoder
        encoder.requires_grad_(learn)
        encoder.layers[round(LOWER_SHARE * len(encoder.layers)) :].requires_grad_(True)

    def _batch(self, stream: mix.Stream, rng: Random) -> list[Drawn]:
        batch: list[Drawn] = []
        tokens = 0
        while tokens < BATCH_TOKENS:
            pool, case = stream.draw()
            # A label may depend on any part of its state, and only one window is trained on.
            if len(self.prompter.windows(case.state)) > 1:
                continue
            batch.append(drawn := self._tokenized(pool.partition("/")[0], case, rng))
            texts = (drawn.state, *drawn.trained, *(q.ids for q, _ in drawn.questions))
            tokens += sum(map(len, texts))
        self.progress.tokens += tokens
        return batch

    def _tokenized(self, family: str, case: Case, rng: Random) -> Drawn:
        questions = [(self.prompter.question(e.question), e) for e in case.examples]
        trained = [
            ids
            for question, _ in questions
            if question.kind != "noul"
            and sum(map(len, question.options)) <= MOST_TRAINED_OPTION_TOKENS
            and rng.random() < TRAINED_OPTIONS_SHARE
            for ids in question.options
        ]
        return Drawn(family, self.prompter.windows(case.state)[0], questions, trained)

    def _learn(
        self, questions: int, log: dict[str, list[float]], batch: Sequence[Drawn], rng: Random
    ) -> None:
        """Adds the batch's share to the gradients of a step with `questions` questions in all."""
        (self._loss(batch, rng, log) / questions).backward()

    def _loss(self, batch: Sequence[Drawn], rng: Random, log: dict[str, list[float]]) -> Tensor:
        network = self.network
        trained = list(dict.fromkeys(ids for drawn in batch for ids in drawn.trained))
        asked = [(drawn, *pair) for drawn in batch for pair in drawn.questions]
        network.remember([ids for _, q, _ in asked for ids in q.options if ids not in trained])
        trees = [Tree(drawn.state, [q.ids for q, _ in drawn.questions]) for drawn in batch]
        means = network.encoder([*trees, *map(Tree, trained)])

        roots, row = [], 0
        for tree in trees:
            roots.append(row)
            row += 1 + len(tree.questions)
        options = dict(zip(trained, means[row:], strict=True))
        states = means[[at for at, tree in zip(roots, trees, strict=True) for _ in tree.questions]]
        contexts = means[[at for at in range(row) if at not in roots]]
        reads = network.head.read(states, contexts)
        hints = self.hints(states, contexts, [example for _, _, example in asked])
        log["(hints)"].append(hints.mean().item())
        terms, errors = [], []
        for (drawn, question, example), state, read in zip(asked, states, reads, strict=True):
            keys = [options[i] if i in options else network.options[i] for i in question.options]
            logits, _ = network.head.logits(question, state, read, torch.stack(keys))
            target = torch.tensor(example.target)
            terms.append(functional.cross_entropy(logits, target))
            errors.append((logits.detach().softmax(0) - target).norm())
            log[drawn.family].append(terms[-1].item())
        found = torch.tensor([float(evidence(example)) for _, _, example in asked]).clamp(0, 1)
        negated = torch.tensor([float(example.negated) for _, _, example in asked])
        finding = binary_loss(reads[:, -2], found) + 3 * binary_loss(reads[:, -1], negated)

        counts = [len(tree.questions) for tree in trees]
        by_tree = torch.stack([part.norm() for part in torch.stack(errors).split(counts)])
        chances = (by_tree / SURE_ERROR).clamp(LEAST_CHANCE, 1).tolist()
        weights = [(rng.random() < chance) / chance for chance in chances]
        log["(kept)"].append(fmean(weight > 0 for weight in weights))
        each = torch.tensor(weights).repeat_interleave(torch.tensor(counts))

        kept = [index for index, weight in enumerate(weights) if weight] or [0]
        held = rng.sample(kept, min(len(kept), round(ANCHORED_SHARE * len(trees)) or 1))
        wanted = self.anchor.embed([trees[index].root for index in held])
        drift = 1 - functional.cosine_similarity(means[[roots[index] for index in held]], wanted)
        log["(drift)"].append(drift.mean().item())
        losses = torch.stack(terms) + EVIDENCE_WEIGHT * finding + HINT_WEIGHT * hints
        return losses @ each + ANCHOR_WEIGHT * drift.sum()

    def _update(self, rate: float) -> None:
        dense = [p for group in self.optimizers[0].param_groups for p in group["params"]]
        torch.nn.utils.clip_grad_norm_(dense, MAX_GRADIENT_NORM)
        for optimizer in self.optimizers:
            for group in optimizer.param_groups:
                group["lr"] = group["peak"] * rate
            optimizer.step()
            optimizer.zero_grad()
        self.network.encoder.round()
        if self.progress.steps % MEMORY_STEPS == 0:
            self.network.options.clear()

    def _save(self, losses: dict[str, list[float]]) -> None:
        state = {
            "progress": asdict(self.progress),
            "network": self.network.state_dict(),
            "hints": self.hints.state_dict(),
            "optimizers": [optimizer.state_dict() for optimizer in self.optimizers],
        }
        self.path.parent.mkdir(parents=True, exist_ok=True)
        torch.save(state, self.path.with_suffix(".partial"))
        self.path.with_suffix(".partial").replace(self.path)
        means = ", ".join(f"{name} {fmean(values):.3f}" for name, values in sorted(losses.items()))
        done = self.progress
        print(
            f"{time.strftime('%H:%M:%S')} {done.questions} questions, {done.tokens} tokens, "
            f"{done.cpu_seconds:.0f} CPU s; loss: {means}",
            flush=True,
        )
        losses.clear()


def _set_up_thread() -> None:
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)


def _optimizers(network: Network, hints: Hints) -> list[torch.optim.Optimizer]:
    """The word embeddings have their own, which touches only the rows that a step used."""
    encoder, head = network.encoder, network.head
    shares = torch.linspace(BOTTOM_SHARE, 1, len(encoder.layers)).tolist()
    rates = [
        *(
            (module, TOP_RATE * BOTTOM_SHARE)
            for module in (encoder.position_embeddings, encoder.norm)
        ),
        *((layer, TOP_RATE * share) for layer, share in zip(encoder.layers, shares, strict=True)),
        *((module, HEAD_RATE) for module in (head.dense, head.out)),
        *((module, FRESH_RATE) for module in (head.ordinal, head.negation, hints)),
        (encoder.token_type_embeddings, FRESH_RATE / 5),
    ]
    groups = [{"params": list(module.parameters()), "peak": rate} for module, rate in rates]
    words = [{"params": [encoder.word_embeddings.weight], "peak": WORD_RATE}]
    return [
        torch.optim.AdamW(groups, betas=(0.9, 0.98), weight_decay=0.0, fused=True),
        torch.optim.SparseAdam(words),
    ]
