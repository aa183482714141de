"""The result of `explain`, and its figures."""
