"""Oracles, which answer settings: from a network, from a table, or by running a program."""
