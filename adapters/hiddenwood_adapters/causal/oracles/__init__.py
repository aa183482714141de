"""Oracles made of a network, a table or a program, and the checks on any oracle's answers."""
