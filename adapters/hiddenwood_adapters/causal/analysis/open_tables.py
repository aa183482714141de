"""Refusing the questions of an analysis that reach rows of a table which were not given."""

from functools import cached_property

import numpy as np

from hiddenwood.arrays import GAP, Ints
from hiddenwood.causal.analysis.diagram import TooLarge
from hiddenwood.causal.analysis.response import Response
from hiddenwood.causal.bayes_net import BayesNet
from hiddenwood_adapters.causal.structure import Structure
from hiddenwood_adapters.causal.tables import net_with_unknown_state
from hiddenwood_adapters.networks.nodes import Nodes
from hiddenwood_adapters.networks.unknown_rows import refusal


class OpenTables:
    """Refuses a question if its answer depends on a row of a table that was not given.

    `gates` are the nodes that have parents, and `net` has the priors of the analysis.
    """

    def __init__(self, structure: Structure, gates: Nodes, net: BayesNet) -> None:
        self._structure, self._gates, self._priors = structure, gates, net.priors
        self.names = {name for name, node in gates.items() if node.notes.unknown}

    def check_mean(self, question: str, held: Ints) -> None:
        """For a question about the settings that the priors allow, with some inputs held."""
        self._check(question, held, under_priors=True)

    def check_every_setting(self, question: str, held: Ints | None = None) -> None:
        """For a question about all settings, however unlikely, with some inputs held."""
        if held is None:
            held = np.full(len(self._priors), GAP)
        self._check(question, held, under_priors=False)

    def _check(self, question: str, held: Ints, *, under_priors: bool) -> None:
        if not self.names:
            return
        try:
            chance = (self._under_priors if under_priors else self._all_alike).given(held)
        except TooLarge:
            chance = 1.0
        if chance > 0:
            raise refusal(question, self._gates)

    @cached_property
    def _under_priors(self) -> Response:
        """The chance that the target is unknown."""
        net = net_with_unknown_state(self._structure, self._gates)
        return Response.of(net.with_priors(self._priors), net.wiring.n_states[-1] - 1)

    @cached_property
    def _all_alike(self) -> Response:
        return self._under_priors.with_priors(self._structure.wiring.uniform_priors)
