"""What the experiments on causal trees share: systems to learn, and methods to compare."""
