"""A version 1 checkpoint with its adapter merged in, as a model that transformers could load."""

import json
import shutil
from pathlib import Path
from typing import Any

import torch
from huggingface_hub import snapshot_download
from safetensors.torch import load_file, save_file

CONFIGS = ("strands_decider_config.json", "hobson_config.json")
# llama.cpp's converter chooses its code by the class that a configuration names.
CLASSES = {"qwen3_5": "Qwen3_5ForConditionalGeneration", "llama": "LlamaForCausalLM"}
UNUSED = ("model.visual.", "mtp.")


def read_json(path: Path) -> Any:
    return json.loads(path.read_text(encoding="utf-8"))


def config_file(checkpoint: Path) -> Path:
    return next(checkpoint / name for name in CONFIGS if (checkpoint / name).exists())


def write(checkpoint: Path, out: Path) -> None:
    settings = read_json(config_file(checkpoint))
    base = checkpoint / settings["base_model"]
    if not base.is_dir():
        revision, files = settings.get("base_revision"), ["*.json", "*.safetensors"]
        base = Path(
            snapshot_download(settings["base_model"], revision=revision, allow_patterns=files)
        )
    lora = read_json(checkpoint / "lora/adapter_config.json")
    adapter = load_file(checkpoint / "lora/adapter_model.safetensors")
    dtype = getattr(torch, settings["torch_dtype"])

    tensors = {}
    for file in sorted(base.glob("*.safetensors")):
        for name, tensor in load_file(file).items():
            if name.startswith(UNUSED):
                continue
            module = name.removeprefix("model.").removeprefix("language_model.")
            key = f"base_model.model.{module.removesuffix('.weight')}"
            if f"{key}.lora_A.weight" in adapter:
                a, b = (adapter.pop(f"{key}.lora_{factor}.weight").float() for factor in "AB")
                update = b @ a * (lora["lora_alpha"] / lora["r"])
                tensor = (tensor.to(dtype).float() + update).to(dtype)
            tensors[name] = tensor
    if adapter:
        raise SystemExit(f"{next(iter(adapter))} matches no tensor of the base")
    save_file(tensors, out / "model.safetensors")

    config = read_json(base / "config.json")
    config["architectures"] = [CLASSES[config["model_type"]]]
    (out / "config.json").write_text(json.dumps(config))
    vocabulary = checkpoint if (checkpoint / "tokenizer.json").exists() else base
    for name in ("tokenizer.json", "tokenizer_config.json"):
        shutil.copyfile(vocabulary / name, out / name)
