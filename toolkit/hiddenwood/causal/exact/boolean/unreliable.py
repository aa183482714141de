"""Explaining uncertain answers by one unreliable gate among Boolean ones."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import reduce

import numpy as np

from hiddenwood.arrays import GAP, Bools, Floats, Ints
from hiddenwood.causal.bayes_net import BayesNet, total_variation
from hiddenwood.causal.exact.answers import Retraced
from hiddenwood.causal.exact.boolean.cases import Tester
from hiddenwood.causal.exact.boolean.formulas import Formulas, OpenGate
from hiddenwood.causal.model.wiring import Wiring

WIDEST_LISTED = 8  # parents of a gate whose every row may be asked
_REPEATS = 6  # rows that are confirmed, and settings for each


@dataclass(frozen=True)
class Unreliable:
    wiring: Wiring
    seen: Retraced
    on_states: Ints
    goal: float

    def explanation(self, trees: Mapping[Tester, BayesNet]) -> tuple[Tester, BayesNet] | None:
        """One of the `trees`, which fit the rounded answers, with chances in one gate's table.

        Each gate that could be the one gets tests of its own, and may refute the others by them.
        Those that are left are asked where they differ, so that it does not matter which is taken.
        """
        narrow = [n for n in self.wiring.gates if len(self.wiring.parents[n]) <= WIDEST_LISTED]
        candidates = [(tester, node) for tester in trees for node in narrow]
        for tester, node in candidates:
            if self._with_chances(trees[tester], tester, node):
                self._ask(tester.every_row([node], self._slips()[0]))
                active, slips = self._slips()
                unsure = active[slips > self.goal]
                firsts = np.unique(tester.rows_shown(node, unsure), return_index=True)[1]
                like = [
                    tester.settings_like(node, each, _REPEATS) for each in unsure[firsts[:_REPEATS]]
                ]
                self._ask(np.concatenate([active[:0], *like]))
        left = [each for each in candidates if self._with_chances(trees[each[0]], *each)]
        for place, (tester, node) in enumerate(left):
            for rival, rival_node in left[place + 1 :]:
                if not self._with_chances(trees[tester], tester, node):
                    break
                if self._with_chances(trees[rival], rival, rival_node):
                    self._ask(self._telling_apart((tester, node), (rival, rival_node)))
            if tree := self._with_chances(trees[tester], tester, node):
                return tester, tree
        return None

    def _telling_apart(self, *pair: tuple[Tester, int]) -> Bools:
        """A setting that is uncertain by just one of two explanations, if there is any."""
        formulas, (active, slips) = Formulas(self.wiring), self._slips()
        is_uncertain = []
        for tester, node in pair:
            gates = [*map(OpenGate.of, tester.gates)]
            nodes = formulas.circuit(gates, formulas.inputs)
            parents = [nodes[parent] for parent in self.wiring.parents[node]]
            rows = np.unique(tester.rows_shown(node, active[slips > self.goal]))
            signs = 2 * np.transpose(np.unravel_index(rows, [2] * len(parents))) - 1
            in_a_row = formulas.any(reduce(formulas.both, (s * parents).tolist()) for s in signs)
            is_uncertain.append(formulas.both(in_a_row, formulas.decides(gates, node)))
        if formulas.solve([formulas.differ(*is_uncertain)]):
            return formulas.values(formulas.inputs)[None]
        return active[:0]

    def _with_chances(self, tree: BayesNet, tester: Tester, node: int) -> BayesNet | None:
        """None unless chances in this gate's table give every answer."""
        (active, slips), parents = self._slips(), list(self.wiring.parents[node])
        rows = tester.rows_shown(node, active)
        if (slips[rows == GAP] > self.goal).any():
            return None
        # The tester numbers rows by which parents are active, and the table by their states.
        flips = (1 - self.on_states[parents]) @ 2 ** np.arange(len(parents))[::-1]
        by_row, chains = np.zeros((2 ** len(parents), 1)), tree.chains()
        by_row[rows[rows != GAP] ^ flips, 0] = slips[rows != GAP]
        chain = chains[node - self.wiring.n_inputs]
        chain[0] = np.where(chain[0] == 1, 1 - by_row, by_row)
        changed, (settings, answers) = (
            BayesNet.of_chains(self.wiring, chains),
            self.seen.everything(),
        )
        return (
            changed
            if total_variation(changed.predict(settings), answers).max() <= self.goal
            else None
        )

    def _slips(self) -> tuple[Bools, Floats]:
        """Which inputs were active at each answered setting, and how far it is from certain."""
        settings, answers = self.seen.everything()
        return settings == self.on_states[: self.wiring.n_inputs], answers.min(axis=1)

    def _ask(self, active: Bools) -> None:
        self.seen.ask((active == self.on_states[: self.wiring.n_inputs]).astype(np.int8), "check")
