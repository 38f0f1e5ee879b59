"""Runs llama.cpp's converter and quantizer, which `need_llama_cpp` in setup.sh provides."""

import contextlib
import importlib
import os
import subprocess
import sys
from pathlib import Path
from typing import Any
from unittest import mock

FLOATS = ("F32", "F16", "BF16")


def module(name: str) -> Any:
    """One of llama.cpp's Python modules, such as `gguf`."""
    folder = Path(os.environ["LLAMA_CONVERTER"])
    sys.path += [str(path) for path in (folder, folder / "gguf-py") if str(path) not in sys.path]
    return importlib.import_module(name)


def write(model: Path, files: dict[str, Path], apart: bool = False) -> None:
    """Writes `model` to a file for each type. `apart` keeps the projections of a Gated DeltaNet in
    four tensors, as older converters did, and not in two."""
    for kind in (kind for kind in files if kind in FLOATS):
        _convert(model, kind, files[kind], apart)
    quantized = [kind for kind in files if kind not in FLOATS]
    source = files.get("BF16", model / "BF16.gguf")
    if quantized and "BF16" not in files:
        _convert(model, "BF16", source, apart)
    for kind in quantized:
        command = [os.environ["LLAMA_QUANTIZE"], str(source), str(files[kind]), kind]
        subprocess.run(command, check=True, stdout=sys.stderr)


def _convert(model: Path, kind: str, out: Path, apart: bool) -> None:
    text_model, qwen = module("conversion.base").TextModel, module("conversion.qwen")
    identify = text_model.get_vocab_base_pre

    # The converter identifies tokenizers by hash, and does not know a micro model's. Overriding
    # that changes only one label in the file's vocabulary, which a decider never reads.
    def identify_any(self: Any, tokenizer: Any) -> Any:
        try:
            return identify(self, tokenizer)
        except NotImplementedError:
            return "default"

    arguments = ["", str(model), "--outtype", kind.lower(), "--outfile", str(out)]
    arguments += ["--model-name", "decider"]
    if "qwen" in (model / "config.json").read_text():
        arguments.append("--no-mtp")
    with contextlib.ExitStack() as stack:
        stack.enter_context(mock.patch.object(sys, "argv", arguments))
        stack.enter_context(mock.patch.object(text_model, "get_vocab_base_pre", identify_any))
        if apart:
            stack.enter_context(
                mock.patch.object(qwen.Qwen3_5TextModel, "_SHARED_INPUT_MERGES", ())
            )
        module("convert_hf_to_gguf").main()
