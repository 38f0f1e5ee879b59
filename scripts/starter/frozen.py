"""Products with the base's frozen weights, which take most of the training time.

They run in `matmul.c` where the machine has AVX2 and a C compiler, and in PyTorch elsewhere.
"""

import ctypes
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from .native import call, compiled

TILE_ROWS = 5
TILE_COLUMNS = 16
# Rounding gives about 0.001; a wrong layout gives about 1.
MAX_RELATIVE_ERROR = 0.005

Product = Callable[[Tensor], Tensor]


def _quantize(library: ctypes.CDLL, x: Tensor) -> tuple[Tensor, Tensor]:
    """[rows, depth] -> integers, with spare rows to fill the last tile, and a scale per row."""
    rows, depth = x.shape
    integers = torch.empty(rows + TILE_ROWS, depth, dtype=torch.int16)
    scales = torch.empty(rows)
    call(library.quantize, integers, scales, x.float().contiguous(), rows, depth)
    return integers, scales


def _product(weight: Tensor) -> Product:
    """The function x -> x weight^T, for x: [rows, depth] and weight: [columns, depth]."""
    library = compiled(Path(__file__).with_name("matmul.c"))
    columns, depth = weight.shape
    if library is None or columns % TILE_COLUMNS or depth % 2:
        return lambda x: x @ weight.T
    integers, scales = _quantize(library, weight)
    panels = integers[:columns].view(-1, TILE_COLUMNS, depth // 2, 2).transpose(1, 2).contiguous()

    def multiply(x: Tensor) -> Tensor:
        out = torch.empty(len(x), columns)
        call(library.multiply, out, *_quantize(library, x), panels, scales, len(x), columns, depth)
        return out

    probe = torch.randn(TILE_ROWS + 2, depth, generator=torch.Generator().manual_seed(0))
    expected = probe @ weight.T
    error = float((multiply(probe) - expected).norm() / expected.norm())
    if not error <= MAX_RELATIVE_ERROR:
        raise RuntimeError(f"matmul.c differs from PyTorch by {error} of the result's norm")
    return multiply


class _Apply(torch.autograd.Function):  # type: ignore[misc, unused-ignore]
    @staticmethod
    def forward(ctx: Any, x: Tensor, forward: Product, backward: Product) -> Tensor:
        ctx.product = backward
        return forward(x)

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor, None, None]:
        return ctx.product(gradients[0]), None, None


def linear(weight: Tensor) -> Product:
    """x -> x weight^T, differentiable in x alone."""
    forward, backward = _product(weight), _product(weight.T)
    apply: Callable[[Tensor, Product, Product], Tensor] = _Apply.apply
    return lambda x: apply(x, forward, backward)
