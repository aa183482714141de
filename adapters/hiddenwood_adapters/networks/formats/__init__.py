"""Network files: a module for each format, and what their readers and writers share.

A format's `read` takes the file's text apart, with `scanner` or `xml_tree`, and fills in a `draft`,
which does all checks of names and numbers. Its `write` yields the lines of a file.
"""
