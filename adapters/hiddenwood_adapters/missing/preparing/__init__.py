"""The steps of `expect`, from a model and its training table to a predictor."""
