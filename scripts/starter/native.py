"""Builds and calls the C kernels that speed training up."""

import ctypes
import functools
import shutil
import subprocess
import tempfile
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

FLAGS = ("-O3", "-mavx2", "-mfma", "-fopenmp-simd", "-fno-math-errno", "-shared", "-fPIC")


@functools.cache
def compiled(source: Path) -> ctypes.CDLL | None:
    """Compiles and loads `source`. Returns None on a machine without AVX2 or a C compiler."""
    compiler = shutil.which("cc")
    if compiler is None or torch.backends.cpu.get_cpu_capability() not in ("AVX2", "AVX512"):
        return None
    with tempfile.TemporaryDirectory() as folder:
        output = f"{folder}/matmul.so"
        subprocess.run([compiler, *FLAGS, source, "-o", output, "-lm"], check=True)
        return ctypes.CDLL(output)


def call(function: Any, *arguments: Tensor | int) -> None:
    function(
        *(
            ctypes.c_long(value) if isinstance(value, int) else ctypes.c_void_p(value.data_ptr())
            for value in arguments
        )
    )
