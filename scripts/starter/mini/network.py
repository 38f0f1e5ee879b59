"""`mini` in PyTorch: what is trained, and the reference that the engine must equal.

Every text becomes the mean of its tokens' final states. A window of the state sees only itself, a
question sees its window and itself, and an option sees only itself.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from .products import Linear
from .prompt import Ids, Question

# Texts are packed into blocks of about this many tokens, and attention works block by block.
BLOCK_TOKENS = 96
# A token's type is 1 in a question, plus 2 if it is repeated. A root's token is repeated if it
# occurs twice there, and a question's if its root has it. A small encoder is slow to learn to look
# for repeats by itself.
TOKEN_TYPES = 4
# The head's outputs, after the query.
SCALARS = ("verdict", "echo", "sharpness", "degree", "precision", "evidence")


@dataclass(frozen=True)
class Tree:
    """A text, and the questions that continue it."""

    root: Ids
    questions: Sequence[Ids] = ()

    def __len__(self) -> int:
        return len(self.root) + sum(map(len, self.questions))


class Layer(nn.Module):  # type: ignore[misc, unused-ignore]
    def __init__(self, config: Mapping[str, Any]) -> None:
        super().__init__()
        hidden, inner = config["hidden_size"], config["intermediate_size"]
        self.heads = config["num_attention_heads"]
        self.qkv, self.attention_output = Linear(hidden, 3 * hidden), Linear(hidden, hidden)
        self.intermediate, self.output = Linear(hidden, inner), Linear(inner, hidden)
        self.attention_norm = nn.LayerNorm(hidden, config["layer_norm_eps"])
        self.output_norm = nn.LayerNorm(hidden, config["layer_norm_eps"])

    def forward(self, x: Tensor, masks: Sequence[Tensor]) -> Tensor:
        blocks = self.qkv(x).split([len(mask) for mask in masks])
        mixed = torch.cat([self._attend(*pair) for pair in zip(blocks, masks, strict=True)])
        x = self.attention_norm(x + self.attention_output(mixed))
        return self.output_norm(x + self.output(functional.gelu(self.intermediate(x))))

    def _attend(self, projected: Tensor, mask: Tensor) -> Tensor:
        q, k, v = projected.view(1, len(mask), 3, self.heads, -1).transpose(1, 3).unbind(2)
        mixed = functional.scaled_dot_product_attention(q, k, v, mask)
        return mixed.transpose(1, 2).reshape(len(mask), -1)


class Encoder(nn.Module):  # type: ignore[misc, unused-ignore]
    def __init__(self, config: Mapping[str, Any]) -> None:
        super().__init__()
        hidden = config["hidden_size"]
        self.word_embeddings = nn.Embedding(config["vocab_size"], hidden, sparse=True)
        self.position_embeddings = nn.Embedding(config["max_position_embeddings"], hidden)
        self.token_type_embeddings = nn.Embedding(TOKEN_TYPES, hidden)
        self.norm = nn.LayerNorm(hidden, config["layer_norm_eps"])
        self.layers = nn.ModuleList(Layer(config) for _ in range(config["num_hidden_layers"]))

    def round(self) -> None:
        """Switches to 8-bit products (see `Linear.round`), on the weights as they are now."""
        for module in self.modules():
            if isinstance(module, Linear) and (
                module.rounded is None or module.weight.requires_grad
            ):
                module.round()

    def forward(self, trees: Sequence[Tree]) -> Tensor:
        """[texts, hidden]: for each tree in turn its root's mean, and then its questions'."""
        # By token: its id, its position, its type, the number of its text, and that of its root.
        rows: list[tuple[int, ...]] = []
        sizes, texts = [0], 0
        for tree in trees:
            if sizes[-1] and sizes[-1] + len(tree) > BLOCK_TOKENS:
                sizes.append(0)
            sizes[-1] += len(tree)
            root, counts = texts, Counter(tree.root)
            for ids in (tree.root, *tree.questions):
                start, asks = (0, 0) if texts == root else (len(tree.root), 1)
                for at, token in enumerate(ids, start):
                    rows.append((token, at, asks + 2 * (counts[token] + asks > 1), texts, root))
                texts += 1
        tokens, positions, types, own, roots = torch.tensor(rows).unbind(1)
        masks = [
            torch.where((text == text[:, None]) | (text == root[:, None]), 0.0, -torch.inf)
            for text, root in zip(own.split(sizes), roots.split(sizes), strict=True)
        ]
        x = self.word_embeddings(tokens) + self.position_embeddings(positions)
        x = self.norm(x + self.token_type_embeddings(types))
        for layer in self.layers:
            x = layer(x, masks)
        return x.new_zeros(texts, x.shape[1]).index_add(0, own, x) / own.bincount()[:, None]


class Head(nn.Module):  # type: ignore[misc, unused-ignore]
    """The head. Untrained, it scores an option by its cosine with the state, as the base does."""

    def __init__(self, hidden: int) -> None:
        super().__init__()
        self.dense = nn.Linear(2 * hidden, hidden)
        self.out = nn.Linear(hidden, hidden + len(SCALARS))
        self.ordinal = nn.Linear(hidden, 1)
        self.negation = nn.Linear(hidden, 1)
        nn.init.constant_(self.negation.bias, -2.0)
        nn.init.normal_(self.dense.weight, std=0.06)
        nn.init.normal_(self.out.weight, std=0.01)
        nn.init.zeros_(self.out.bias)

    def read(self, states: Tensor, questions: Tensor) -> Tensor:
        """Each question's query, `SCALARS` and negation, from its mean and its state's."""
        inner = functional.gelu(self.dense(torch.cat([states, questions], 1)))
        return torch.cat([self.out(inner), 2 * self.negation(questions)], 1)

    def logits(
        self, question: Question, state: Tensor, read: Tensor, options: Tensor
    ) -> tuple[Tensor, Tensor]:
        """The logits, and the window's evidence. `read` is a row of `read`; `options` are means."""
        keys = functional.normalize(options)
        cosines = keys @ functional.normalize(state, dim=0)
        query = read[: len(state)]
        verdict, echo, sharpness, degree, precision, evidence, negation = read[len(state) :]
        if question.kind == "noul":
            # The only option is the question, read without the state. Its similarity to the state
            # says whether both are about the same thing, and `echo` how much that matters.
            likeness = 5 * (echo + 1) * (cosines - 0.2)
            match = 4 * (keys + functional.normalize(state, dim=0)) @ query
            found = verdict + likeness + match
            # "Is this civil?" looks for the same thing as "Is this rude?", with the opposite sign.
            return functional.pad(-(negation / 2).tanh() * found, (1, 0)), found[0]
        by_text = 20 * functional.softplus(sharpness + 0.5) * cosines + 4 * keys @ query
        if question.kind == "choice":
            return by_text, evidence
        # `share` blends a logit by position on the scale with one by text. It is near 1 for levels
        # such as "1" to "5", whose text means nothing.
        places = torch.linspace(0, 1, len(options))
        places = 1 - places if question.descends else places
        by_place = -20 * functional.softplus(precision) * (places - degree.sigmoid()) ** 2
        share = self.ordinal(options).mean().sigmoid()
        return (1 - share) * by_text + share * by_place, evidence


class Network(nn.Module):  # type: ignore[misc, unused-ignore]
    def __init__(self, config: Mapping[str, Any]) -> None:
        super().__init__()
        self.encoder, self.head = Encoder(config), Head(config["hidden_size"])
        self.options: dict[Ids, Tensor] = {}

    def remember(self, options: Sequence[Ids]) -> None:
        """Adds the means of `options` to those kept. Clear them when the weights have changed."""
        if new := [ids for ids in dict.fromkeys(options) if ids not in self.options]:
            with torch.no_grad():
                self.options.update(zip(new, self.encoder([Tree(i) for i in new]), strict=True))

    def answer(self, windows: Sequence[Ids], questions: Sequence[Question]) -> list[Tensor]:
        """Each question's logits: those of the windows, weighted by the evidence in each."""
        self.remember([ids for question in questions for ids in question.options])
        asked = [question.ids for question in questions]
        with torch.no_grad():
            means = self.encoder([Tree(ids, asked) for ids in windows])
            states, *contexts = means.view(len(windows), 1 + len(asked), -1).unbind(1)
            result = []
            for question, context in zip(questions, contexts, strict=True):
                options = torch.stack([self.options[ids] for ids in question.options])
                reads = self.head.read(states, context)
                pairs = zip(states, reads, strict=True)
                each = [self.head.logits(question, *pair, options) for pair in pairs]
                logits, evidence = map(torch.stack, zip(*each, strict=True))
                result.append(evidence.softmax(0) @ logits)
        return result


def _bert_names(layers: int) -> dict[str, list[str]]:
    """For each module of the encoder, those of a BERT checkpoint that it stacks."""
    tables = ("word_embeddings", "position_embeddings", "token_type_embeddings")
    names = {table: [f"embeddings.{table}"] for table in tables}
    names["norm"] = ["embeddings.LayerNorm"]
    of_layer = {
        "qkv": ["attention.self.query", "attention.self.key", "attention.self.value"],
        "attention_output": ["attention.output.dense"],
        "attention_norm": ["attention.output.LayerNorm"],
        "intermediate": ["intermediate.dense"],
        "output": ["output.dense"],
        "output_norm": ["output.LayerNorm"],
    }
    for index in range(layers):
        for own, parts in of_layer.items():
            names[f"layers.{index}.{own}"] = [f"encoder.layer.{index}.{part}" for part in parts]
    return names


def _sources(encoder: Encoder) -> dict[str, list[str]]:
    modules = _bert_names(len(encoder.layers))
    split = (name.rsplit(".", 1) for name in encoder.state_dict())
    return {f"{own}.{last}": [f"{part}.{last}" for part in modules[own]] for own, last in split}


def encoder_from_bert(config: Mapping[str, Any], tensors: Mapping[str, Tensor]) -> Encoder:
    encoder = Encoder(config)
    sources = _sources(encoder).items()
    encoder.load_state_dict({own: torch.cat([tensors[p] for p in parts]) for own, parts in sources})
    return encoder


def bert_tensors(encoder: Encoder) -> dict[str, Tensor]:
    own = encoder.state_dict()
    return {
        name: tensor
        for stacked, parts in _sources(encoder).items()
        for name, tensor in zip(parts, own[stacked].chunk(len(parts)), strict=True)
    }
