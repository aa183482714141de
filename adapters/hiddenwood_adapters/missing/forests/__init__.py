"""Each library's models: how they are called, and their trees in one flat form."""
