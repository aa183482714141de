"""The commands: options in, a call of the public API, a report out."""
