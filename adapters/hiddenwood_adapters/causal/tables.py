"""A tree's tables, between the algorithms' numbers and a structure's names."""

from collections.abc import Sequence

from hiddenwood.causal.gates import NamedGate, recognise
from hiddenwood.causal.tree import Tree
from hiddenwood_adapters.causal.structure import Structure
from hiddenwood_adapters.networks.nodes import Node, Nodes, State

_ON_WORDS = {"1", "yes", "true", "on", "present", "fail", "fails", "failed", "failure", "high"}


def named_tree(structure: Structure, tree: Tree) -> Nodes:
    """`tree` under the structure's names. A hidden node may have fewer or more states there."""
    nodes = {}
    for name, table in zip(structure.nodes, tree.tables, strict=True):
        states: Sequence[State] = structure.states[name][: table.shape[1]]
        if len(states) < table.shape[1]:
            states = [str(index) for index in range(table.shape[1])]
        nodes[name] = Node(states, structure.parents[name], table)
    return nodes


def numbered_tree(structure: Structure, nodes: Nodes) -> Tree:
    """The tables of a network whose part `structure` is closed: no other node acts on it."""
    gates = [*structure.hidden, structure.target]
    return Tree.of(structure.wiring, [nodes[name].table for name in gates])


def on_states(structure: Structure) -> list[int]:
    """A node is on in its second state, unless its first is called "yes", "true" or the like."""
    return [
        int(str(structure.states[name][0]).lower() not in _ON_WORDS) for name in structure.nodes
    ]


def named_gates(structure: Structure, tree: Tree) -> dict[int, NamedGate]:
    return recognise(tree, on_states(structure))
