"""`mini`'s checkpoint, whose format docs/model-folder.md describes. Its matrices have 8 bits."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file, save_file
from tokenizers import Tokenizer
from torch import Tensor

from .network import Network, bert_tensors, encoder_from_bert
from .prompt import Prompter

VERSION = 1
CONFIG, SETTINGS, TOKENIZER = "config.json", "sentence_decider_config.json", "tokenizer.json"
MODEL, HEAD, HASHES = "model.safetensors", "head.safetensors", "MANIFEST.sha256"
BLOCK = 32
MAX_LENGTH = 8192
SIZES = (
    "model_type",
    "hidden_act",
    "vocab_size",
    "hidden_size",
    "intermediate_size",
    "num_hidden_layers",
    "num_attention_heads",
    "max_position_embeddings",
    "type_vocab_size",
    "layer_norm_eps",
)


def store(
    folder: Path,
    network: Network,
    tokenizer: Tokenizer,
    sizes: Mapping[str, Any],
    base: tuple[str, str],
) -> None:
    """Writes a checkpoint with all temperatures at one."""
    folder.mkdir(parents=True, exist_ok=True)
    tensors: dict[str, Tensor] = {}
    for name, tensor in bert_tensors(network.encoder).items():
        is_matrix = tensor.dim() == 2 and "position" not in name and "token_type" not in name
        tensors |= _rounded(name, tensor) if is_matrix else {name: tensor.half()}
    save_file(tensors, folder / MODEL)
    save_file({name: t.half() for name, t in network.head.state_dict().items()}, folder / HEAD)
    tokenizer.save(str(folder / TOKENIZER), pretty=False)
    _write(folder / CONFIG, {name: sizes[name] for name in SIZES})
    settings = {"base_model": base[0], "base_revision": base[1], "max_length": MAX_LENGTH}
    _write(folder / SETTINGS, {"format_version": VERSION, **settings})
    finish(folder, dict.fromkeys(("choice", "noul", "score"), 1.0), [])


def load(folder: Path) -> tuple[Network, Prompter, dict[str, float]]:
    """The network in floats, its prompter and its temperatures."""
    config, stored = _read(folder / CONFIG), load_file(folder / MODEL)
    tensors = {}
    for name, tensor in stored.items():
        if (scales := stored.get(f"{name}_scale")) is not None:
            tensors[name] = tensor.float() * scales.float().repeat_interleave(BLOCK, 1)
        elif not name.endswith("_scale"):
            tensors[name] = tensor.float()
    network = Network(config)
    network.encoder = encoder_from_bert(config, tensors)
    network.head.load_state_dict(load_file(folder / HEAD))
    prompter = Prompter(Tokenizer.from_file(str(folder / TOKENIZER)))
    return network, prompter, _read(folder / SETTINGS)["temperature_by_kind"]


def finish(folder: Path, temperatures: Mapping[str, float], answers: Sequence[Any]) -> None:
    """Records the temperatures, some answers for `verify` to replay, and every file's hash."""
    added = {"temperature_by_kind": dict(temperatures), "answers": list(answers)}
    _write(folder / SETTINGS, _read(folder / SETTINGS) | added)
    lines = [
        f"{hashlib.sha256((folder / name).read_bytes()).hexdigest()}  {name}\n"
        for name in (CONFIG, SETTINGS, TOKENIZER, HEAD, MODEL)
    ]
    (folder / HASHES).write_text("".join(lines), encoding="utf-8")


def _read(path: Path) -> Any:
    return json.loads(path.read_text(encoding="utf-8"))


def _write(path: Path, content: Mapping[str, Any]) -> None:
    path.write_text(json.dumps(content, indent=2) + "\n", encoding="utf-8")


def _rounded(name: str, matrix: Tensor) -> dict[str, Tensor]:
    """The levels and scales of the engine's `q8`, so that converting to that loses nothing."""
    blocks = matrix.reshape(len(matrix), -1, BLOCK)
    scales = (blocks.abs().amax(2) / 127).half()
    levels = (blocks / scales.float()[..., None]).nan_to_num(0, 0, 0).round().clamp(-127, 127)
    return {name: levels.to(torch.int8).view(matrix.shape), f"{name}_scale": scales}
