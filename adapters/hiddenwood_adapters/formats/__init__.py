"""Network files, structure files, tables and saved models."""
