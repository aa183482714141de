"""Conditional Shapley values: a coalition is worth the expected prediction without the rest.

The players of a row are the density's variables that it has values of.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Generic

import numpy as np

from hiddenwood.arrays import Bools, Floats, Ints, batches
from hiddenwood.missing.expected.averaged import blaming
from hiddenwood.missing.expected.protocol import AnyRows, Completing
from hiddenwood.missing.explanation.all_at_once import AllAtOnce
from hiddenwood.missing.explanation.coalitions import coalitions_of

# Where a prediction takes draws, a row with more coalitions than this gives most of them only a
# few. They are so many, and each weighs so little, that their errors largely cancel.
_MOST_IN_FULL = 128
_DRAWS_A_ROW, _FEWEST_DRAWS = 8192, 8
_ROWS_A_BATCH, _ENTRIES_A_BATCH = 8192, 2**20


@dataclass(frozen=True)
class Game(Generic[AnyRows]):
    """`rows_of` prepares a matrix (rows, columns) for `expectation`. A gap there is NaN."""

    expectation: Completing[AnyRows]
    rows_of: Callable[[Floats], AnyRows]

    def present(self, values: Floats) -> Bools:
        """(rows, variables): each row's players."""
        present = np.zeros((len(values), len(self.expectation.density.bins)), dtype=bool)
        present[:, self.expectation.variable] = ~np.isnan(values)
        return present

    def groups(self, values: Floats) -> list[Ints]:
        """Rows with as many players each, few enough to be worked on together."""
        counts, groups = self.present(values).sum(axis=1), []
        for count in np.unique(counts).tolist():
            rows = np.flatnonzero(counts == count)
            size = _ROWS_A_BATCH // max(2 ** min(count, 11), _MOST_IN_FULL // 4)
            groups += [rows[part] for part in batches(len(rows), size)]
        return groups

    def shapley(self, values: Floats, totals: Floats) -> tuple[Floats, Floats]:
        """For one of the `groups`: the values, and their errors, each (rows, variables, outputs).

        They add up to `totals` (rows, outputs), the predictions less that of an empty row.
        """
        present = self.present(values)
        found = np.zeros((2, *present.shape, totals.shape[1]))
        if not (n_players := int(present[0].sum())):
            return found[0], found[1]
        coalitions = coalitions_of(n_players)
        known = np.stack([coalitions.members, ~coalitions.members], axis=1).reshape(-1, n_players)
        in_full = self.expectation.is_quick or len(known) <= _MOST_IN_FULL
        n_full = len(known) if in_full else 2 * n_players  # each player alone, and left out

        player = (present.cumsum(axis=1) - 1)[:, self.expectation.variable]
        worth, noise = np.zeros((2, len(values), len(known), totals.shape[1]))
        if len(known) == 2**n_players - 2 and self._all_at_once:
            self._walk(self._all_at_once, values, known, worth)
        else:
            self._predict(values, player, known[:n_full], worth[:, :n_full])
        self._draw(values, player, known[n_full:], worth[:, n_full:], noise[:, n_full:])
        leads = (worth[:, ::2] - worth[:, 1::2]) / 2
        noise = (noise[:, ::2] + noise[:, 1::2]) / 4
        for row, own in enumerate(present):
            found[:, row, own] = coalitions.shapley(leads[row], noise[row], totals[row])
        return found[0], found[1]

    def _predict(self, values: Floats, player: Ints, known: Bools, worth: Floats) -> None:
        """Fill `worth` (rows, coalitions, outputs). `player` is that of each row's columns."""
        n_cases = len(values) * len(known)
        for part in batches(n_cases, _ENTRIES_A_BATCH // values.shape[1]) if n_cases else ():
            row, coalition = np.divmod(np.arange(part.start, part.stop), len(known))
            masked = np.where(known[coalition[:, None], player[row]], values[row], np.nan)
            with blaming(row):
                worth[row, coalition] = self.expectation.predict(self.rows_of(masked))

    @cached_property
    def _all_at_once(self) -> AllAtOnce | None:
        return AllAtOnce.of(self.expectation)

    def _walk(self, trees: AllAtOnce, values: Floats, known: Bools, worth: Floats) -> None:
        """As `_predict`, where `known` has every coalition."""
        # Without a gap among them, the rows would not be given their bins.
        rows: Any = self.rows_of(np.vstack([values, np.full(values.shape[1], np.nan)]))
        bits = 2 ** np.arange(known.shape[1])
        for row, present in enumerate(self.present(values)):
            own = np.zeros(len(present), dtype=np.int64)
            own[present] = bits
            margins = trees.margins(rows[row : row + 1], own, self.expectation.variable)
            worth[row] = margins[~known @ bits]

    def _draw(
        self, values: Floats, player: Ints, known: Bools, worth: Floats, noise: Floats
    ) -> None:
        """As `_predict`, from two small Latin hypercubes, whose difference gives the variance."""
        if not len(known):
            return
        rng, n_uniforms = np.random.default_rng(0), self.expectation.density.n_uniforms
        n_each = max(_FEWEST_DRAWS, _DRAWS_A_ROW // len(known)) // 2
        entries = 2 * n_each * (values.shape[1] + worth.shape[2])
        for part in batches(len(known), _ENTRIES_A_BATCH // entries):
            shape = n_uniforms, len(known[part]), 2, n_each
            strata = rng.permuted(np.broadcast_to(np.arange(n_each), shape), axis=3)
            uniforms = ((strata + 1 - rng.random(shape)) / n_each).reshape(*shape[:2], -1)
            for row in range(len(values)):
                masked = np.where(known[part][:, player[row]], values[row], np.nan)
                with blaming(np.full(len(masked), row)):
                    outputs = self.expectation.on_completions(self.rows_of(masked), uniforms)
                first, second = (half.mean(axis=2) for half in np.split(outputs, 2, axis=2))
                worth[row, part], noise[row, part] = (first + second) / 2, (first - second) ** 2 / 4


def column_shares(given: Floats, variable: Ints) -> Floats:
    """(rows, columns): each column's share of its variable's value; 0 for a gap.

    A one-hot block gives all to the column that is 1, and without one, the same to each.
    """
    claims = np.where(np.isnan(given), 0, 1 + (given == 1))
    strongest = np.zeros((len(given), variable.max() + 1), dtype=claims.dtype)
    np.maximum.at(strongest.T, variable, claims.T)
    chosen = (claims == strongest[:, variable]) & (claims > 0)
    counts = np.zeros(strongest.shape)
    np.add.at(counts.T, variable, chosen.T)
    return np.asarray(chosen / np.maximum(counts[:, variable], 1))
