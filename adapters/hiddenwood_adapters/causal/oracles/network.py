"""Exact answers to experiments on a known network."""

from __future__ import annotations

from collections.abc import Sequence

from hiddenwood.arrays import Floats
from hiddenwood.causal.model.subnetwork import choose_inputs
from hiddenwood.errors import InputError
from hiddenwood.graphs import upstream
from hiddenwood_adapters.aliases import Network, Settings
from hiddenwood_adapters.causal.settings import Codec
from hiddenwood_adapters.causal.tables import net_on_inputs
from hiddenwood_adapters.networks.nodes import from_pgmpy, parents_and_states
from hiddenwood_adapters.networks.unknown_rows import known_answers, with_unknown_state


class DoOracle:
    """P(target | do(inputs)) on any discrete pgmpy network, exact and batched.

    Parameters
    ----------
    network : pgmpy.models.DiscreteBayesianNetwork
        Its tables are copied; later changes to it have no effect.
    target : str
    inputs : list of str, optional
        The nodes that an experiment sets. They may have parents, which then have no say in them.
        The default is the target's causes that have no parents. All other nodes are summed out.
        A setting whose answer depends on numbers that the network's file left open is refused.

    Examples
    --------
    >>> import io, hiddenwood as hw
    >>> network = hw.read_network(io.StringIO('''
    ...     variable rain { type discrete [2] { no, yes }; }
    ...     variable grass { type discrete [2] { dry, wet }; }
    ...     probability (rain) { table 0.8, 0.2; }
    ...     probability (grass | rain) { (no) 0.9, 0.1; (yes) 0.25, 0.75; }'''))
    >>> hw.DoOracle(network, "grass")({"rain": ["yes"]})
    array([[0.25, 0.75]])
    """

    def __init__(
        self, network: Network, target: str, *, inputs: Sequence[str] | None = None
    ) -> None:
        parents, states = parents_and_states(network)
        self.target = target
        self.inputs = choose_inputs(parents, target, inputs)
        if unstated := [name for name in self.inputs if name not in states]:
            raise InputError(f"{unstated[0]!r} has no table, so its states are unknown.")
        self.codec = Codec(self.inputs, target, states, parents)
        counts = {name: len(states[name]) for name in self.inputs}
        causes = upstream(parents, target, counts)
        self._nodes = from_pgmpy(network, [name for name in causes if name not in counts])
        self._net = net_on_inputs(counts, with_unknown_state(self._nodes, counts))

    def __call__(self, settings: Settings) -> Floats:
        """The target's distribution at each setting: (rows, target states)."""
        answers = self._net.predict(self.codec.encode(settings))
        return known_answers(answers, len(self.codec.states[self.target]), self._nodes)

    def __repr__(self) -> str:
        return f"<DoOracle of {self.target!r}: {len(self.inputs)} inputs>"
