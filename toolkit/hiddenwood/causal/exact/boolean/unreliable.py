"""Explaining uncertain answers by one unreliable gate among Boolean ones.

An answer's *slip* is the chance of its less likely state. A gate explains the slips if each comes
at a setting where that gate decides the outcome, and is the same throughout one row of its table.
"""

from dataclasses import dataclass
from functools import reduce

import numpy as np

from hiddenwood.arrays import GAP, Bools, Ints
from hiddenwood.causal.bayes_net import BayesNet
from hiddenwood.causal.exact.boolean.cases import Tester
from hiddenwood.causal.exact.boolean.experiments import Experiments
from hiddenwood.causal.exact.boolean.formulas import Formulas, OpenGate

WIDEST_LISTED = 8  # A gate of up to so many parents can have its every row asked.
_REPEATS = 6  # So many unreliable rows are confirmed, each at so many further settings.


def explain(experiments: Experiments, testers: list[Tester]) -> tuple[Tester, BayesNet] | None:
    """One of the circuits, which fit the rounded answers, with chances in one gate's table.

    It returns that circuit's tester and the network, or None if no single gate explains the slips.
    Each gate that could be the unreliable one gets tests of its own, which may also refute other
    candidates. Those that are left are compared in pairs, at a setting where only one expects a
    slip, so that it does not matter which survivor is taken.
    """
    wiring = experiments.wiring
    narrow = [node for node in wiring.gates if len(wiring.parents[node]) <= WIDEST_LISTED]
    candidates = [_Candidate(experiments, tester, node) for tester in testers for node in narrow]
    for candidate in filter(_Candidate.net, candidates):
        candidate.test()
    left = [*filter(_Candidate.net, candidates)]
    for place, candidate in enumerate(left):
        for rival in left[place + 1 :]:
            if candidate.net() and rival.net():
                formulas = Formulas(wiring)
                differ = formulas.differ(candidate.slips(formulas), rival.slips(formulas))
                if formulas.solve([differ]):
                    experiments.ask(formulas.values(formulas.inputs)[None], "check")
        if net := candidate.net():
            return candidate.tester, net
    return None


@dataclass(frozen=True)
class _Candidate:
    """The guess that, in the tester's circuit, this node is the unreliable one."""

    experiments: Experiments
    tester: Tester
    node: int

    def net(self) -> BayesNet | None:
        """The circuit with chances in the node's table, if that gives every answer so far."""
        experiments, seen, wiring = self.experiments, self.experiments.seen, self.experiments.wiring
        rows = self.tester.rows_shown(self.node, experiments.settings)
        slips = seen.answers.min(axis=1)
        if (slips[rows == GAP] > experiments.task.goal).any():
            return None
        # The tester numbers rows by which parents are on, and the table by their states.
        parents = list(wiring.parents[self.node])
        flips = (1 - experiments.on_states[parents]) @ 2 ** np.arange(len(parents))[::-1]
        by_row = np.zeros((2 ** len(parents), 1))
        by_row[rows[rows != GAP] ^ flips, 0] = slips[rows != GAP]
        chains = experiments.as_net(self.tester.gates).chains()
        chain = chains[self.node - wiring.n_inputs]
        chain[0] = np.abs(chain[0] - by_row)  # A row (1, 0) becomes (1 - slip, slip).
        net, task = BayesNet.of_chains(wiring, chains), experiments.task
        return net if task.errors(net, seen.settings).max() <= task.goal else None

    def test(self) -> None:
        """Ask every row of the node's table, and each unreliable row in further settings."""
        experiments, tester = self.experiments, self.tester
        experiments.ask(tester.every_row([self.node], experiments.settings), "check")
        _, settings = self._unreliable_rows()
        like = [tester.settings_like(self.node, each, _REPEATS) for each in settings[:_REPEATS]]
        experiments.ask(np.concatenate([settings[:0], *like]), "check")

    def slips(self, formulas: Formulas) -> int:
        """The literal for the settings at which this candidate expects a slip."""
        gates = [*map(OpenGate.of, self.tester.gates)]
        nodes = formulas.circuit(gates, formulas.inputs)
        parents = [nodes[parent] for parent in self.experiments.wiring.parents[self.node]]
        rows, _ = self._unreliable_rows()
        is_on = np.transpose(np.unravel_index(rows, [2] * len(parents)))  # (rows, parents)
        signs = 2 * is_on - 1  # A parent's literal is negated where that parent is off.
        in_such_a_row = formulas.any(
            reduce(formulas.both, row) for row in (signs * parents).tolist()
        )
        return formulas.both(in_such_a_row, formulas.decides(gates, self.node))

    def _unreliable_rows(self) -> tuple[Ints, Bools]:
        """The node's rows that have slipped, and a setting for each."""
        experiments = self.experiments
        unsure = experiments.settings[experiments.seen.answers.min(axis=1) > experiments.task.goal]
        rows, firsts = np.unique(self.tester.rows_shown(self.node, unsure), return_index=True)
        return rows, unsure[firsts]
