"""Times llama.cpp's prompt processing on random weights of a model folder's shape."""

import json
import os
import subprocess
import time
from collections.abc import Iterator
from pathlib import Path
from statistics import median
from typing import Any

import gguf
import llama_cpp
import numpy as np

from . import ours

# The vocabulary is tiny, so that llama.cpp spends no time on logits, which a decider never needs.
VOCABULARY = 256
# For each GGUF type: the bytes of a block after its f16 scale, and the largest level.
TYPES = {
    "q4": (gguf.GGMLQuantizationType.Q4_0, 16, 8),
    "q8": (gguf.GGMLQuantizationType.Q8_0, 32, 128),
}


def write(config: dict[str, Any], quant: str, path: Path) -> Path:
    """Writes a GGUF file of random weights, with the sizes of a manifest's `config`."""
    writer = gguf.GGUFWriter(path, "qwen35")
    writer.add_string("tokenizer.ggml.model", "no_vocab")
    delta = config["linear_attention"]
    for key, value in {
        "vocab_size": VOCABULARY,
        "block_count": len(config["layer_types"]),
        "context_length": 4096,
        "embedding_length": config["hidden_size"],
        "feed_forward_length": config["intermediate_size"],
        "full_attention_interval": config["layer_types"].index("full_attention") + 1,
        "attention.head_count": config["num_attention_heads"],
        "attention.head_count_kv": config["num_key_value_heads"],
        "attention.key_length": config["head_dim"],
        "attention.value_length": config["head_dim"],
        "rope.dimension_count": config["rotary_dim"],
        "ssm.conv_kernel": 4,
        "ssm.state_size": delta["linear_key_head_dim"],
        "ssm.group_count": delta["linear_num_key_heads"],
        "ssm.time_step_rank": delta["linear_num_value_heads"],
        "ssm.inner_size": delta["linear_num_value_heads"] * delta["linear_value_head_dim"],
    }.items():
        writer.add_uint32(f"qwen35.{key}", value)
    writer.add_float32("qwen35.rope.freq_base", config["rope_theta"])
    writer.add_float32("qwen35.attention.layer_norm_rms_epsilon", config["rms_norm_eps"])
    writer.add_array("qwen35.rope.dimension_sections", [11, 11, 10, 0])

    kind, block_bytes, peak = TYPES[quant]
    rng = np.random.default_rng(1)
    for name, shape in _tensors(config):
        if len(shape) == 1 or "conv1d" in name:
            writer.add_tensor(name, np.full(shape, -0.1 if "ssm_a" in name else 0.5, np.float32))
            continue
        blocks = rng.integers(0, 256, (shape[0], shape[1] // 32, 2 + block_bytes), np.uint8)
        scales = rng.choice([-1, 1], (*blocks.shape[:2], 1)) * shape[1] ** -0.5 / peak
        blocks[..., :2] = scales.astype(np.float16).view(np.uint8)
        writer.add_tensor(name, blocks.reshape(shape[0], -1), raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path


def _tensors(config: dict[str, Any]) -> Iterator[tuple[str, tuple[int, ...]]]:
    hidden, inner, head = config["hidden_size"], config["intermediate_size"], config["head_dim"]
    queries, keys = config["num_attention_heads"] * head, config["num_key_value_heads"] * head
    delta = config["linear_attention"]
    heads, value_dim = delta["linear_num_value_heads"], delta["linear_value_head_dim"]
    channels = 2 * delta["linear_num_key_heads"] * delta["linear_key_head_dim"] + heads * value_dim
    mixers: dict[str, dict[str, tuple[int, ...]]] = {
        "full_attention": {
            "attn_q.weight": (2 * queries, hidden),
            "attn_k.weight": (keys, hidden),
            "attn_v.weight": (keys, hidden),
            "attn_output.weight": (hidden, queries),
            "attn_q_norm.weight": (head,),
            "attn_k_norm.weight": (head,),
        },
        "linear_attention": {
            "attn_qkv.weight": (channels, hidden),
            "attn_gate.weight": (heads * value_dim, hidden),
            "ssm_alpha.weight": (heads, hidden),
            "ssm_beta.weight": (heads, hidden),
            "ssm_out.weight": (hidden, heads * value_dim),
            "ssm_conv1d.weight": (channels, 4),
            "ssm_norm.weight": (value_dim,),
            "ssm_dt.bias": (heads,),
            "ssm_a": (heads,),
        },
    }
    common: dict[str, tuple[int, ...]] = {
        "attn_norm.weight": (hidden,),
        "post_attention_norm.weight": (hidden,),
        "ffn_gate.weight": (inner, hidden),
        "ffn_up.weight": (inner, hidden),
        "ffn_down.weight": (hidden, inner),
    }
    yield "token_embd.weight", (VOCABULARY, hidden)
    yield "output_norm.weight", (hidden,)
    for index, kind in enumerate(config["layer_types"]):
        for name, shape in (mixers[kind] | common).items():
            yield f"blk.{index}.{name}", shape


def on_cpu(path: Path, length: int, runs: int) -> float:
    """The median seconds of `llama_decode`, after a first call."""
    threads = ours.threads()
    llama_cpp.llama_backend_init()
    model = llama_cpp.llama_model_load_from_file(
        bytes(path), llama_cpp.llama_model_default_params()
    )
    settings = llama_cpp.llama_context_default_params()
    settings.n_ctx, settings.n_threads, settings.n_threads_batch = length, threads, threads
    context = llama_cpp.llama_init_from_model(model, settings) if model else None
    if not context:
        raise RuntimeError(f"llama.cpp cannot load {path}")

    def decode(length: int) -> float:
        llama_cpp.llama_memory_clear(llama_cpp.llama_get_memory(context), True)
        ids = (llama_cpp.llama_token * length)(*(index % VOCABULARY for index in range(length)))
        started = time.perf_counter()
        if llama_cpp.llama_decode(context, llama_cpp.llama_batch_get_one(ids, length)):
            raise RuntimeError("llama_decode failed")
        llama_cpp.llama_synchronize(context)
        return time.perf_counter() - started

    decode(min(length, 86))
    seconds = median(decode(length) for _ in range(runs))
    llama_cpp.llama_free(context)
    llama_cpp.llama_model_free(model)
    return seconds


def on_vulkan(path: Path, length: int) -> float:
    """Seconds of one run on the first Vulkan device, after `llama-bench`'s own warm-up run."""
    command = [os.environ["LLAMA_BENCH"], "-m", str(path), "-p", str(length)]
    command += ["-n", "0", "-r", "1", "-ngl", "99", "-t", str(ours.threads()), "-o", "json"]
    # llama.cpp skips an emulated device unless this variable names it.
    output = subprocess.check_output(command, env={"GGML_VK_VISIBLE_DEVICES": "0", **os.environ})
    (result,) = json.loads(output)
    if "Vulkan" not in result["backends"] or not result["gpu_info"]:
        raise RuntimeError("llama-bench found no Vulkan device")
    return float(result["avg_ns"]) / 1e9
