"""Wide gates in a network. Each is spelled as a chain of helper nodes, known by their names."""

import re
from collections import Counter
from collections.abc import Sequence

from hiddenwood.arrays import Floats
from hiddenwood.graphs import Parents
from hiddenwood_adapters.networks.nodes import Node, State

MAX_PARENTS = 1000


def helper_name(gate: str, number: int) -> str:
    """A name that every format can hold, if it can hold the gate's. `number` counts from 1."""
    return f"{gate}__part{number}"


def helper_states(count: int) -> list[State]:
    return [f"s{state}" for state in range(count)]


def spelled(
    gate: str, states: Sequence[State], parents: Sequence[str], chain: Sequence[Floats]
) -> dict[str, Node]:
    """The helpers of a chain, then the gate. A chain of one table needs no helper."""
    first = len(parents) - len(chain) + 1
    nodes, own = {}, list(parents[:first])
    for number, table in enumerate(chain[:-1], 1):
        nodes[name := helper_name(gate, number)] = Node(helper_states(table.shape[1]), own, table)
        own = [name, parents[first + number - 1]]
    return nodes | {gate: Node(states, own, chain[-1])}


def helpers(parents: Parents) -> dict[str, list[str]]:
    """For each gate that is spelled as a chain, its helpers from first to last."""
    n_children = Counter(parent for own in parents.values() for parent in own)
    found = {}
    for gate, own in parents.items():
        last = len(own) == 2 and re.fullmatch(
            rf"{re.escape(str(gate))}__part(\d{{1,4}})", str(own[0])
        )
        if last and (names := [helper_name(gate, n) for n in range(1, int(last[1]) + 1)]):
            links = zip(names, [*names[1:], gate], strict=True)
            if all(
                n_children[name] == 1
                and parents.get(name)
                and list(parents.get(child, ()))[:-1] == [name]
                for name, child in links
            ):
                found[gate] = names
    return found


def joined(parents: Parents) -> dict[str, list[str]]:
    """The wiring without helpers, in which each wide gate has all of its parents again."""
    whole = {node: list(own) for node, own in parents.items()}
    for gate, names in helpers(parents).items():
        own = [*parents[names[0]], *(parents[each][1] for each in (*names[1:], gate))]
        whole[gate] = list(dict.fromkeys(own))
        for name in names:
            del whole[name]
    return whole
