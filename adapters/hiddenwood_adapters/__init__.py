"""The classes that users hold, and everything that knows a library or a file format."""
