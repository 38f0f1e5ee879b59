"""Trains `mini` and fits its temperatures, building on the starter's code. See docs/training.md."""

from pathlib import Path

COMMITTED = Path(__file__).resolve().parents[3] / "crates/decider/mini"
