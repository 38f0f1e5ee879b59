"""Texts that a language model wrote for training, and the patterns in them."""

import functools
import re
import tomllib
from collections.abc import Mapping
from pathlib import Path
from random import Random
from typing import Any

from ...examples import pick

INNERMOST = re.compile(r"\{([^{}]*)\}")
WORD = re.compile(r"<(\w+)>")


@functools.cache
def read(name: str) -> dict[str, Any]:
    return tomllib.loads(Path(__file__).with_name(f"{name}.toml").read_text(encoding="utf-8"))


def expand(rng: Random, patterns: str, words: Mapping[str, str]) -> str:
    """One line of `patterns`, with a choice made at every `{a|b}` and every `<name>`."""
    text, found = rng.choice(patterns.strip().split("\n")), 1
    while found:
        text, found = INNERMOST.subn(lambda match: pick(rng, match[1]), text)
    text = WORD.sub(lambda match: pick(rng, words[match[1]]), text)
    return " ".join(text.split())
