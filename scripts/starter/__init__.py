"""Trains, calibrates and evaluates the starter, and in `mini` that model. See docs/starter.md."""

from pathlib import Path

COMMITTED = Path(__file__).resolve().parents[2] / "crates/decider/starter"
