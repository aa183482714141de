"""Fitting conditional probability tables to noisy outcomes: point estimates and posteriors."""
