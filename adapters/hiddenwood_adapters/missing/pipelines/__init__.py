"""The way from a user's columns to a model's features, found by probing its pipeline."""
