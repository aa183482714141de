"""Exact inference: the distribution of the target at each setting, and its gradients."""
