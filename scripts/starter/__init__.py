"""Trains, calibrates and evaluates the starter model. See docs/starter.md."""
