"""Expected predictions of tree models, on arrays."""
