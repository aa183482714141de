"""Finding which inputs act on the target together, through one hidden node.

A wrong group only needs more states than a right one. So `first_groups` goes by cheap evidence, and
`tidying` regroups the inputs once the function is known, when questions cost nothing.

A *move* changes one input of a setting. Two answers differ if they are more than the `noise` apart.
"""
