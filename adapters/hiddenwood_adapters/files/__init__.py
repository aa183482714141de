"""Users' files: opening and decoding them, their tables, atomic writes, and HTML pages."""
