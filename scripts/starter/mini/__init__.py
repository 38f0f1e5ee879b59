"""Trains and calibrates `mini`, on the starter's data and measures. See docs/mini.md."""

from pathlib import Path

COMMITTED = Path(__file__).resolve().parents[3] / "crates/decider/mini"
