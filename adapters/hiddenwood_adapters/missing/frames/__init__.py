"""Users' tables in memory, and their one encoding as a matrix of numbers."""
