"""The named wiring and states of a system, checked once."""

from __future__ import annotations

import numbers
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from graphlib import CycleError, TopologicalSorter
from types import MappingProxyType
from typing import TYPE_CHECKING, TypeAlias

from hiddenwood.causal.model.subnetwork import choose_inputs, part_between
from hiddenwood.causal.model.wiring import MAX_TABLE_ENTRIES, Wiring
from hiddenwood.errors import InputError, listing, unknown_name
from hiddenwood.graphs import Parents, upstream
from hiddenwood.ranges import Range
from hiddenwood_adapters.aliases import Network
from hiddenwood_adapters.causal.priors import NO_PRIOR, Prior, checked_priors, priors_in
from hiddenwood_adapters.files.atomic import PathLike
from hiddenwood_adapters.networks.nodes import MAX_STATES, State, parents_and_states
from hiddenwood_adapters.networks.wide import MAX_PARENTS, joined

if TYPE_CHECKING:
    from matplotlib.figure import Figure

StateSpec: TypeAlias = int | Sequence[State] | Range | type[float] | None


class Structure:
    """The wiring of a system and the states of its nodes, without tables.

    Parameters
    ----------
    parents : mapping of node to list of nodes
        The causes of each hidden node and of the target. Nodes without parents are the inputs.
        A cause may be shared, but there is one target and no cycle.
    states : mapping of node to list of names, count, Range or None, optional
        The default is two states, ``"0"`` and ``"1"``. For a hidden node, ``None`` leaves the
        count to `FrugalExp`; other learners then use two. An input that is a number takes a
        `Range`. For the target, ``float`` makes the outcome a number, and a `Range` bounds it too.
    priors : mapping of input to probabilities, optional
        How often each state occurs: a list in the order of the states, or ``{state: p}``. A learned
        network keeps them. They play no part in comparing two structures.

    Examples
    --------
    >>> structure = Structure({"y": ["h", "c"], "h": ["a", "b"]}, states={"a": ["low", "high"]})
    >>> structure.inputs, structure.hidden, structure.target
    (['a', 'b', 'c'], ['h'], 'y')
    >>> structure.states["a"]
    ['low', 'high']
    """

    def __init__(
        self,
        parents: Mapping[str, Sequence[str]],
        states: Mapping[str, StateSpec] | None = None,
        *,
        priors: Mapping[str, Prior] | None = None,
    ) -> None:
        causes = _checked_parents(parents)
        order = _causal_order(causes)
        # Inputs that the caller listed, with no parents, keep the caller's order.
        listed = [node for node, its_causes in causes.items() if not its_causes]
        inputs = dict.fromkeys([*listed, *(node for node in order if node not in causes)])
        self._nodes = (*inputs, *(node for node in order if node not in inputs))
        self._parents = {node: causes.get(node, []) for node in self._nodes}

        if not isinstance(states, Mapping | None):
            raise InputError(f"states must map nodes to their states; got {states!r:.80}.")
        specs = dict(states or {})
        for node in specs.keys() - self._parents.keys():
            raise unknown_name("node", node, self._nodes)
        self._open = frozenset(node for node, spec in specs.items() if spec is None)
        self._unstated = frozenset(self._parents.keys() - specs.keys())
        for node in self._open & {*inputs, self.target}:
            raise InputError(f"{node!r} is not hidden, so its states must be given.")
        self._ranges = {node: spec for node, spec in specs.items() if isinstance(spec, Range)}
        for node, spec in specs.items():
            if node != self.target and (spec is float or node in self._ranges):
                specs[node] = _ends_of_input(node, spec, is_input=node in inputs)
        self._is_numeric = specs.get(self.target) is float or self.target in self._ranges
        if self._is_numeric:
            specs[self.target] = ["low", "high"]
        self._is_wired = True
        self._states = {node: _state_names(node, specs.get(node)) for node in self._nodes}
        for node in self._ranges.keys() & set(priors or ()):
            raise InputError(f"{node!r} is a range, which takes no prior: it counts as uniform.")
        self._priors = checked_priors(priors, {node: self._states[node] for node in inputs})
        self._why_no_prior: Mapping[str, str] = {}

        number = {node: index for index, node in enumerate(self._nodes)}
        # The same wiring by number, in the order of `nodes`, as the algorithms take it.
        self.wiring = Wiring(
            tuple(tuple(number[parent] for parent in self._parents[node]) for node in self._nodes),
            tuple(len(self._states[node]) for node in self._nodes),
        )

    @classmethod
    def from_network(
        cls,
        network: Network | Structure,
        target: str | None = None,
        *,
        inputs: Sequence[str] | None = None,
    ) -> Structure:
        """The part between `inputs` and `target` in a pgmpy network, or in a larger structure.

        The default target is the one node without children, and the default inputs are its causes
        that have no parents. Other causes, which no input acts on, count as noise in the node that
        they feed. The inputs keep their priors, unless they share a cause, and a wide gate that is
        spelled as a chain is one gate again.
        """
        parents, states = graph_of(network)
        target = only_sink(parents) if target is None else target
        chosen = choose_inputs(parents, target, inputs)
        part = part_between(parents, target, chosen)
        if isinstance(network, Structure):
            priors = {node: prior for node, prior in network.priors.items() if node in chosen}
            reasons = network.missing_priors
        else:
            priors, reasons = priors_in(network, target, chosen)
        found = cls(
            {node: [] for node in chosen} | part,
            {node: states[node] for node in part if node in states},
            priors=priors,
        )
        found._why_no_prior = reasons
        found._is_wired = not isinstance(network, Structure) or network.is_wired
        if isinstance(network, Structure):
            found._unstated = network.unstated_nodes
        return found

    @classmethod
    def unwired(
        cls,
        states: Mapping[str, StateSpec],
        target: str,
        *,
        priors: Mapping[str, Prior] | None = None,
    ) -> Structure:
        """Inputs and a target whose wiring is unknown. Each input stands as the target's parent."""
        if not isinstance(states, Mapping) or not states.keys() - {target}:
            raise InputError(f"states must map each input to its states; got {states!r:.80}.")
        if target not in states:
            raise unknown_name("entry among the states for the target", target, states)
        found = cls({target: [name for name in states if name != target]}, states, priors=priors)
        found._is_wired = False
        return found

    @property
    def nodes(self) -> list[str]:
        """The inputs, then the hidden nodes, each after its parents, then the target."""
        return list(self._nodes)

    @property
    def inputs(self) -> list[str]:
        """The nodes without parents."""
        return list(self._nodes[: self.wiring.n_inputs])

    @property
    def hidden(self) -> list[str]:
        """The nodes that are neither set nor seen."""
        return list(self._nodes[self.wiring.n_inputs : -1])

    @property
    def target(self) -> str:
        """The one node without a child."""
        return self._nodes[-1]

    @property
    def parents(self) -> Mapping[str, list[str]]:
        """Each node's causes, in the order of its table."""
        return MappingProxyType(self._parents)

    @property
    def states(self) -> Mapping[str, list[State]]:
        """Each node's state names, in the order of its probabilities. A range has its two ends."""
        return MappingProxyType(self._states)

    @property
    def ranges(self) -> Mapping[str, Range]:
        """The inputs that are ranges of numbers, and the target if it was given bounds."""
        return MappingProxyType(self._ranges)

    @property
    def priors(self) -> Mapping[str, list[float]]:
        """The probabilities of each state, for the inputs that were given any."""
        return MappingProxyType(self._priors)

    @property
    def missing_priors(self) -> dict[str, str]:
        """The inputs that have no prior, each with the reason, where ``{}`` stands for its name."""
        lacking = (name for name in self.inputs if name not in self._priors)
        return {name: self._why_no_prior.get(name, NO_PRIOR) for name in lacking}

    @property
    def open_nodes(self) -> frozenset[str]:
        """Hidden nodes whose number of states is left to the learner."""
        return self._open

    @property
    def unstated_nodes(self) -> frozenset[str]:
        """Hidden nodes that were given no states. They have two, unless the answers need more."""
        return self._unstated.intersection(self.hidden)

    @property
    def is_numeric(self) -> bool:
        """Whether the outcome is a number. The target's states then stand for its range's ends."""
        return self._is_numeric

    @property
    def is_wired(self) -> bool:
        """False if the wiring is yet to be found; see `unwired`."""
        return self._is_wired

    @property
    def n_table_rows(self) -> int:
        """The combinations of parents' states, summed over the hidden nodes and the target."""
        return self.wiring.table_rows

    def plot(self, *, path: PathLike | None = None) -> Figure:
        """Draw the wiring. With `path`, also save it as PNG, SVG or PDF."""
        from hiddenwood_adapters.causal.plots import draw_wiring

        return draw_wiring(self.wiring, self.nodes, {}, path=path)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Structure) and (
            (self._parents, self._states, self._ranges, self._open, self._is_numeric)
            == (other._parents, other._states, other._ranges, other._open, other._is_numeric)
        )

    def __hash__(self) -> int:
        return hash(frozenset(self._nodes))

    def __repr__(self) -> str:
        return (
            f"<Structure of {self.target!r}: {self.wiring.n_inputs} inputs, "
            f"{len(self.wiring.hidden)} hidden>"
        )


def graph_of(source: Network | Structure) -> tuple[Parents, Mapping[str, StateSpec]]:
    """Each node's parents and states, as `Structure` takes them. A chain is one wide gate."""
    if not isinstance(source, Structure):
        parents, states = parents_and_states(source)
        return joined(parents), states
    numeric = {source.target: float} if source.is_numeric else {}
    left_open = dict.fromkeys(source.open_nodes)
    return source.parents, {**source.states, **left_open, **numeric, **source.ranges}


def learnable(
    source: Network | Structure,
    target: str | None,
    inputs: Sequence[str] | None,
    *,
    numeric: bool = False,
    ranges: bool = False,
) -> Structure:
    """The structure that a learner or a study was given, if it takes such outcomes and inputs."""
    if not isinstance(source, Structure):
        source = Structure.from_network(source, target, inputs=inputs)
    elif target not in (None, source.target):
        raise InputError(f"The structure's target is {source.target!r}, not {target!r}.")
    elif inputs is not None and set(inputs) != set(source.inputs):
        raise InputError("inputs= picks a part of a network. A Structure has its own inputs.")
    if source.is_numeric and not numeric:
        raise InputError(
            f"{source.target!r} is a number. ControlExp learns only states; use FrugalExp."
        )
    if not ranges and (ranged := [name for name in source.inputs if name in source.ranges]):
        raise InputError(
            f"{listing(ranged)} is a range, which this method cannot take. List states."
        )
    return source


def check_tree(structure: Structure, method: str) -> None:
    if shared := structure.wiring.shared:
        names = structure.nodes
        children = [names[child] for child in structure.wiring.children[shared[0]]]
        raise InputError(
            f"{method} is for trees, but {names[shared[0]]!r} acts through {listing(children, 4)}. "
            "FrugalExp learns any wiring."
        )


def check_table_sizes(source: Structure, wiring: Wiring | None = None) -> None:
    """Refuse a table that is too large, among the gates of `wiring` or else of the structure."""
    held = wiring or source.wiring
    for node in held.gates:
        if held.n_rows(node) * held.n_states[node] > MAX_TABLE_ENTRIES:
            raise InputError(
                f"The table of {source.nodes[held.owner[node]]!r} would pass the limit of "
                f"{MAX_TABLE_ENTRIES:,} entries. Group its parents under hidden nodes"
                + ("." if wiring else ", or use FrugalExp.")
            )


def only_sink(parents: Parents) -> str:
    causes = {parent for own in parents.values() for parent in own}
    # A node that is connected to nothing, such as an event that no gate uses, heads no system.
    sinks = [node for node in parents if node not in causes and parents[node]]
    if len(sinks) != 1:
        raise InputError(
            f"Name the target with --target or target=. Nodes without children: {listing(sinks)}."
            if sinks
            else "No node has parents, so there is no target."
        )
    return sinks[0]


def _checked_parents(parents: Mapping[str, Sequence[str]]) -> dict[str, list[str]]:
    if not isinstance(parents, Mapping) or not parents:
        raise InputError("parents must map at least one node to a list of its parents.")
    checked = {}
    for node, causes in parents.items():
        if isinstance(causes, str | Mapping) or not isinstance(causes, Iterable):
            raise InputError(f"The parents of {node!r} must be a list; got {causes!r:.80}.")
        checked[node] = list(causes)
        for name in (node, *checked[node]):
            if name is None or isinstance(name, list | dict | set):
                raise InputError(f"{name!r:.80}, at {node!r}, cannot be the name of a node.")
    return checked


def _causal_order(parents: Mapping[str, Sequence[str]]) -> list[str]:
    """The nodes, each after its parents, if they have one target and no cycle."""
    for node, causes in parents.items():
        if node in causes:
            raise InputError(f"{node!r} is its own parent, which is a cycle.")
        if twice := [parent for parent, count in Counter(causes).items() if count > 1]:
            raise InputError(f"{listing(twice)} is listed twice as a parent of {node!r}.")
        if len(causes) > MAX_PARENTS:
            raise InputError(f"{node!r} has {len(causes):,} parents; the limit is {MAX_PARENTS:,}.")
    try:
        TopologicalSorter(parents).prepare()
    except CycleError as error:
        cycle = [node for node in parents if node in error.args[1]]
        raise InputError(f"There is a cycle among {listing(cycle)}.") from None
    every_cause = {parent for causes in parents.values() for parent in causes}
    childless = [node for node in parents if node not in every_cause]
    if len(childless) > 1:
        raise InputError(f"A system has one target, but {listing(childless)} have no child.")
    if not parents[childless[0]]:
        raise InputError(f"The target {childless[0]!r} has no parents.")
    return upstream(parents, childless[0])


def _ends_of_input(node: str, spec: StateSpec, *, is_input: bool) -> list[State]:
    """The two states that stand for a range, which only an input can be."""
    if not is_input:
        raise InputError(f"{node!r} is hidden, so it cannot be a number. Give it states.")
    if not isinstance(spec, Range) or not spec.is_bounded or spec.low == spec.high:
        raise InputError(
            f"The input {node!r} needs a lowest and a highest value, such as hw.Range(0, 100), or "
            "'0 to 100' in a structure file."
        )
    return list(spec.ends)


def _state_names(node: str, spec: StateSpec) -> list[State]:
    if spec is None:
        spec = 2
    if isinstance(spec, numbers.Integral) and not isinstance(spec, bool):
        if not 1 <= int(spec) <= MAX_STATES:
            raise InputError(f"{node!r} must have 1 to {MAX_STATES:,} states; got {spec}.")
        return [str(index) for index in range(int(spec))]
    if isinstance(spec, str | Mapping) or not isinstance(spec, Iterable):
        raise InputError(f"The states of {node!r} must be a list or a count; got {spec!r:.80}.")
    if isinstance(spec, tuple) and len(spec) == 2 and any(isinstance(end, float) for end in spec):
        raise InputError(
            f"The states of {node!r} are the pair {spec}. For every number between them, pass "
            f"hw.Range{spec}. For these two alone, pass the list {list(spec)}."
        )
    names = [name.item() if hasattr(name, "item") else name for name in spec]
    # The bins of pandas.cut go by their text, which a table of such bins matches too.
    names = [str(name) if type(name).__name__ == "Interval" else name for name in names]
    if not 1 <= len(names) <= MAX_STATES:
        raise InputError(f"{node!r} must have 1 to {MAX_STATES:,} states; got {len(names)}.")
    for name in names:
        if not isinstance(name, str | int | float) or name != name:
            raise InputError(f"{name!r:.80} cannot be a state of {node!r}: use text or a number.")
    for keys in (names, [str(name) for name in names]):
        if repeated := [name for name, count in Counter(keys).items() if count > 1]:
            raise InputError(f"{node!r} has the state {listing(repeated)} twice.")
    return names
