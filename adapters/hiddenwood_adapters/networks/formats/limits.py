"""The limits on a network file, which the manual lists. `hiddenwood bench limits` tries them.

They are set so that a file just below any of them is read within a minute and 6 GB.
"""

MAX_ENTRIES = 2**25  # in all tables together
MAX_NODES = 200_000
MAX_PARENTS = 60  # numpy's arrays, and so pgmpy's tables, have at most 64 axes.
MAX_NESTING = 200  # of braces, parentheses or XML elements, which some readers walk by recursion
MAX_ELEMENTS = 5_000_000  # in an XML file
