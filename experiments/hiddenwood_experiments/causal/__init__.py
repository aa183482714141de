"""Comparisons on causal trees: systems, methods, the reproduction and benchmarks."""
