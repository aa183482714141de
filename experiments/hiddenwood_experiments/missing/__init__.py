"""Comparisons on missing inputs: tables, methods, the reproduction and benchmarks."""
