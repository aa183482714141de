"""The command line, the papers' experiments, benchmarks and reports."""
