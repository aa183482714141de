"""Finding the gates of a Boolean circuit with a SAT solver, and testing them. Start at `guess`."""
