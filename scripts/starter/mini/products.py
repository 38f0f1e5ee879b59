"""A trainable linear layer whose three products run in `matmul.c`, where that can be built.

They are off by a few percent, which training tolerates as it does dropout.
"""

import ctypes
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from ..native import call, compiled

SOURCE = Path(__file__).with_name("matmul.c")
STRETCH, TILE_ROWS = 64, 4
WORDS = STRETCH // 4
LEFT_PEAK, RIGHT_PEAK = 127, 63
# Adds 128 to each of a word's four levels.
UNSIGNED = 0x80808080 - (1 << 32)

# Levels in words of four, and a scale for each row of the left operand or column of the right one.
Operand = tuple[Tensor, Tensor]


def _by_rows(built: ctypes.CDLL, x: Tensor, peak: int) -> Operand:
    """[rows, depth] -> [rows, depth / 4], with spare rows to fill the last tile."""
    words = torch.empty(len(x) + TILE_ROWS, x.shape[1] // 4, dtype=torch.int32)
    scales = torch.empty(len(x))
    call(built.round_rows, words, scales, x.contiguous(), *x.shape, peak)
    return words, scales


def _by_columns(built: ctypes.CDLL, x: Tensor, peak: int) -> Operand:
    """[depth, columns] -> [depth / 4, columns], with zeros to fill the last stretch."""
    words = torch.zeros(-(-len(x) // STRETCH) * WORDS, x.shape[1], dtype=torch.int32)
    scales = torch.empty(x.shape[1])
    call(built.round_columns, words, scales, x.contiguous(), *x.shape, peak)
    return words, scales


def _panels(built: ctypes.CDLL, words: Tensor, scales: Tensor) -> Operand:
    stretches = len(words) // WORDS
    panels = torch.empty(stretches * (1 + WORDS) * len(scales), dtype=torch.int32)
    call(built.lay_out, panels, words.contiguous(), stretches, len(scales))
    return panels, scales


def _multiply(built: ctypes.CDLL, left: Operand, right: Operand, bias: Tensor | None) -> Tensor:
    words, scales = left
    out = torch.empty(len(scales), len(right[1]))
    bias = torch.zeros(out.shape[1]) if bias is None else bias
    unsigned = words.contiguous().bitwise_xor_(UNSIGNED)
    call(built.multiply, out, unsigned, scales, *right, bias, *out.shape, words.shape[1] // WORDS)
    return out


class Linear(torch.nn.Linear):  # type: ignore[misc, unused-ignore]
    """It computes in floats until `round` is called, which must follow every change of weights."""

    # The weights as the right operand of the forward product, and of the backward one.
    rounded: tuple[Operand, Operand] | None = None

    def round(self) -> None:
        built, weight = compiled(SOURCE), self.weight.detach()
        if built is not None and not any(size % STRETCH for size in weight.shape):
            words, scales = _by_rows(built, weight, RIGHT_PEAK)
            backward = _panels(built, *_by_columns(built, weight, RIGHT_PEAK))
            self.rounded = _panels(built, words[: len(weight)].T, scales), backward

    def forward(self, x: Tensor) -> Tensor:
        if self.rounded is None:
            return torch.nn.functional.linear(x, self.weight, self.bias)
        return _Rounded.apply(x, self.weight, self.bias, self.rounded)


class _Rounded(torch.autograd.Function):  # type: ignore[misc, unused-ignore]
    @staticmethod
    def forward(ctx: Any, x: Tensor, _: Tensor, bias: Tensor, rounded: Any) -> Tensor:
        ctx.built, ctx.weight = compiled(SOURCE), rounded[1]
        ctx.save_for_backward(x)
        return _multiply(ctx.built, _by_rows(ctx.built, x, LEFT_PEAK), rounded[0], bias)

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor, Tensor, Tensor, None]:
        built, (x,) = ctx.built, ctx.saved_tensors
        # A token that the loss does not depend on has a row of zeros, and a few columns show that.
        rows = gradients[0][:, -STRETCH:].any(1).nonzero()[:, 0]
        outer = gradients[0].index_select(0, rows)
        of_input = _multiply(built, _by_rows(built, outer, LEFT_PEAK), ctx.weight, None)
        words, scales = _by_columns(built, outer, LEFT_PEAK)
        inner = _panels(built, *_by_columns(built, x.index_select(0, rows), RIGHT_PEAK))
        of_weight = _multiply(built, (words.T, scales), inner, None)
        return torch.zeros_like(x).index_copy_(0, rows, of_input), of_weight, outer.sum(0), None
