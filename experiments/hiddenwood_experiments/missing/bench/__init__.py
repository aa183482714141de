"""Benchmarks on missing inputs."""
