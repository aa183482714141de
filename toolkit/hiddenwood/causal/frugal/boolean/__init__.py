"""Deterministic Boolean systems: guess that each gate only counts, prove that, and test it."""
