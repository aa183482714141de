"""What an expected model predicts with: imported trees, or a model that is only called."""
