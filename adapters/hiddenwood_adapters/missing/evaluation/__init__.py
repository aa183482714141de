"""What gaps cost a model, and which way of handling them costs least."""
