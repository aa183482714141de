"""`explain`, its result, and its figures."""
