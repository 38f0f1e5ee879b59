"""Creates, saves and loads the starter's checkpoint folder, which holds no tokenizer."""

import json
import shutil
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import torch
from huggingface_hub import hf_hub_download
from peft import get_peft_model_state_dict, set_peft_model_state_dict
from safetensors.torch import load_file, save
from strands_decider.modeling import CONFIG_NAME, StrandsDeciderConfig, StrandsDeciderModel
from tokenizers import Tokenizer

BASE_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
BASE_REVISION = "12fd25f77366fa6b3b4b768ec3050bf629380bac"
RANK = 12

HEAD = "head.safetensors"
ADAPTER = "lora/adapter_model.safetensors"
PROGRESS = "training.json"


@dataclass
class Progress:
    """What the weights have seen. `drawn` is where the stream of examples continues."""

    seed: int
    steps: int = 0
    examples: int = 0
    examples_in_full: int = 0
    tokens: int = 0
    stages: list[dict[str, Any]] = field(default_factory=list)
    drawn: dict[str, int] = field(default_factory=dict)


def tokenizer() -> Tokenizer:
    return Tokenizer.from_file(_tokenizer_file())


def create(seed: int) -> StrandsDeciderModel:
    """The base with a new adapter, and a head that starts as a similarity: its `k` is its `q`."""
    torch.manual_seed(seed)
    config = StrandsDeciderConfig(
        base_model=BASE_MODEL,
        base_revision=BASE_REVISION,
        max_length=4096,
        torch_dtype="float32",
        head_type="pointer",
        lora_r=RANK,
        lora_alpha=2 * RANK,
        lora_dropout=0.0,
    )
    model = StrandsDeciderModel.from_pretrained_base(config)
    model.head.k.load_state_dict(model.head.q.state_dict())
    return model


def load(folder: Path) -> tuple[StrandsDeciderModel, Progress]:
    model = create(seed=0)
    model.config = StrandsDeciderConfig.from_json(str(folder / CONFIG_NAME))
    model.head.load_state_dict(load_file(folder / HEAD))
    set_peft_model_state_dict(model.torso, load_file(folder / ADAPTER))
    return model, Progress(**json.loads((folder / PROGRESS).read_text(encoding="utf-8")))


def store(folder: Path, model: StrandsDeciderModel, progress: Progress) -> None:
    weights = get_peft_model_state_dict(model.torso, save_embedding_layers=False)
    adapter_config = {
        "peft_type": "LORA",
        "task_type": "FEATURE_EXTRACTION",
        "base_model_name_or_path": model.config.base_model,
        "r": model.config.lora_r,
        "lora_alpha": model.config.lora_alpha,
        "lora_dropout": model.config.lora_dropout,
        "bias": "none",
        "target_modules": model.config.lora_targets,
    }
    _replace(folder / ADAPTER, save({name: value.bfloat16() for name, value in weights.items()}))
    _replace(folder / HEAD, save(model.head.state_dict()))
    _write_json(folder / "lora/adapter_config.json", adapter_config)
    _write_json(folder / PROGRESS, asdict(progress))
    store_config(folder, model.config)


def store_config(folder: Path, config: StrandsDeciderConfig) -> None:
    _write_json(folder / CONFIG_NAME, asdict(config))


def export(folder: Path, destination: Path) -> None:
    """Writes a complete checkpoint, with the base's tokenizer, for the Python reference.

    The base's own `tokenizer_config.json` names a class that rebuilds the pre-tokenizer and so
    splits text around digits differently. The generic class takes `tokenizer.json` as it is.
    """
    shutil.copytree(folder, destination, dirs_exist_ok=True)
    shutil.copyfile(_tokenizer_file(), destination / "tokenizer.json")
    config = {"tokenizer_class": "PreTrainedTokenizerFast", "pad_token": "<|im_end|>"}
    _write_json(destination / "tokenizer_config.json", config)


def _tokenizer_file() -> str:
    return str(hf_hub_download(BASE_MODEL, "tokenizer.json", revision=BASE_REVISION))


def _write_json(path: Path, value: object) -> None:
    _replace(path, (json.dumps(value, indent=2) + "\n").encode())


def _replace(path: Path, content: bytes) -> None:
    """Writes `path` atomically, so that an interrupted write leaves the old file whole."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_suffix(".partial")
    partial.write_bytes(content)
    partial.replace(path)
