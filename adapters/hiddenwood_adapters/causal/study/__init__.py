"""Studies of noisy trials, kept in SQLite."""
