"""Tests of whether the trials contradict the wiring, or the observed records."""
