"""How far two networks are apart in what they say of a target."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass

import numpy as np

from hiddenwood.arrays import Ints
from hiddenwood.causal.analysis.comparison import distance
from hiddenwood.causal.analysis.diagram import TooLarge
from hiddenwood.causal.subnetwork import choose_inputs
from hiddenwood.causal.tree import Tree
from hiddenwood.causal.wiring import Wiring
from hiddenwood.errors import InputError, listing, warn
from hiddenwood.graphs import upstream
from hiddenwood_adapters.aliases import Network
from hiddenwood_adapters.causal.priors import priors_in
from hiddenwood_adapters.causal.structure import only_sink
from hiddenwood_adapters.causal.tables import network_of
from hiddenwood_adapters.formatting import notebook_card
from hiddenwood_adapters.labels import Labels
from hiddenwood_adapters.networks.nodes import State, from_pgmpy, parents_and_states


@dataclass(frozen=True)
class Comparison:
    """Errors are total variations between the target's distributions at one setting.

    Attributes
    ----------
    mean_error : float
        When the inputs follow the second network's priors.
    uniform_error : float
        The mean over all settings alike, which gives rare ones their say.
    largest_error : float
    worst_setting : dict
        Where the error is largest.
    exact : bool
        If not, the means were sampled, and the largest error is only the largest found.
    standard_error, uniform_standard_error : float
        Of the two means; 0 if they are exact.
    """

    mean_error: float
    uniform_error: float
    largest_error: float
    worst_setting: dict[str, State]
    exact: bool
    standard_error: float
    uniform_standard_error: float

    def _repr_html_(self) -> str:
        facts = {name.replace("_", " "): value for name, value in asdict(self).items()}
        return notebook_card("Comparison of two networks", facts)


def compare(
    first: Network,
    second: Network,
    target: str | None = None,
    *,
    inputs: Sequence[str] | None = None,
) -> Comparison:
    """The mean and the largest difference between two networks, over the settings of their inputs.

    Parameters
    ----------
    first, second : pgmpy network, fitted learner or study
        Their hidden nodes may differ. Inputs and states are matched by name.
    target : str, optional
        By default, the one node of `first` without children.
    inputs : list of str, optional
        The nodes that are set; other causes are summed out. By default, the target's nearest
        causes that have no parents in one of the networks.
    """
    networks = [network_of(first), network_of(second)]
    graphs, named = zip(*map(parents_and_states, networks), strict=True)
    target = only_sink(graphs[0]) if target is None else target
    if inputs is None:
        roots = {name for graph in graphs for name in choose_inputs(graph, target, None)}
        reached = [name for graph in graphs[::-1] for name in upstream(graph, target, roots)]
        inputs = [name for name in dict.fromkeys(reached) if name in roots]
    inputs = choose_inputs({**graphs[0], **graphs[1]}, target, inputs)
    if len(lone := [n for n in inputs if not all(n in each for each in graphs)]) == len(inputs):
        raise InputError(f"The networks have no input in common, among {listing(inputs)}.")
    if lone:
        warn(
            f"Only one network has the input {listing(lone)}, so the other is taken to ignore it. "
            "To sum it out instead, list the rest as inputs."
        )
    states = {**named[0], **named[1]}
    one, other = (_on_inputs(each, target, inputs, states) for each in networks)
    priors = {}
    for network, graph, own in zip(networks, graphs, named, strict=True):
        for name, prior in priors_in(network, [n for n in inputs if n in graph]).items():
            priors[name] = np.array(prior)[_places(name, own[name], states[name])]
    other = other.with_priors([priors.get(n, p) for n, p in zip(inputs, other.priors, strict=True)])
    try:
        found = distance(one, other, np.random.default_rng(0))
    except TooLarge:
        raise InputError(
            f"The causes of {target!r} are too densely connected to compare."
        ) from None
    worst = {name: states[name][place] for name, place in zip(inputs, found.worst, strict=True)}
    mean, uniform = found.means
    return Comparison(mean, uniform, found.largest, worst, found.is_exact, *found.standard_errors)


def _on_inputs(
    network: Network, target: str, inputs: Sequence[str], states: Mapping[str, Sequence[State]]
) -> Tree:
    """The network over these inputs, with their states and the target's in this order."""
    parents, own = parents_and_states(network)
    choose_inputs(parents, target, None)
    nodes = from_pgmpy(network, [n for n in upstream(parents, target, inputs) if n not in inputs])
    for name in set(inputs) & parents.keys() - own.keys():
        raise InputError(f"{name!r} has no table, so its states are unknown.")
    orders = {name: np.arange(len(each)) for name, each in own.items()}
    orders |= {n: _places(n, own[n], states[n]) for n in (*inputs, target) if n in own}
    number = {name: place for place, name in enumerate([*inputs, *nodes])}
    counts = [len(states[name]) for name in inputs]
    causes, tables = [], []
    for name, node in nodes.items():
        axes = [orders[each] for each in (*node.parents, name)]
        table = node.table.reshape([*map(len, axes)])[np.ix_(*axes)].reshape(node.table.shape)
        # A cause that is summed out becomes a gate that ignores the first input.
        causes.append(tuple(number[parent] for parent in node.parents) or (0,))
        tables.append(table if node.parents else table.repeat(counts[0], axis=0))
    counts += [table.shape[1] for table in tables]
    return Tree.of(Wiring(((),) * len(inputs) + tuple(causes), tuple(counts)), tables)


def _places(name: str, own: Sequence[State], wanted: Sequence[State]) -> Ints:
    places = Labels(own, any_case=True).codes(list(wanted))
    if sorted(places) != list(range(len(own))):
        raise InputError(
            f"{name!r} has the states {listing(own)} in one network, "
            f"and {listing(wanted)} in the other."
        )
    return places
