"""A tree's tables, between the algorithms' numbers and a structure's names."""

from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from hiddenwood.arrays import GAP, Floats, Ints
from hiddenwood.causal.analysis.named_gates import NamedGate, recognise, recognise_arithmetic
from hiddenwood.causal.bayes_net import BayesNet, smoothed_frequencies
from hiddenwood.causal.model.wiring import Wiring
from hiddenwood.causal.orientation import Doubt, undetermined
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
from hiddenwood_adapters.networks.notes import Notes, Unknown, sentences
from hiddenwood_adapters.networks.unknown_rows import with_unknown_state
from hiddenwood_adapters.networks.wide import helpers, spelled

_ENDS = ("low", "high")
_UNDETERMINED = (
    "The outcome does not determine {}, so their gates, and those that they feed, need not be the "
    "system's own."
)
_NO_OUTCOMES = (
    "No outcomes were told, so nothing is known of the tables of {}. Tell the study some."
)
# An input's frequencies in examples are no prior until `analyze` is told to take them as one.
_ONLY_EXAMPLES = "missing (has examples)"


def named_tree(structure: Structure, tree: BayesNet) -> Nodes:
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
    """The structure's. An input without one gets a placeholder: its frequencies, else uniform."""
    seen = zip(structure.inputs, smoothed_frequencies(structure.wiring, examples), strict=False)
    return [np.array(structure.priors.get(name, own)) for name, own in seen]


def uniform_priors(structure: Structure) -> list[Floats]:
    return [np.full(n, 1 / n) for n in structure.wiring.n_states[: structure.wiring.n_inputs]]


def check_gaps(structure: Structure, settings: Ints) -> None:
    """A blank input is averaged over under its prior, so it must have one."""
    reasons = structure.missing_priors
    is_open = (settings == GAP) & [name in reasons for name in structure.inputs]
    if is_open.any():
        row = int(is_open.any(axis=1).argmax())
        names = [structure.inputs[place] for place in np.flatnonzero(is_open[row])]
        why = " ".join(sentences((name, reasons[name]) for name in names))
        raise InputError(
            f"A blank input is averaged over under its prior. {why} Fill in the blank, or give the "
            "structure priors.",
            row=row + 1,
        )


def priors_from(structure: Structure, n_examples: int) -> dict[str, str]:
    """By input: "given", "missing", or "missing (has examples)"."""
    otherwise = _ONLY_EXAMPLES if n_examples else "missing"
    return {name: "given" if name in structure.priors else otherwise for name in structure.inputs}


def numbered_tree(structure: Structure, nodes: Nodes) -> BayesNet:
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
    tree = BayesNet.of(wiring, [nodes[name].table for name in order])
    return tree.with_priors(input_priors(structure, np.empty((0, len(counts)), dtype=int)))


def tree_with_unknown_state(structure: Structure, gates: Nodes) -> BayesNet:
    """`numbered_tree`, whose target has a last state "unknown" if some rows were not given."""
    counts = {name: len(structure.states[name]) for name in structure.inputs}
    return numbered_tree(structure, with_unknown_state(gates, counts))


def system_of(network: Network, target: str | None) -> tuple[Structure, Nodes]:
    """All that acts on the target, and the tables of those nodes that have parents."""
    parents, _ = parents_and_states(network)
    structure = Structure.from_network(network, target)
    nodes = from_pgmpy(network, upstream(parents, structure.target))
    return structure, {name: node for name, node in nodes.items() if node.parents}


def on_states(structure: Structure) -> list[int]:
    return [on_state(structure.states[name]) for name in structure.nodes]


def named_gates(structure: Structure, tree: BayesNet) -> dict[int, NamedGate]:
    if structure.is_numeric:
        return recognise_arithmetic(structure.wiring, tree.chains())
    return recognise(structure.wiring, tree.chains(), on_states(structure))


def doubts(
    structure: Structure,
    tree: BayesNet,
    proved: Collection[int] = (),
    measured: Collection[int] = (),
) -> dict[str, str]:
    """The hidden nodes whose tables the outcome does not determine, each with the reason."""
    found, names = undetermined(tree, proved, measured), structure.nodes
    for node, chain in zip(structure.wiring.hidden, tree.chains(), strict=False):
        if chain[-1].shape[1] < structure.wiring.n_states[node]:
            found.setdefault(node, Doubt.MERGED)
    return {names[node]: found[node].value for node in sorted(found)}


def learned_network(
    structure: Structure,
    tree: BayesNet,
    ends: tuple[float, float] | None = None,
    *,
    priors_from: Mapping[str, str] | None = None,
    undetermined: Collection[str] = (),
    noisy: bool = False,
    has_outcomes: bool = True,
    excluded: Sequence[Mapping[str, State]] = (),
) -> Network:
    """With what learning left open in its nodes' notes."""
    nodes = dict(named_tree(structure, tree))
    for name, reason in structure.missing_priors.items():
        placeholder = tuple(nodes[name].table[0].tolist())
        from_examples = priors_from is not None and priors_from[name] == _ONLY_EXAMPLES
        unknown = Unknown(reason, placeholder, from_examples=from_examples)
        nodes[name] = replace(nodes[name], notes=Notes(unknown))
    for name in (*structure.hidden, structure.target):
        notes = Notes(
            caveats=(_UNDETERMINED,) if name in undetermined else (),
            noisy=noisy,
            excluded=tuple(excluded) if name == structure.target else (),
        )
        nodes[name] = replace(nodes[name], notes=notes)
    if not has_outcomes:
        for name in nodes.keys() - structure.inputs:
            unknown = Unknown(_NO_OUTCOMES, ()).on_rows(nodes[name].table)
            nodes[name] = replace(nodes[name], notes=replace(nodes[name].notes, unknown=unknown))
    if ends is not None:
        # BIF's readers take no plus sign in a name, and an exponent needs none.
        named = [f"{word}_{end!r}".replace("+", "") for word, end in zip(_ENDS, ends, strict=True)]
        nodes[structure.target] = replace(nodes[structure.target], states=named)
    return to_pgmpy(nodes)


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
