"""The distribution of one node of a network, when nothing is set or observed."""

from typing import Any

from hiddenwood import contraction
from hiddenwood.arrays import Floats
from hiddenwood_adapters.networks.nodes import Nodes


def marginal(nodes: Nodes, name: str) -> Floats:
    """A probability for each state of a node. `nodes` must hold it and all of its ancestors."""
    sizes: dict[Any, int] = {each: len(node.states) for each, node in nodes.items()}
    scopes, factors = [], []
    for each, node in nodes.items():
        scopes.append((*node.parents, each))
        factors.append(node.table.reshape(1, *(sizes[axis] for axis in scopes[-1])))
    weights, _ = contraction.contract(contraction.plan(scopes, sizes, keep=(name,)), factors)
    distribution: Floats = weights[0] / weights.sum()
    return distribution
