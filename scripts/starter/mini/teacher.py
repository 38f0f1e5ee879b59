"""The base before fine-tuning. It labels topics, and anchors the encoder against forgetting."""

import zlib
from collections.abc import Sequence
from pathlib import Path

import torch
from torch import Tensor
from torch.nn import functional

from . import bases
from .network import Tree, encoder_from_bert
from .prompt import Ids, Prompter

BATCH_TEXTS = 24


class Teacher:
    def __init__(self, base: bases.Base, cache: Path) -> None:
        self.encoder = encoder_from_bert(base.config, base.tensors)
        self.encoder.round()
        self.prompter, self.cache = Prompter(base.tokenizer), cache

    def embed(self, texts: Sequence[Ids]) -> Tensor:
        """[texts, hidden], each of length one."""
        batches = (texts[at : at + BATCH_TEXTS] for at in range(0, len(texts), BATCH_TEXTS))
        with torch.no_grad():
            means = [self.encoder([Tree(ids) for ids in batch]) for batch in batches]
        return functional.normalize(torch.cat(means))

    def cosines(self, texts: Sequence[str], subjects: Sequence[Sequence[str]]) -> list[list[float]]:
        described = self._kept([text for subject in subjects for text in subject])
        centres = [part.mean(0) for part in described.split([len(s) for s in subjects])]
        return list((self._kept(texts) @ functional.normalize(torch.stack(centres)).T).tolist())

    def _kept(self, texts: Sequence[str]) -> Tensor:
        path = self.cache / f"teacher-{zlib.crc32(repr(texts).encode()):08x}.pt"
        if not path.exists():
            self.cache.mkdir(parents=True, exist_ok=True)
            torch.save(self.embed([self.prompter.alone(text) for text in texts]), path)
        return torch.load(path)
