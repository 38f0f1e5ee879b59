"""One matrix product in llama.cpp's tensor library, with its weights laid out as a model's are."""

import ctypes
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from ctypes import POINTER, c_bool, c_int, c_int64, c_size_t, c_void_p
from itertools import takewhile
from pathlib import Path
from typing import Any

import llama_cpp
import numpy as np

# Values of `ggml_type`.
F32, Q4_0, Q8_0 = 0, 2, 8
# A context holds only the descriptions of its tensors and its graph.
CONTEXT_BYTES = 1 << 20
SUFFIX = "dylib" if sys.platform == "darwin" else "so"
# Loading the CPU library also gives the functions of the base library, which it links to.
LIBRARY = ctypes.CDLL(str(Path(llama_cpp.__file__).with_name("lib") / f"libggml-cpu.{SUFFIX}"))


class InitParams(ctypes.Structure):
    _fields_ = (("mem_size", c_size_t), ("mem_buffer", c_void_p), ("no_alloc", c_bool))


# The result and the arguments of each function, by its name after `ggml_`.
SIGNATURES: dict[str, tuple[Any, ...]] = {
    "init": (c_void_p, InitParams),
    "free": (None, c_void_p),
    "new_tensor_2d": (c_void_p, c_void_p, c_int, c_int64, c_int64),
    "mul_mat": (c_void_p, c_void_p, c_void_p, c_void_p),
    "new_graph": (c_void_p, c_void_p),
    "build_forward_expand": (None, c_void_p, c_void_p),
    "backend_cpu_init": (c_void_p,),
    "backend_cpu_reg": (c_void_p,),
    "backend_cpu_buffer_type": (c_void_p,),
    "backend_cpu_set_n_threads": (None, c_void_p, c_int),
    "backend_free": (None, c_void_p),
    "backend_get_device": (c_void_p, c_void_p),
    "backend_reg_get_proc_address": (c_void_p, c_void_p, ctypes.c_char_p),
    "backend_dev_supports_op": (c_bool, c_void_p, c_void_p),
    "backend_alloc_ctx_tensors_from_buft": (c_void_p, c_void_p, c_void_p),
    "backend_buffer_free": (None, c_void_p),
    "backend_tensor_set": (None, c_void_p, c_void_p, c_size_t, c_size_t),
    "backend_tensor_get": (None, c_void_p, c_void_p, c_size_t, c_size_t),
    "backend_graph_compute": (c_int, c_void_p, c_void_p),
}


def _call(name: str, *arguments: Any) -> Any:
    function = getattr(LIBRARY, f"ggml_{name}")
    function.restype, *function.argtypes = SIGNATURES[name]
    return function(*arguments)


def _buffer_types(device: int) -> list[int]:
    """The buffer types that llama.cpp tries for weights: the repacking ones, then the plain one."""
    name = b"ggml_backend_dev_get_extra_bufts"
    address = _call("backend_reg_get_proc_address", _call("backend_cpu_reg"), name)
    extra = ctypes.CFUNCTYPE(POINTER(c_void_p), c_void_p)(address)(device)
    return [*takewhile(bool, extra), _call("backend_cpu_buffer_type")]


@contextmanager
def product(
    kind: int, blocks: Any, x: Any, threads: int
) -> Iterator[tuple[Callable[[], None], Callable[[], Any]]]:
    """A function that multiplies `x` by the rows of `blocks`, and one that reads the result."""
    (tokens, columns), rows = x.shape, len(blocks)
    with ExitStack() as stack:

        def owned(handle: int | None, free: str) -> int:
            if not handle:
                raise RuntimeError("ggml could not allocate")
            stack.callback(_call, free, handle)
            return handle

        backend = owned(_call("backend_cpu_init"), "backend_free")
        _call("backend_cpu_set_n_threads", backend, threads)
        device = _call("backend_get_device", backend)
        for buffer_type in _buffer_types(device):
            stored, work = (
                owned(_call("init", InitParams(CONTEXT_BYTES, None, True)), "free")
                for _ in range(2)
            )
            weights = _call("new_tensor_2d", stored, kind, columns, rows)
            inputs = _call("new_tensor_2d", work, F32, columns, tokens)
            outputs = _call("mul_mat", work, weights, inputs)
            for context, own in ((stored, buffer_type), (work, _call("backend_cpu_buffer_type"))):
                buffer = _call("backend_alloc_ctx_tensors_from_buft", context, own)
                owned(buffer, "backend_buffer_free")
            if _call("backend_dev_supports_op", device, outputs):
                break
        for tensor, array in ((weights, blocks), (inputs, x)):
            _call("backend_tensor_set", tensor, array.ctypes.data, 0, array.nbytes)
        graph = _call("new_graph", work)
        _call("build_forward_expand", graph, outputs)

        def run() -> None:
            if _call("backend_graph_compute", backend, graph):
                raise RuntimeError("ggml's product failed")

        def read() -> Any:
            y = np.empty((tokens, rows), np.float32)
            _call("backend_tensor_get", outputs, y.ctypes.data, 0, y.nbytes)
            return y

        yield run, read
