"""Wide gates in a network, which are spelled as chains of helper nodes.

A gate of many parents would need a huge table, so it is split into small ones, as `chains`
describes. pgmpy and the file formats know nothing of that. So the helpers of a gate ``G`` are
ordinary nodes named ``G__part1``, ``G__part2``, and so on, and are found again by those names.
"""

import re
from collections import Counter
from collections.abc import Sequence

from hiddenwood.arrays import Floats
from hiddenwood.graphs import Parents
from hiddenwood_adapters.networks.nodes import Node, State

MAX_PARENTS = 1000  # of a wide gate. An OR of this many is learned within a minute.


def helper_name(gate: str, number: int) -> str:
    """A name that every format can hold, if it can hold the gate's. `number` counts from 1."""
    return f"{gate}__part{number}"


def spelled(
    gate: str, states: Sequence[State], parents: Sequence[str], chain: Sequence[Floats]
) -> dict[str, Node]:
    """The helpers of a chain, then the gate. A chain of one table needs no helper."""
    n_first = len(parents) - len(chain) + 1
    nodes, own_parents = {}, list(parents[:n_first])
    for number, (table, next_parent) in enumerate(zip(chain, parents[n_first:], strict=False), 1):
        name = helper_name(gate, number)
        nodes[name] = Node([f"s{state}" for state in range(table.shape[1])], own_parents, table)
        own_parents = [name, next_parent]
    return nodes | {gate: Node(states, own_parents, chain[-1])}


def helpers(parents: Parents) -> dict[str, list[str]]:
    """For each gate that is spelled as a chain, its helpers from first to last."""
    n_children = Counter(parent for own in parents.values() for parent in own)

    def feeds_only(helper: str, child: str) -> bool:
        is_first_of_two = list(parents.get(child, ()))[:-1] == [helper]
        return is_first_of_two and n_children[helper] == 1 and bool(parents.get(helper))

    found = {}
    for gate, own in parents.items():
        pattern = re.escape(str(gate)) + r"__part([1-9][0-9]{0,3})"
        if len(own) == 2 and (last := re.fullmatch(pattern, str(own[0]))):
            names = [helper_name(gate, number + 1) for number in range(int(last[1]))]
            if all(map(feeds_only, names, [*names[1:], gate])):
                found[gate] = names
    return found


def chain_parents(parents: Parents, links: Sequence[str]) -> list[str]:
    """The parents of the wide gate that `links` spell: its helpers in order, and then itself."""
    return [*parents[links[0]], *(parents[link][1] for link in links[1:])]


def joined(parents: Parents) -> dict[str, list[str]]:
    """The wiring without helpers, in which each wide gate has all of its parents again."""
    whole = {node: list(own) for node, own in parents.items()}
    for gate, names in helpers(parents).items():
        whole[gate] = list(dict.fromkeys(chain_parents(parents, [*names, gate])))
        for name in names:
            del whole[name]
    return whole
