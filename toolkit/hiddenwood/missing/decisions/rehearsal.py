"""Playing a policy through on rows whose values are all in hand, to see what it costs.

`fetched` is (rows, options): which options each row has been shown so far.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from hiddenwood.arrays import Bools, Floats, Ints
from hiddenwood.missing.decisions.planning import NOTHING


class Assessment(NamedTuple):
    """Where some rows stand. Each array is (rows,)."""

    choice: Ints  # the place of the decision among all that are possible
    prediction: Floats
    stability: Floats
    fetch: Ints  # an option, or `NOTHING`


class Outcome(NamedTuple):
    choice: Ints  # (rows,): the decisions at which the rows stopped
    cost: float  # the mean over the rows
    order: list[int]  # the options, by when they were fetched


@dataclass
class Rehearsal:
    # From some rows, their part of `fetched` and a confidence. At 0, nothing need be planned.
    assess: Callable[[Ints, Bools, float], Assessment]
    n_rows: int
    prices: Floats
    # By a set of options, each row's choice and stability if it knew those; NaN until needed.
    _given: dict[frozenset[int], Floats] = field(default_factory=dict)

    def adaptive(self, confidence: float) -> Outcome:
        """Each row fetches what is planned for it, until that is nothing."""
        fetched = np.zeros((self.n_rows, len(self.prices)), dtype=bool)
        rows, choice = np.arange(self.n_rows), np.zeros(self.n_rows, dtype=int)
        steps_known = np.zeros(len(self.prices))
        for _ in range(len(self.prices) + 1):
            found = self.assess(rows, fetched[rows], confidence)
            choice[rows], goes_on = found.choice, found.fetch != NOTHING
            rows = rows[goes_on]
            fetched[rows, found.fetch[goes_on]] = True
            steps_known += fetched.sum(axis=0)
        order = np.argsort(-steps_known, kind="stable").tolist()
        return Outcome(choice, float((fetched @ self.prices).mean()), order)

    def in_order(self, order: list[int], confidence: float) -> Outcome:
        """All rows follow one order, and each stops once its decision is stable enough."""
        rows, choice, cost = np.arange(self.n_rows), np.zeros(self.n_rows, dtype=int), 0.0
        for step in range(len(order) + 1):
            choice[rows], stability = self._knowing(order[:step], rows)
            rows = rows[stability < confidence]
            cost += len(rows) * self.prices[order[step : step + 1]].sum()
        return Outcome(choice, cost / self.n_rows, order)

    def best_order(self, start: list[int], confidence: float) -> Outcome:
        """The cheapest fixed order that swapping neighbours reaches from `start`."""
        best, has_improved = self.in_order(start, confidence), True
        while has_improved:
            has_improved = False
            for step in range(len(start) - 1):
                order = best.order.copy()
                order[step], order[step + 1] = order[step + 1], order[step]
                if (tried := self.in_order(order, confidence)).cost < best.cost:
                    best, has_improved = tried, True
        return best

    def _knowing(self, options: Sequence[int], rows: Ints) -> Floats:
        """(2, rows): their choices and stabilities. Orders share most of their beginnings."""
        given = self._given.setdefault(frozenset(options), np.full((2, self.n_rows), np.nan))
        if len(new := rows[np.isnan(given[0, rows])]):
            fetched = np.tile(np.isin(np.arange(len(self.prices)), options), (len(new), 1))
            found = self.assess(new, fetched, 0)
            given[:, new] = found.choice, found.stability
        return given[:, rows]
