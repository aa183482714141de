"""Text, tables, atomic writes and HTML pages."""
