"""Learners of causal trees."""
