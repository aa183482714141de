"""Fitting tables to observations, as every learner does: EM, logits and posterior draws."""
