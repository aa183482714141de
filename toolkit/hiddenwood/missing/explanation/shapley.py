"""Conditional Shapley values, in which a coalition is worth the prediction given only its values.

The *players* of a row are the density's variables that it has values of. To find a coalition's
*worth*, the other players are made gaps, and the expected prediction is taken. `coalitions.py`
chooses the coalitions, and turns their worths into Shapley values by regression, as in KernelSHAP.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from hiddenwood.arrays import Bools, Floats, Ints, batches
from hiddenwood.missing.batching import by_batches, row_batches
from hiddenwood.missing.expected.expectation import Expectation, Rows
from hiddenwood.missing.explanation.coalitions import PAIRS, coalitions_of
from hiddenwood.missing.sampling import latin_hypercubes

# Where a prediction takes draws, a row with more coalitions than this gives most of them only a
# few. They are so many, and each weighs so little, that their errors largely cancel.
_MOST_IN_FULL = 128
_DRAWS_A_ROW = 8192  # that those coalitions share


@dataclass(frozen=True)
class Game:
    """The Shapley game of a model under a density.

    `rows_of` makes the `Rows` that the `expectation` takes. It is given values (rows, columns),
    with NaN for a gap, and for each row the position of the row that it was made from.
    """

    expectation: Expectation
    rows_of: Callable[[Floats, Ints], Rows]

    def players(self, values: Floats) -> Bools:
        """(rows, variables): whether the row has a value of the variable."""
        return self.expectation.coupling.by_variable(~np.isnan(values))

    def groups(self, values: Floats) -> list[Ints]:
        """The rows in groups that have equally many players, and are small enough for a thread."""
        counts, groups = self.players(values).sum(axis=1), []
        for count in np.unique(counts).tolist():
            rows = np.flatnonzero(counts == count)
            n_coalitions = min(2**count, 2 * PAIRS)
            groups += [rows[part] for part in batches(len(rows), _DRAWS_A_ROW // n_coalitions)]
        return groups

    def shapley(self, values: Floats, totals: Floats) -> Floats:
        """The values and their standard errors for one group: (2, rows, variables, outputs).

        A row's values add up to its `totals` (rows, outputs): its prediction less an empty row's.
        """
        players = self.players(values)
        found = np.zeros((2, *players.shape, totals.shape[1]))
        n_players = int(players[0].sum())
        if not n_players:
            return found
        coalitions = coalitions_of(n_players)
        # (coalitions, players). Each is followed by its complement. The first `2 * n_players` are
        # the single players and their complements, which weigh most, and are predicted in full.
        known = np.stack([coalitions.members, ~coalitions.members], axis=1).reshape(-1, n_players)
        is_all_in_full = self.expectation.is_quick or len(known) <= _MOST_IN_FULL
        n_full = len(known) if is_all_in_full else 2 * n_players
        # (rows, columns): the position of the column's variable among that row's players
        player_of_column = (players.cumsum(axis=1) - 1)[:, self.expectation.coupling.variable]

        def rows_knowing(row: Ints, coalition: Ints) -> Rows:
            is_known = known[coalition[:, None], player_of_column[row]]
            return self.rows_of(np.where(is_known, values[row], np.nan), row)

        def in_full(part: slice) -> Floats:
            row, coalition = np.divmod(np.arange(part.start, part.stop), n_full)
            return self.expectation.predict(rows_knowing(row, coalition))

        # `noise` is the variance of a `worth`, and stays 0 where that is predicted in full.
        worth, noise = np.zeros((2, len(values), len(known), totals.shape[1]))
        if n_full:
            predicted = by_batches(in_full, len(values) * n_full, values.shape[1])
            worth[:, :n_full] = predicted.reshape(len(values), n_full, -1)
        if n_full < len(known):
            self._estimate(rows_knowing, np.arange(n_full, len(known)), worth, noise)

        # The regression takes half the difference between each coalition and its complement.
        leads = (worth[:, ::2] - worth[:, 1::2]) / 2
        noise = (noise[:, ::2] + noise[:, 1::2]) / 4
        for row, own in enumerate(players):
            found[:, row, own] = coalitions.shapley(leads[row], noise[row], totals[row])
        return found

    def _estimate(
        self,
        rows_knowing: Callable[[Ints, Ints], Rows],
        coalitions: Ints,
        worth: Floats,
        noise: Floats,
    ) -> None:
        """Fill in some coalitions' `worth` and its variance, each (rows, coalitions, outputs).

        Each gets two small, independent hypercubes, whose difference gives the variance.
        """
        rng, n_uniforms = np.random.default_rng(0), self.expectation.density.n_uniforms
        n_draws = max(4, _DRAWS_A_ROW // len(coalitions) // 2)
        for part in row_batches(len(coalitions), 2 * n_draws * self.expectation.cells_a_draw):
            some = coalitions[part]
            pairs = latin_hypercubes(n_uniforms, 2 * len(some), n_draws, rng)
            uniforms = pairs.reshape(n_uniforms, len(some), 2 * n_draws)
            for row in range(len(worth)):
                rows = rows_knowing(np.full(len(some), row), some)
                outputs = self.expectation.draw(rows, uniforms)
                first, second = (half.mean(axis=2) for half in np.split(outputs, 2, axis=2))
                worth[row, some] = (first + second) / 2
                noise[row, some] = (first - second) ** 2 / 4


def column_shares(given: Floats, variable: Ints) -> Floats:
    """(rows, columns): each column's share of its variable's Shapley value; 0 for a gap.

    `given` is (rows, columns), and `variable` has each column's variable. A one-hot block gives all
    to the column that is 1. Without one, its known columns share alike.
    """
    # A 1 ranks above another value, and that above a gap. A variable's top-ranked columns share.
    claims = np.where(np.isnan(given), 0, 1 + (given == 1))
    strongest = np.zeros((len(given), variable.max() + 1), dtype=claims.dtype)
    np.maximum.at(strongest.T, variable, claims.T)
    chosen = (claims == strongest[:, variable]) & (claims > 0)
    counts = np.zeros(strongest.shape)
    np.add.at(counts.T, variable, chosen.T)
    return np.asarray(chosen / np.maximum(counts[:, variable], 1))
