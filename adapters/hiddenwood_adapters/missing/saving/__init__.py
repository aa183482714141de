"""Saved models: writing, reading and checking them."""
