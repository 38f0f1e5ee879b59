"""The reference model's forward pass over token trees, without padding.

It reads the parameters of a `StrandsDeciderModel` in place, so training it trains that model.
"""

from collections.abc import Sequence
from typing import Any

import torch
from strands_decider.modeling import StrandsDeciderModel
from torch import Tensor
from torch.nn import functional

from . import frozen
from .packing import Tree


class Projections:
    """Adapted linear layers that share their input, run as one product."""

    def __init__(self, *layers: Any) -> None:
        self.base = frozen.linear(torch.cat([layer.base_layer.weight for layer in layers]))
        self.down = [layer.lora_A["default"].weight for layer in layers]
        self.up = [layer.lora_B["default"].weight for layer in layers]
        self.scale = layers[0].scaling["default"]

    def __call__(self, x: Tensor) -> Tensor:
        low = functional.linear(x, torch.cat(self.down)) * self.scale
        return self.base(x).addmm_(low, torch.block_diag(*self.up).T)


class Block:
    def __init__(self, layer: Any, config: Any) -> None:
        attention, mlp = layer.self_attn, layer.mlp
        self.heads = config.num_attention_heads
        self.key_heads = config.num_key_value_heads
        self.attention_norm = layer.input_layernorm
        self.mlp_norm = layer.post_attention_layernorm
        self.qkv = Projections(attention.q_proj, attention.k_proj, attention.v_proj)
        self.o = Projections(attention.o_proj)
        self.gate_up = Projections(mlp.gate_proj, mlp.up_proj)
        self.down = Projections(mlp.down_proj)

    def __call__(self, x: Tensor, cos: Tensor, sin: Tensor, masks: Sequence[Tensor]) -> Tensor:
        """x: [tokens, hidden]; cos, sin: [tokens, 1, head]; one square mask for each tree."""
        heads = self.qkv(self.attention_norm(x)).view(len(x), self.heads + 2 * self.key_heads, -1)
        qk, v = heads.split([self.heads + self.key_heads, self.key_heads], dim=1)
        low, high = qk.chunk(2, dim=-1)
        qk = qk * cos + torch.cat([-high, low], dim=-1) * sin
        q, k = qk.split([self.heads, self.key_heads], dim=1)

        sizes = [len(mask) for mask in masks]
        trees = zip(q.split(sizes), k.split(sizes), v.split(sizes), masks, strict=True)
        x = x + self.o(torch.cat([_attend(*tree) for tree in trees]))
        gate, up = self.gate_up(self.mlp_norm(x)).chunk(2, dim=-1)
        return x + self.down(functional.silu(gate) * up)


class Network:
    def __init__(self, model: StrandsDeciderModel) -> None:
        self.torso = model.torso.get_base_model()
        self.head = model.head
        self.blocks = [Block(layer, self.torso.config) for layer in self.torso.layers]

    def logits(self, trees: Sequence[Tree]) -> list[Tensor]:
        """One [options] tensor for each readout of each tree, in order."""
        x = self.torso.embed_tokens(torch.tensor([t for tree in trees for t in tree.tokens]))
        positions = torch.tensor([[p for tree in trees for p in tree.positions]])
        cos, sin = (table[0, :, None] for table in self.torso.rotary_emb(x, positions))
        masks = [_ancestry(tree) for tree in trees]
        for block in self.blocks:
            x = block(x, cos, sin, masks)
        states = self.torso.norm(x).split([len(tree.tokens) for tree in trees])
        return [
            self.head(hidden[None, readout.answer], hidden[None, readout.options])[0]
            for tree, hidden in zip(trees, states, strict=True)
            for readout in tree.readouts
        ]


def _attend(q: Tensor, k: Tensor, v: Tensor, mask: Tensor) -> Tensor:
    """[tokens, heads, head] each -> [tokens, hidden]."""
    q, k, v = (part.transpose(0, 1)[None] for part in (q, k, v))
    mixed = functional.scaled_dot_product_attention(q, k, v, mask, enable_gqa=True)
    return mixed[0].transpose(0, 1).flatten(1)


def _ancestry(tree: Tree) -> Tensor:
    """An additive mask that lets each node see itself and its ancestors."""
    mask = torch.full((len(tree.tokens),) * 2, -torch.inf)
    for node, parent in enumerate(tree.parents):
        if parent >= 0:
            mask[node] = mask[parent]
        mask[node, node] = 0.0
    return mask
