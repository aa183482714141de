"""The command line's comparisons: `reproduce` and `bench`."""
