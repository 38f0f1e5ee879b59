"""A request as `mini` reads it. The engine's twin is decider-core's `prompt/sentences.rs`."""

import functools
import json
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from tokenizers import Tokenizer

Ids = tuple[int, ...]

# Tokens of a window, a question and an option, without the special ones around them.
WINDOW = 128
WINDOW_OVERLAP = 16
QUESTION_TOKENS = 256
OPTION_TOKENS = 128
NUMBER = re.compile(r"-?[0-9]+(\.[0-9]+)?")


@dataclass(frozen=True)
class Question:
    """`ids` continue a window. Each of `options` is read alone; a yes/no question has only one."""

    kind: str
    ids: Ids
    options: tuple[Ids, ...]
    descends: bool


def text(content: Any) -> str:
    """Structured content loses its brackets and quotes, which would cost a token each."""
    if isinstance(content, dict):
        return "; ".join(f"{key}: {text(value)}" for key, value in content.items())
    if isinstance(content, list):
        return ", ".join(map(text, content))
    if content is None:
        return ""
    return content.strip() if isinstance(content, str) else json.dumps(content)


def _joined(separator: str, *parts: str) -> str:
    return separator.join(part for part in parts if part)


class Prompter:
    def __init__(self, tokenizer: Tokenizer) -> None:
        self.tokenizer = tokenizer
        self.opening, self.closing = tokenizer.encode("").ids
        self.encode = functools.lru_cache(maxsize=100_000)(self._encode)

    def _encode(self, words: str) -> Ids:
        return tuple(self.tokenizer.encode(words, add_special_tokens=False).ids)

    def alone(self, words: str) -> Ids:
        return (self.opening, *self.encode(words)[:OPTION_TOKENS], self.closing)

    def windows(self, state: Any) -> list[Ids]:
        """Windows of even length, which overlap so that no phrase is seen only in halves."""
        ids = self.encode(text(state))
        stride = WINDOW - WINDOW_OVERLAP
        advance = max(len(ids) - WINDOW_OVERLAP, 0)
        count = max(-(-advance // stride), 1)
        starts = [advance * index // count for index in range(count + 1)]
        return [
            (self.opening, *ids[start : end + WINDOW_OVERLAP], self.closing)
            for start, end in zip(starts, starts[1:], strict=False)
        ]

    def question(self, question: Mapping[str, Any]) -> Question:
        kind, asked = question["type"], text(question.get("instructions"))
        criteria, descends = question.get("criteria") or {}, False
        if kind == "noul":
            yes, no = text(criteria.get("true")), text(criteria.get("false"))
            options = [_joined(" ", asked, yes)]
            asked = _joined(" ", asked, yes and f"yes: {yes}", no and f"no: {no}")
        elif kind == "choice":
            options = [_joined(": ", text(name), text(about)) for name, about in criteria.items()]
        else:
            options = [text(level) for level in criteria]
            are_numbers = all(NUMBER.fullmatch(level) for level in options)
            descends = are_numbers and float(options[0]) > float(options[-1])
        ids = (*self.encode(asked)[:QUESTION_TOKENS], self.closing)
        return Question(kind, ids, tuple(map(self.alone, options)), descends)
