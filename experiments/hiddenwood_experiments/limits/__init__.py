"""Each stated limit, tried just below and just past it.

A *case* is a function, with one size below its limit and one past it. The function takes a size and
a path for any file that it needs. It prepares the input, and returns the *job* that is measured.
"""
