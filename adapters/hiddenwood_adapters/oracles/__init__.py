"""Asking a user's oracle, and making one of a table or a command."""
