"""Discrete Bayesian networks: pgmpy's objects, their files, and what a file leaves open.

Everything here works on `nodes.Nodes`, which are plain names and arrays. `files` reads and writes
them through `formats`. A number that nobody gave is marked in a node's `notes`, and `unknown_rows`
refuses any answer that would depend on it.
"""
