"""Densities over binned columns, on arrays."""
