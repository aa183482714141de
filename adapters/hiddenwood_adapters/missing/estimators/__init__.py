"""Tree models that answer rows with gaps."""
