"""Learning from noisy trials: a joint fit, its uncertainty, and the choice of the next trials."""
