"""Densities over tables with gaps."""
