"""Conditional Shapley values: the coalitions to try, and the value of each."""
