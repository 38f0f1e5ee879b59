"""The sentence encoders that `mini` can start from, each with a tokenizer made for it."""

import json
import unicodedata
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file
from tokenizers import Tokenizer
from torch import Tensor

BASES = {
    "english": (
        "sentence-transformers/all-MiniLM-L6-v2",
        "1110a243fdf4706b3f48f1d95db1a4f5529b4d41",
    ),
    "multilingual": (
        "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2",
        "e8f8c211226b894fcb81acc59f3b34ba3efd5f42",
    ),
}
WORDS = "embeddings.word_embeddings.weight"
TYPES = "embeddings.token_type_embeddings.weight"
# With four-bit rows, this many tokens leave room for twelve layers within 35 MB.
PRUNED_VOCABULARY = 48_000
EMOJI = (range(0x1F300, 0x1F650), range(0x1F910, 0x1F9B0), (0x2620, 0x26A0, 0x2705, 0x274C, 0x2764))
# Characters that draw nothing, and that are not control or format characters.
BLANKS = "\u034f\u115f\u1160\u17b4\u17b5\u2800\ufe00-\ufe0f"
APOSTROPHE = "['\u2019]"
LEET = {"o": "0", "i": "1", "e": "3", "a": "4", "s": "5$", "t": "7"}


@dataclass
class Base:
    config: dict[str, Any]
    tensors: dict[str, Tensor]
    tokenizer: Tokenizer


def load(name: str, texts: Iterable[str]) -> Base:
    """`texts` show which tokens a pruned vocabulary must keep."""
    repository, revision = BASES[name]

    def file(name: str) -> Path:
        return Path(hf_hub_download(repository, name, revision=revision))

    tensors = load_file(file("model.safetensors"))
    tensors = {
        k: v for k, v in tensors.items() if k.endswith(("weight", "bias")) and "pool" not in k
    }
    # The two added types, for repeated tokens, start as copies of the base's two.
    tensors[TYPES] = tensors[TYPES].repeat(2, 1)
    spec = json.loads(file("tokenizer.json").read_text(encoding="utf-8"))
    # Without added tokens, a text that spells "[SEP]" is only text.
    spec |= {"added_tokens": [], "truncation": None, "padding": None, "decoder": None}
    if spec["model"]["type"] == "WordPiece":
        spec["normalizer"] = _normalizer(spec["normalizer"])
        _add_emoji(spec, tensors[WORDS])
    else:
        spec["normalizer"] = _normalizer({"type": "Lowercase"})
        tensors[WORDS] = tensors[WORDS][_prune(spec, texts)]
    config = json.loads(file("config.json").read_text(encoding="utf-8"))
    config["vocab_size"] = len(tensors[WORDS])
    config["type_vocab_size"] = len(tensors[TYPES])
    return Base(config, tensors, Tokenizer.from_str(json.dumps(spec)))


def _replace(pattern: str, content: str) -> dict[str, Any]:
    return {"type": "Replace", "pattern": {"Regex": pattern}, "content": content}


def _normalizer(own: dict[str, Any]) -> dict[str, Any]:
    """The tokenizer's normalizer, which undoes common disguises of words, in the engine too."""
    signs, gap = "[013457$]", "[ .*_-]"
    # A letter by itself. The "s" of "it's a t-shirt" is not one.
    after_one = rf"(?<=\b[a-z])(?<!{APOSTROPHE}[a-z])"
    after_two = rf"(?<=\b[a-z]{gap}[a-z])(?<!{APOSTROPHE}[a-z]{gap}[a-z])"
    steps = [
        {"type": "NFKC"},
        _replace(rf"[\p{{Cf}}{BLANKS}]", ""),
        own,
        # Three or more single letters are one word, and "snake_case" is two.
        _replace(rf"{after_one}{gap}(?=[a-z]{gap}[a-z]\b)|{after_two}{gap}(?=[a-z]\b)", ""),
        _replace("_", " "),
        # Only near a word's start, since "wow!great" is two words.
        _replace(r"!(?:(?<=\b[a-z]!)|(?<=\b[a-z]{2}!))(?=[a-z])", "i"),
        # Only between letters, so that "4th" and "mp3" stay as they are.
        *(
            _replace(rf"[{marks}](?:(?<=[a-z].)|(?<=[a-z]{signs}.))(?={signs}?[a-z])", letter)
            for letter, marks in LEET.items()
        ),
    ]
    return {"type": "Sequence", "normalizers": steps}


def _add_emoji(spec: dict[str, Any], rows: Tensor) -> None:
    """Gives the vocabulary's unused ids to emoji, each initialised to the mean of its name."""
    named = Tokenizer.from_str(json.dumps(spec))
    vocabulary = spec["model"]["vocab"]
    unused = [token for token in vocabulary if token.startswith("[unused")]
    signs = [chr(code) for codes in EMOJI for code in codes]
    # The last places go to the signs that are listed last.
    for token, sign in zip(
        unused, reversed([s for s in signs if s not in vocabulary]), strict=False
    ):
        name = rows[named.encode(unicodedata.name(sign), add_special_tokens=False).ids]
        vocabulary[sign] = vocabulary.pop(token)
        rows[vocabulary[sign]] = name.mean(0) * name.norm(dim=1).mean() / name.mean(0).norm()
    split = {"type": "Split", "pattern": {"Regex": "[\u2600-\u27bf\U0001f300-\U0001faff]"}}
    steps = [spec["pre_tokenizer"], {**split, "behavior": "Isolated", "invert": False}]
    spec["pre_tokenizer"] = {"type": "Sequence", "pretokenizers": steps}


def _prune(spec: dict[str, Any], texts: Iterable[str]) -> Tensor:
    """Keeps the special tokens, those that `texts` use, and then the most frequent of the rest."""
    whole = Tokenizer.from_str(json.dumps(spec))
    used = Counter(token for text in texts for token in whole.encode(text).ids)
    pieces = spec["model"]["vocab"]
    lower = [index for index, (piece, _) in enumerate(pieces) if piece == piece.lower()]
    ranked = sorted(lower, key=lambda index: (index > 3, used[index] < 2, -pieces[index][1]))
    kept = sorted(ranked[:PRUNED_VOCABULARY])
    spec["model"]["vocab"] = [pieces[index] for index in kept]
    return torch.tensor(kept)
