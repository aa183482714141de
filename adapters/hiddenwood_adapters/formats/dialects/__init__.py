"""One module for each network file format."""
