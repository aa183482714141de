"""A tree's tables, between the algorithms' numbers and a structure's names."""

from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from hiddenwood.arrays import Floats, Ints
from hiddenwood.causal.named_gates import NamedGate, recognise, recognise_arithmetic
from hiddenwood.causal.orientation import Doubt, undetermined
from hiddenwood.causal.tree import Tree, smoothed_frequencies
from hiddenwood.causal.wiring import Wiring
from hiddenwood.errors import InputError
from hiddenwood.graphs import upstream
from hiddenwood_adapters.aliases import Network
from hiddenwood_adapters.causal.structure import Structure
from hiddenwood_adapters.networks.nodes import (
    Node,
    Nodes,
    State,
    from_pgmpy,
    on_state,
    parents_and_states,
    to_pgmpy,
)
from hiddenwood_adapters.networks.wide import helpers, spelled

_ENDS = ("low", "high")
CAVEATS = "hiddenwood"  # among the attributes of a learned network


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


def input_priors(structure: Structure, examples: Ints) -> list[Floats]:
    """An input's prior is the structure's; else its frequencies in the examples; else uniform."""
    seen = zip(structure.inputs, smoothed_frequencies(structure.wiring, examples), strict=False)
    return [np.array(structure.priors.get(name, own)) for name, own in seen]


def priors_from(structure: Structure, n_examples: int) -> dict[str, str]:
    otherwise = "examples" if n_examples else "uniform"
    return {name: "given" if name in structure.priors else otherwise for name in structure.inputs}


def numbered_tree(structure: Structure, nodes: Nodes) -> Tree:
    """The tables of a network whose part `structure` is closed: no other node acts on it.

    Its gates may be spelled as chains. The priors are the structure's, or else uniform.
    """
    chains = helpers({name: node.parents for name, node in nodes.items()})
    gates = [*structure.hidden, structure.target]
    spelling = {each for name in gates for each in chains.get(name, ())} - {*gates}
    order = [
        e for name in gates for e in (*chains.get(name, ()), name) if e == name or e in spelling
    ]
    number = {name: place for place, name in enumerate([*structure.inputs, *order])}
    counts = [len(structure.states[name]) for name in structure.inputs]
    wiring = Wiring(
        ((),) * len(counts) + tuple(tuple(number[p] for p in nodes[n].parents) for n in order),
        (*counts, *(len(nodes[name].states) for name in order)),
        frozenset(number[name] for name in spelling),
    )
    tree = Tree.of(wiring, [nodes[name].table for name in order])
    return tree.with_priors(input_priors(structure, np.empty((0, len(counts)), dtype=int)))


def system_of(network: Network, target: str | None) -> tuple[Structure, Tree]:
    """All that acts on the target."""
    parents, _ = parents_and_states(network)
    structure = Structure.from_network(network, target)
    nodes = from_pgmpy(network, upstream(parents, structure.target))
    return structure, numbered_tree(structure, nodes)


def on_states(structure: Structure) -> list[int]:
    return [on_state(structure.states[name]) for name in structure.nodes]


def named_gates(structure: Structure, tree: Tree) -> dict[int, NamedGate]:
    if structure.is_numeric:
        return recognise_arithmetic(structure.wiring, tree.chains())
    return recognise(structure.wiring, tree.chains(), on_states(structure))


def doubts(
    structure: Structure, tree: Tree, proved: Collection[int] = (), measured: Collection[int] = ()
) -> dict[str, str]:
    """The hidden nodes whose tables the outcome does not determine, each with the reason."""
    found, names = undetermined(tree, proved, measured), structure.nodes
    for node, chain in zip(structure.wiring.hidden, tree.chains(), strict=False):
        if chain[-1].shape[1] < structure.wiring.n_states[node]:
            found.setdefault(node, Doubt.MERGED)
    return {names[node]: found[node].value for node in sorted(found)}


def learned_network(
    structure: Structure, tree: Tree, ends: tuple[float, float] | None = None, **caveats: Any
) -> Network:
    """With caveats for `analyze`: `undetermined`, `priors_from`, `noisy` and `excluded`."""
    nodes = dict(named_tree(structure, tree))
    if ends is not None:
        named = [f"{word}_{end!r}" for word, end in zip(_ENDS, ends, strict=True)]
        nodes[structure.target] = replace(nodes[structure.target], states=named)
    network = to_pgmpy(nodes)
    network.graph[CAVEATS] = caveats
    return network


def network_of(source: Any) -> Network:
    """That of a fitted learner or a study; else the source itself."""
    return source.network() if hasattr(source, "tell") else getattr(source, "network_", source)


def ends_in(structure: Structure) -> Floats | None:
    """The numbers that the target's states stand for, in the network of a numeric outcome.

    >>> ends_in(Structure({"y": ["a"]}, {"y": ["low_-1.5", "high_2e+20"]})).tolist()
    [-1.5, 2e+20]
    """
    parts = [str(state).partition("_") for state in structure.states[structure.target]]
    with suppress(ValueError):
        if sorted(word for word, _, _ in parts) == sorted(_ENDS):
            return np.array([float(number) for _, _, number in parts])
    return None
