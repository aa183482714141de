"""A tree's tables, between the algorithms' numbers and a structure's names."""

from collections.abc import Sequence

import numpy as np

from hiddenwood.arrays import Ints
from hiddenwood.causal.gates import NamedGate, recognise
from hiddenwood.causal.tree import Tree, smoothed_frequencies
from hiddenwood.errors import InputError
from hiddenwood_adapters.causal.structure import Structure
from hiddenwood_adapters.networks.nodes import Node, Nodes, State, on_state
from hiddenwood_adapters.networks.wide import spelled


def named_tree(structure: Structure, tree: Tree) -> Nodes:
    """`tree` under the structure's names. A hidden node may have fewer or more states there."""
    nodes: dict[str, Node] = {}
    chains = [*([table] for table in tree.tables[: tree.wiring.n_inputs]), *tree.chains()]
    for name, chain in zip(structure.nodes, chains, strict=True):
        count = chain[-1].shape[1]
        states: Sequence[State] = structure.states[name][:count]
        if len(states) < count:
            states = [str(index) for index in range(count)]
        nodes |= spelled(name, states, structure.parents[name], chain)
    if len(nodes) < len(tree.tables):
        raise InputError("A node's name ends in __part and a number, as a wide gate's helper does.")
    return nodes


def with_priors(structure: Structure, tree: Tree, examples: Ints) -> Tree:
    """An input's prior is the structure's; else its frequencies in the examples; else uniform."""
    seen = zip(structure.inputs, smoothed_frequencies(structure.wiring, examples), strict=True)
    return tree.with_priors([np.array(structure.priors.get(name, own)) for name, own in seen])


def priors_from(structure: Structure, n_examples: int) -> dict[str, str]:
    otherwise = "examples" if n_examples else "uniform"
    return {name: "given" if name in structure.priors else otherwise for name in structure.inputs}


def numbered_tree(structure: Structure, nodes: Nodes) -> Tree:
    """The tables of a network whose part `structure` is closed: no other node acts on it."""
    gates = [*structure.hidden, structure.target]
    return Tree.of(structure.wiring, [nodes[name].table for name in gates])


def on_states(structure: Structure) -> list[int]:
    return [on_state(structure.states[name]) for name in structure.nodes]


def named_gates(structure: Structure, tree: Tree) -> dict[int, NamedGate]:
    return recognise(structure.wiring, tree.chains(), on_states(structure))
