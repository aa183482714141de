"""Comparisons: the two papers' experiments, and the benchmarks."""
