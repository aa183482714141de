"""Finding which inputs act on the target together, through one hidden node.

A wrong group only needs more states than a right one. So inputs are grouped on cheap evidence, and
`tidying` regroups them once the function is known, when questions cost nothing.
"""
