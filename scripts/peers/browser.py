"""Times the npm package and onnxruntime-web, on the starter's torso at four bits."""

import json
import subprocess
import sys
from pathlib import Path
from typing import Any

from huggingface_hub import snapshot_download

from . import ours

# The exporter's options for each of the runtime's backends. Activations are f32 in both, since
# Chromium's emulated GPU has no f16.
EXPORTS = {"gpu": ["-e", "webgpu"], "cpu": ["-e", "cpu"]}
OPTIONS = ("exclude_lm_head=true", "use_webgpu_fp32=true")


def measure(work: Path, tokens: int, runs: int) -> list[dict[str, Any]]:
    """By `device` and `threads`, our seconds in `chromium` and `node`, and the `peer`'s."""
    source = _starter_base(work)
    for device, backend in EXPORTS.items():
        out = work / f"onnx-{device}"
        if not (out / "genai_config.json").exists():
            command = [sys.executable, "-m", "onnxruntime_genai.models.builder", "-p", "int4"]
            command += ["-i", source, "-o", str(out), "-c", str(work / "onnx-cache"), *backend]
            subprocess.run([*command, "--extra_options", *OPTIONS], check=True, stdout=sys.stderr)
    script = Path(__file__).with_name("browser.js")
    output = subprocess.check_output(["node", str(script), str(work), str(tokens), str(runs)])
    return list(json.loads(output))


def budgets(work: Path, full_size: Path) -> list[list[str]]:
    """Table rows of the npm package's sizes and load times. `full_size` is a model in `work`."""
    snapshot = Path(_starter_base(work))
    link = work / "hub" / "/".join(snapshot.parents[1].name.split("--")[1:])
    if not link.exists():
        link.parent.mkdir(parents=True, exist_ok=True)
        link.symlink_to(snapshot)
    script = Path(__file__).with_name("budgets.js")
    return list(json.loads(subprocess.check_output(["node", script, work, full_size.name])))


def _starter_base(work: Path) -> str:
    folder = ours.converted("starter", "q4", work / "starter-q4")
    base = json.loads((folder / "manifest.json").read_text(encoding="utf-8"))["base"]
    files = ["*.json", "model.safetensors"]
    return str(
        snapshot_download(base["repository"], revision=base["revision"], allow_patterns=files)
    )
