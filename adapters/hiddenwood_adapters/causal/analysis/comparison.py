"""How far two networks are apart in what they say of a target."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace

import numpy as np

from hiddenwood.arrays import Ints
from hiddenwood.causal.analysis.comparison import distance
from hiddenwood.causal.analysis.diagram import TooLarge
from hiddenwood.causal.bayes_net import BayesNet
from hiddenwood.causal.model.subnetwork import choose_inputs
from hiddenwood.errors import InputError, listing, warn
from hiddenwood.graphs import upstream
from hiddenwood_adapters.aliases import Network
from hiddenwood_adapters.causal.learned import network_of
from hiddenwood_adapters.causal.priors import priors_in
from hiddenwood_adapters.causal.structure import only_sink
from hiddenwood_adapters.causal.tables import net_on_inputs
from hiddenwood_adapters.formatting import notebook_card
from hiddenwood_adapters.labels import Labels
from hiddenwood_adapters.networks.nodes import Node, Nodes, State, from_pgmpy, parents_and_states
from hiddenwood_adapters.networks.notes import sentences
from hiddenwood_adapters.networks.unknown_rows import chance_of_unknown, refusal


@dataclass(frozen=True, repr=False)
class Comparison:
    """Errors are total variations between the target's distributions at one setting.

    Attributes
    ----------
    mean_error : float
        When the inputs follow the second network's priors. It is refused if there are none.
    uniform_error : float
        The mean over all settings alike, which gives rare ones their say.
    largest_error : float
    worst_setting : dict
        Where the error is largest.
    exact : bool
        If not, the means were sampled, and the largest error is only the largest found.
    standard_error, uniform_standard_error : float
        Of the two means; 0 if they are exact.
    lone_inputs : list of str
        Those that only one network has. The other is taken to ignore them.
    """

    uniform_error: float
    largest_error: float
    worst_setting: dict[str, State]
    exact: bool
    uniform_standard_error: float
    lone_inputs: list[str]
    _under_priors: tuple[float, float] | str  # a mean and its error, or why not

    @property
    def mean_error(self) -> float:
        return self._mean_and_error()[0]

    @property
    def standard_error(self) -> float:
        return self._mean_and_error()[1]

    def _mean_and_error(self) -> tuple[float, float]:
        if isinstance(self._under_priors, str):
            raise InputError(
                f"The mean error follows the second network's priors. {self._under_priors} Read "
                "uniform_error, or pass a network that has priors second."
            )
        return self._under_priors

    def _facts(self) -> dict[str, object]:
        facts = asdict(self)
        if isinstance(facts.pop("_under_priors"), str):
            return facts
        return {"mean_error": self.mean_error, "standard_error": self.standard_error} | facts

    def __repr__(self) -> str:
        return f"Comparison({', '.join(f'{k}={v!r}' for k, v in self._facts().items())})"

    def _repr_html_(self) -> str:
        facts = {name.replace("_", " "): value for name, value in self._facts().items()}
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
    missing: dict[str, str] = {}
    # An input that the second network lacks follows its prior in the first.
    shares = [n for n in inputs if n not in graphs[1]], [n for n in inputs if n in graphs[1]]
    for network, share, own in zip(networks, shares, named, strict=True):
        known, reasons = priors_in(network, target, share)
        missing |= reasons
        for name, prior in known.items():
            priors[name] = np.array(prior)[_places(name, own[name], states[name])]
    other = other.with_priors([priors.get(n, p) for n, p in zip(inputs, other.priors, strict=True)])
    try:
        found = distance(one, other, np.random.default_rng(0))
    except TooLarge:
        raise InputError(
            f"The causes of {target!r} are too densely connected to compare."
        ) from None
    worst = {name: states[name][place] for name, place in zip(inputs, found.worst, strict=True)}
    mean, uniform_mean = found.means
    standard_error, uniform_standard_error = found.standard_errors
    are_equal = found.is_exact and found.largest == 0  # then the mean is 0 under any priors
    why_not = "" if are_equal else " ".join(sentences(missing.items()))
    return Comparison(
        uniform_error=uniform_mean,
        largest_error=found.largest,
        worst_setting=worst,
        exact=found.is_exact,
        uniform_standard_error=uniform_standard_error,
        lone_inputs=lone,
        _under_priors=why_not or (mean, standard_error),
    )


def _on_inputs(
    network: Network, target: str, inputs: Sequence[str], states: Mapping[str, Sequence[State]]
) -> BayesNet:
    """The network over these inputs, with their states and the target's in this order."""
    parents, own = parents_and_states(network)
    choose_inputs(parents, target, None)  # This refuses a target that is absent or has no parents.
    nodes = from_pgmpy(network, [n for n in upstream(parents, target, inputs) if n not in inputs])
    for name in set(inputs) & parents.keys() - own.keys():
        raise InputError(f"{name!r} has no table, so its states are unknown.")
    _check_tables_are_known(nodes, target, {name: len(own[name]) for name in inputs if name in own})
    orders = {name: np.arange(len(each)) for name, each in own.items()}
    orders |= {n: _places(n, own[n], states[n]) for n in (*inputs, target) if n in own}
    reordered = {}
    for name, node in nodes.items():
        axes = [orders[each] for each in (*node.parents, name)]
        table = node.table.reshape([*map(len, axes)])[np.ix_(*axes)]
        reordered[name] = replace(node, table=table.reshape(node.table.shape))
    return net_on_inputs({name: len(states[name]) for name in inputs}, reordered)


def _check_tables_are_known(nodes: Nodes, target: str, counts: dict[str, int]) -> None:
    """Refuse if any setting of the inputs, with these numbers of states, reaches an unknown row."""
    if any(node.notes.unknown for node in nodes.values()):
        inputs = {name: Node(range(n), [], np.full((1, n), 1 / n)) for name, n in counts.items()}
        if chance_of_unknown({**inputs, **nodes}, target) > 0:
            raise refusal("The comparison", nodes)


def _places(name: str, own: Sequence[State], wanted: Sequence[State]) -> Ints:
    """For each of the `wanted` states, its position among `own`. Both must list the same states."""
    places = Labels(own, any_case=True).codes(list(wanted))
    if sorted(places) != list(range(len(own))):
        raise InputError(
            f"{name!r} has the states {listing(own)} in one network, "
            f"and {listing(wanted)} in the other."
        )
    return places
