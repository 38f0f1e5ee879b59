"""Trains and evaluates the starter, and in a subpackage `mini`. See docs/training.md."""

from pathlib import Path

COMMITTED = Path(__file__).resolve().parents[2] / "crates/decider/starter"
