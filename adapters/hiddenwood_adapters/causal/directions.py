"""Which way each node's list of states runs, for giving hidden states their names."""

from collections.abc import Sequence

from hiddenwood_adapters.causal.structure import Structure
from hiddenwood_adapters.networks.nodes import State
from hiddenwood_adapters.networks.state_names import named_on_state, on_state

_TRUE = {"1", "yes", "true", "on"}


def directions(structure: Structure) -> list[int]:
    """For each node, 1 if its states are listed from off to on, and 0 if from on to off.

    What matters is only whether a node runs the same way as its child. So the target's direction is
    read from its states' names, and each other node's follows from that of its first child.
    """
    states, wiring = [structure.states[name] for name in structure.nodes], structure.wiring
    found = {wiring.target: on_state(states[-1])}
    for node in reversed(range(wiring.target)):
        child = wiring.children[node][0]
        found[node] = found[child] ^ _run_opposite(states[node], states[child])
    return [found[node] for node in range(len(states))]


def _run_opposite(one: Sequence[State], other: Sequence[State]) -> bool:
    """Whether two lists of states are in opposite orders, as far as their names tell.

    Two lists of two states go by which state means on, and so does a truth value beside a longer
    scale. Other lists are taken to run alike, unless the words at their ends can be compared.
    "Bad" and "high" cannot: a high price is bad, and high comfort is good.

    >>> _run_opposite(["bad", "fair", "good"], ["ok", "worn", "failed"])
    True
    >>> _run_opposite(["bad", "fair", "good"], ["low", "medium", "high"])
    False
    >>> _run_opposite(["bad", "good"], ["unacceptable", "acceptable", "excellent"])
    False
    """
    pairs = [states for states in (one, other) if len(states) <= 2]
    if len(pairs) == 2 or any(str(state).lower() in _TRUE for pair in pairs for state in pair):
        return on_state(one) != on_state(other)
    ends = [(scale[0], scale[-1]) for scale in (one, other)]
    on_ends = {named_on_state(pair) for pair in ends}
    are_sizes = {"high" in {str(word).lower() for word in pair} for pair in ends}
    return on_ends == {0, 1} and len(are_sizes) == 1
