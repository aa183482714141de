"""Causal trees on arrays: wiring, inference and the learning algorithms."""
