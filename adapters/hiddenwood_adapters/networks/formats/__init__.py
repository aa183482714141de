"""Network files: a module for each format, and what their readers and writers share."""
