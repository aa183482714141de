"""Missing inputs: densities, imported models, expected prediction and its evaluation."""
