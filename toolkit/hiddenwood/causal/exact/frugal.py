"""FrugalExp for any wiring: a guess at the gates if they may be Boolean, and else the search."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from hiddenwood.arrays import Ints
from hiddenwood.causal.bayes_net import BayesNet, as_distributions, total_variation
from hiddenwood.causal.exact.accuracy import ROUNDING, accuracy_goal, rare_goal
from hiddenwood.causal.exact.answers import AnswerLog, Retraced, all_certain, few_distinct
from hiddenwood.causal.exact.boolean.guess import Guesser
from hiddenwood.causal.exact.derived_tree import derive
from hiddenwood.causal.exact.interpolation.search import SearchResult, frugal_exp
from hiddenwood.causal.exact.result import (
    Result,
    best_function,
    conclude,
    errors,
    irrelevant_inputs,
    misfit_of,
    with_misses,
)
from hiddenwood.causal.exact.tables.least_squares import Fit, TableFitter
from hiddenwood.causal.model.settings import natural_settings, neighbourhood, uniform_settings
from hiddenwood.causal.model.wiring import Wiring
from hiddenwood.chains import WIDEST_TABLE

MOST_EXPERIMENTS = 100_000  # without a budget, where causes are shared
# The table of a gate is simply asked for if it has no more parents, or no more rows, than these.
_NARROW, _SHORT_TABLE = 6, 256
_SAVING = 50  # a chain with fewer rows than a table, but not by this factor, is no simple gate
_LONG_TABLE = 512  # rows; among shared causes, a gate with more is taken as a chain
_WORK, _LATER_WORK = 16.0, 3.0  # of a fit: about seconds on a slow core
_POOL, _SECOND_LOOKS, _DOUBTS = 3000, 4, 12


def smallest_wiring(wiring: Wiring) -> Wiring:
    """The least that is held of it: two states a hidden node, and wide gates as chains."""
    counts = [min(2, own) if n in wiring.hidden else own for n, own in enumerate(wiring.n_states)]
    return wiring.with_states(counts).chained(_wide_gates(wiring))


def _wide_gates(wiring: Wiring, most_rows: int = _SHORT_TABLE) -> set[int]:
    """The gates whose tables are too long to ask for, unless nothing shorter fits."""
    many_parents = (node for node in wiring.gates if len(wiring.parents[node]) > _NARROW)
    return {node for node in many_parents if wiring.n_rows(node) > most_rows}


@dataclass
class Learning:
    """One run. `on_states` says which state of each node is likely its active one."""

    wiring: Wiring
    log: AnswerLog
    examples: Ints
    on_states: Sequence[int]
    open_nodes: Collection[int]
    tolerance: float
    rng: np.random.Generator

    def run(self) -> Result:
        wiring, self._seed = self.wiring, int(self.rng.integers(2**63))
        self._usual = ((1 - np.array(self.on_states)) % wiring.n_states)[: wiring.n_inputs]
        self._seen = Retraced(wiring, self.log)
        self._guessed: list[BayesNet] = []
        self._seen.ask(self.examples, "example")
        if wiring.is_tree and not _wide_gates(wiring):
            return self._concluded(wiring, self._search(wiring, self.open_nodes), self.open_nodes)
        if (guessed := self._guess()) is not None:
            return guessed
        return self._with_wide_gates() if wiring.is_tree else self._with_shared_causes()

    def _guess(self) -> Result | None:
        wiring = self.wiring
        seen_states = (*wiring.n_states[: wiring.n_inputs], wiring.n_states[-1])
        if set(seen_states) != {2} or min(wiring.n_states) < 2:
            return None
        guesser = Guesser(
            wiring,
            self._seen,
            self.on_states,
            accuracy_goal(self.tolerance),
            np.random.default_rng(self._seed),
        )
        guesser.run()
        if (guess := guesser.best) is None:
            return None
        if not (guess.stands or guesser.out_of_budget):
            self._guessed = [guess.tree]
            return None
        return Result(
            function=guess.tree,
            valid=guess.tree,
            gap=0.0,
            fresh_errors=errors(guess.tree, guess.fresh, self.log),
            misfit=misfit_of(guess.tree, self.log),
            out_of_budget=guesser.out_of_budget,
            irrelevant=guess.irrelevant,
            may_miss_states=guess.is_doubtful,
            unreached=guess.untested,
            proved_within=guess.proved_within,
            settled=guess.settled,
        )

    def _search(self, wiring: Wiring, open_nodes: Collection[int], **options: Any) -> SearchResult:
        return frugal_exp(
            wiring,
            self.log,
            self.examples,
            usual=self._usual,
            open_nodes=open_nodes,
            tolerance=self.tolerance,
            seed=self._seed,
            **options,
        )

    def _concluded(
        self, wiring: Wiring, found: SearchResult, open_nodes: Collection[int]
    ) -> Result:
        return conclude(self.wiring, wiring, found, open_nodes, self.log, self.tolerance, self.rng)

    def _chained(self, wide: Collection[int]) -> tuple[Wiring, set[int]]:
        """The wiring with chains, and its open nodes apart from the helpers."""
        wiring = self.wiring.chained(wide)
        open_nodes = {node for node in wiring.gates if wiring.owner[node] in self.open_nodes}
        return wiring, open_nodes - wiring.helpers

    def _with_wide_gates(self) -> Result:
        """Chains of two states, as a noisy-OR needs; then of any number; then whole tables.

        Only a whole table shows for sure what an irregular gate does in each row.
        """
        own = self.wiring
        if not len(self.examples):  # the search starts with these, and they show what is certain
            self._seen.ask(self.log.affordable(neighbourhood(own, self._usual)), "table")
        if not all_certain(self._seen.everything()[1]):
            wiring, open_nodes = self._chained(_wide_gates(own))
            found = self._search(wiring, open_nodes, n_checks=own.n_inputs)
            # Where a gate is nearly certain, a slight misfit may be all that shows of a large one.
            goal = max(rare_goal(self.log.everything()[1], self.tolerance), ROUNDING)
            if found.out_of_budget or (found.tree and misfit_of(found.tree, self.log) <= goal):
                return self._concluded(wiring, found, open_nodes)
        wide = _wide_gates(own, 2**WIDEST_TABLE)
        while True:
            wiring, open_nodes = self._chained(wide)
            found = self._search(wiring, open_nodes | wiring.helpers)
            rows = Counter[int]()
            for node, gate in found.gates.items():
                rows[wiring.owner[node]] += len(gate.table)
            irregular = {n for n in wide if own.n_rows(n) <= _SAVING * rows[n]}
            if found.out_of_budget or not irregular:
                doubtful = bool(wide) and few_distinct(self.log.everything()[1])
                return replace(self._concluded(wiring, found, open_nodes), may_miss_states=doubtful)
            wide -= irregular

    def _with_shared_causes(self) -> Result:
        """Learn the function as a derived tree, fit the wiring's own tables to it, and compare."""
        own, goal = self.wiring, accuracy_goal(self.tolerance)
        wiring, open_nodes = self._chained(_wide_gates(own, _LONG_TABLE))
        open_nodes |= wiring.helpers
        self.log.keep_within(MOST_EXPERIMENTS)
        derived, starts = derive(wiring, open_nodes), list(self._guessed)
        pool, answers = self._usual[None], np.full((1, own.n_states[-1]), np.inf)
        for look in range(_SECOND_LOOKS + 1):
            found = self._search(
                derived.wiring, (), deterministic_bounds=derived.deterministic_bounds
            )
            function, fresh = best_function(wiring, found, self.log, self.rng)
            if total_variation(as_distributions(function.predict(pool)), answers).max() > goal:
                pool = self._pool()
                answers = as_distributions(function.predict(pool))
                fit = TableFitter(pool, answers, _LATER_WORK if look else _WORK, self.rng).fit(
                    wiring, open_nodes, starts, goal
                )
                starts = [fit.tree]
            if found.out_of_budget or look == _SECOND_LOOKS or misfit_of(function, self.log) > goal:
                break
            doubts = self._doubts(fit, pool, goal)
            self._seen.ask(doubts := self.log.affordable(doubts), "check")
            fresh = np.concatenate([fresh, doubts])
            if misfit_of(function, self.log) <= goal:
                break
        valid = BayesNet.of_chains(own, fit.tree.chains())
        gap, misfit = float(fit.gaps.max()), misfit_of(function, self.log)
        irrelevant = irrelevant_inputs(function, self.log, self.tolerance)
        if gap <= goal or misfit_of(valid, self.log) <= goal < misfit:
            function, gap, misfit = valid, 0.0, misfit_of(valid, self.log)
        excess = {
            n: gate.excess for n, gate in found.gates.items() if gate.excess and misfit > goal
        }
        suspects = {wiring.owner[each] for node in excess for each in derived.cuts[node]}
        return Result(
            function=function,
            valid=valid,
            gap=gap,
            fresh_errors=errors(
                function, with_misses(function, fresh, found, self.log, goal), self.log
            ),
            misfit=misfit,
            out_of_budget=found.out_of_budget,
            irrelevant=irrelevant,
            suspects=sorted(suspects.intersection(own.hidden) or suspects),
            excess=max(excess.values(), default=0.0),
            may_miss_states=few_distinct(self.log.everything()[1]),
        )

    def _pool(self) -> Ints:
        """Varied settings, and some next to the answered ones, which show rare states."""
        wiring, answered = self.wiring, self.log.everything()[0]
        answered = answered if len(answered) else self._usual[None]
        n_rows = max(_POOL, 4 * min(wiring.table_rows, 2000))
        around = answered[self.rng.integers(len(answered), size=n_rows // 3)]
        moved = self.rng.random(around.shape) < 1.5 / wiring.n_inputs
        parts = [
            np.where(moved, uniform_settings(wiring, len(around), self.rng), around),
            uniform_settings(wiring, n_rows // 2, self.rng),
            natural_settings(wiring, self._usual, n_rows // 6, self.rng),
            self.rng.permutation(answered)[: n_rows // 3],
        ]
        return self.rng.permutation(np.unique(np.concatenate(parts).astype(wiring.dtype), axis=0))

    def _doubts(self, fit: Fit, pool: Ints, goal: float) -> Ints:
        """Where the two models differ most. One of them is wrong there."""
        gaps = np.where(self._seen.is_new(pool), fit.gaps, 0)
        worst = np.argsort(-gaps, kind="stable")[:_DOUBTS]
        return pool[worst[gaps[worst] > goal]]
