"""Finding the gates of a Boolean circuit with a SAT solver, and testing them. Start at `guess`.

Every gate is taken to be a `Counting` gate, such as AND, OR, k-of-n or XOR. Settings are Boolean
here, and say which inputs are on. A node *decides* the outcome at a setting if the outcome would
change were that node to give the opposite.
"""
