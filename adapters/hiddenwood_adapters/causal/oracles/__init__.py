"""Oracles made of a network, a table or a program."""
