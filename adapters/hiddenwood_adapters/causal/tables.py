"""Converting between the toolkit's networks, which go by numbers, and nodes that have names."""

from collections.abc import Sequence

import numpy as np

from hiddenwood.arrays import GAP, Floats, Ints
from hiddenwood.causal.bayes_net import BayesNet
from hiddenwood.causal.model.observations import frequencies
from hiddenwood.causal.model.wiring import Wiring
from hiddenwood.errors import InputError
from hiddenwood.graphs import upstream
from hiddenwood_adapters.aliases import Network
from hiddenwood_adapters.causal.structure import Structure
from hiddenwood_adapters.networks.nodes import Node, Nodes, State, from_pgmpy, parents_and_states
from hiddenwood_adapters.networks.notes import sentences
from hiddenwood_adapters.networks.state_names import on_state
from hiddenwood_adapters.networks.unknown_rows import with_unknown_state
from hiddenwood_adapters.networks.wide import helpers, spelled


def named_net(structure: Structure, net: BayesNet) -> Nodes:
    """`net` under the structure's names. A hidden node may have fewer or more states there."""
    nodes: dict[str, Node] = {}
    chains = [*([table] for table in net.tables[: net.wiring.n_inputs]), *net.chains()]
    for name, chain in zip(structure.nodes, chains, strict=True):
        count = chain[-1].shape[1]
        states: Sequence[State] = structure.states[name][:count]
        if len(states) < count:
            states = [str(index) for index in range(count)]
        nodes |= spelled(name, states, structure.parents[name], chain)
    if len(nodes) < len(net.tables):
        raise InputError("A node's name ends in __part and a number, as a wide gate's helper does.")
    return nodes


def input_priors(structure: Structure, examples: Ints) -> list[Floats]:
    """Each input's prior in the structure; or else its smoothed frequencies among the examples."""
    smoothed = frequencies(examples, [np.ones(count) for count in structure.wiring.input_states])
    pairs = zip(structure.inputs, smoothed, strict=True)
    return [np.array(structure.priors.get(name, placeholder)) for name, placeholder in pairs]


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


def numbered_net(structure: Structure, nodes: Nodes) -> BayesNet:
    """The tables of a network whose part `structure` is closed: no other node acts on it.

    Its gates may be spelled as chains. The priors are the structure's, or else uniform.
    """
    chains = helpers({name: node.parents for name, node in nodes.items()})
    gates = [*structure.hidden, structure.target]
    # The structure has a wide gate as one node, and the network has helpers in front of it.
    spelling = {helper for name in gates for helper in chains.get(name, ())} - set(gates)
    order = []
    for name in gates:
        order += [*(helper for helper in chains.get(name, ()) if helper in spelling), name]
    number = {name: place for place, name in enumerate([*structure.inputs, *order])}
    counts = [len(structure.states[name]) for name in structure.inputs]
    wiring = Wiring(
        ((),) * len(counts) + tuple(tuple(number[p] for p in nodes[n].parents) for n in order),
        (*counts, *(len(nodes[name].states) for name in order)),
        frozenset(number[name] for name in spelling),
    )
    net = BayesNet.of(wiring, [nodes[name].table for name in order])
    return net.with_priors(input_priors(structure, np.empty((0, len(counts)), dtype=int)))


def net_on_inputs(inputs: dict[str, int], nodes: Nodes) -> BayesNet:
    """The toolkit's network of some inputs, given by their numbers of states, and of `nodes`.

    Each of `nodes` must follow its parents, and the target must be last.
    """
    number = {name: place for place, name in enumerate([*inputs, *nodes])}
    counts = (*inputs.values(), *(len(node.states) for node in nodes.values()))
    parents, tables = [], []
    for node in nodes.values():
        # In the toolkit, every root is an input. So a root that is not set gets the first input as
        # its parent, with the same distribution for each state of that.
        parents.append(tuple(number[name] for name in node.parents) or (0,))
        tables.append(node.table if node.parents else node.table.repeat(counts[0], axis=0))
    return BayesNet.of(Wiring(((),) * len(inputs) + tuple(parents), counts), tables)


def net_with_unknown_state(structure: Structure, gates: Nodes) -> BayesNet:
    """`numbered_net`, whose target has a last state "unknown" if some rows were not given."""
    counts = {name: len(structure.states[name]) for name in structure.inputs}
    return numbered_net(structure, with_unknown_state(gates, counts))


def system_of(network: Network, target: str | None) -> tuple[Structure, Nodes]:
    """All that acts on the target, and the tables of those nodes that have parents."""
    parents, _ = parents_and_states(network)
    structure = Structure.from_network(network, target)
    nodes = from_pgmpy(network, upstream(parents, structure.target))
    return structure, {name: node for name, node in nodes.items() if node.parents}


def on_states(structure: Structure) -> list[int]:
    return [on_state(structure.states[name]) for name in structure.nodes]
