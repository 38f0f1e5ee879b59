"""Turns a case into one token tree, so that its prompts compute what they share only once.

Each token keeps the position it has in its own prompt and attends to its ancestors alone, which
gives exactly the result of asking each question separately.
"""

from dataclasses import dataclass, field

from pydantic import TypeAdapter
from strands_decider.prompting import RenderedQuestion, render_question, render_state
from strands_decider.schema import Question
from tokenizers import Tokenizer

from .examples import Case, Example

QUESTION: TypeAdapter[Question] = TypeAdapter(Question)


@dataclass(frozen=True)
class Readout:
    """The nodes at which the head reads one example."""

    example: Example
    answer: int
    options: list[int]


@dataclass
class Tree:
    """Nodes in an order where parents come first; the root's parent is -1."""

    tokens: list[int] = field(default_factory=list)
    positions: list[int] = field(default_factory=list)
    parents: list[int] = field(default_factory=list)
    readouts: list[Readout] = field(default_factory=list)


def pack(tokenizer: Tokenizer, case: Case, *, abridged: bool = False) -> Tree:
    """With `abridged`, skips the questions' boilerplate; the other tokens keep their positions."""
    tree = Tree()
    nodes: dict[tuple[int, int, int], int] = {}

    def child(parent: int, token: int, position: int) -> int:
        node = nodes.setdefault((parent, token, position), len(nodes))
        if node == len(tree.tokens):
            tree.tokens.append(token)
            tree.positions.append(position)
            tree.parents.append(parent)
        return node

    state = tokenizer.encode(render_state(case.state)).ids
    trunk = -1
    for position, token in enumerate(state):
        trunk = child(trunk, token, position)

    for example in case.examples:
        rendered = render_question(QUESTION.validate_python(example.question))
        encoding = tokenizer.encode(rendered.text, add_special_tokens=False)
        kept = _essentials(example, rendered) if abridged else [(0, len(rendered.text))]
        node, options = trunk, [-1] * rendered.n_slots
        for index, (token, (start, end)) in enumerate(
            zip(encoding.ids, encoding.offsets, strict=True)
        ):
            if any(start < high and end > low for low, high in kept):
                node = child(node, token, len(state) + index)
                for slot, (low, high) in enumerate(rendered.option_spans):
                    if low <= start < end <= high:
                        options[slot] = node
        tree.readouts.append(Readout(example, node, options))
    return tree


def _essentials(example: Example, rendered: RenderedQuestion) -> list[tuple[int, int]]:
    """Character ranges of the instructions, the options without numbers, and the last marker."""
    text = rendered.text
    header_end = text.index("\n", text.index("\n") + 1)
    ranges = [(header_end, text.rindex("<options>")), (text.rindex("answer>"), len(text))]
    for (start, end), label in zip(rendered.option_spans, rendered.slot_labels, strict=True):
        name = text.index(" ", start) + 1
        if "criteria" in example.question:
            ranges.append((name, end + 1))
        else:
            ranges += [(name, name + len(label)), (end - 1, end)]
    return ranges
