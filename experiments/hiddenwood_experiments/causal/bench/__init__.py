"""Benchmarks on causal trees."""
