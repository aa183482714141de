"""Finding the columns whose gaps a model has learned something from. It needs no targets.

If a gap says nothing (it is *missing at random*), a good model's own answer to a row with that gap
is about its mean answer over the values that the gap may have. The difference is the row's *shift*.
A column's gaps are informative if the shifts of the training rows that lack it are large, and pass
one of three tests:

1. Their mean is not 0.
2. The rows are so unlike the others that the density has little to go by.
3. They go up in some groups of rows and down in others.

`values` is always the training matrix (rows, columns), with NaN for a gap. `members` are the
columns of one variable: a single one, or a one-hot block.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
from scipy.special import ndtri

from hiddenwood.arrays import Floats, Ints
from hiddenwood.missing.batching import CELLS_A_BATCH, row_batches
from hiddenwood.missing.density.mixture import EM_STEPS
from hiddenwood.missing.density.quantiles import SMALLEST_GROUP
from hiddenwood.missing.selection import ENOUGH_ROWS, FEWEST_ROWS

Predict: TypeAlias = Callable[[Floats], Floats]  # from (rows, columns) to (rows, outputs)

# Completions of each row. The tests pool many rows, so a few for each are enough.
_DRAWS = 4
# A shift of this many standard deviations of the outcome adds only 0.25% to a squared error.
_LEAST_SHIFT = 0.05
# Standard errors for a single test, and for the best of many columns or splits. On the benchmark's
# tables with gaps at random, they keep about one column in 400.
_ONE_TEST, _BEST_OF_MANY = 3, 5
# By Cohen's convention, a difference of this many standard deviations is large.
_FAR_APART = 0.8
# In standard deviations, how far a skewed distribution's quantile may lie from a normal one's.
_SKEW = 0.5
N_GROUPS = 4  # for the third test. They are enough for the interaction of two flags


@dataclass(frozen=True)
class GapTest:
    """A model and its density, as the tests need them."""

    predict: Predict
    # From rows and a number of draws to their completions: (rows × draws, columns).
    complete: Callable[[Floats, int], Floats]
    # From rows and their shifts to the mean shift in each row's group, among `N_GROUPS` groups that
    # are chosen to differ most. A small regression tree does that.
    group_means: Callable[[Floats, Floats], Floats]
    is_classifier: bool
    levels: Sequence[float]  # of the quantiles that the model predicts; empty for a mean
    rng: np.random.Generator

    def informative(self, values: Floats, variables: Sequence[Sequence[int]]) -> set[int]:
        """The columns of those of the `variables` whose gaps are informative."""
        values = self.rng.permutation(values)
        lacking = {
            tuple(members): np.flatnonzero(np.isnan(values[:, members]).any(axis=1))
            for members in variables
        }
        lacking = {each: rows for each, rows in lacking.items() if len(rows) >= SMALLEST_GROUP}
        if not lacking:
            return set()
        # The work grows with the square of the columns, so a wide table is judged on fewer rows.
        affordable = 8 * CELLS_A_BATCH // (_DRAWS * len(lacking) * values.shape[1])
        most = int(np.clip(affordable, FEWEST_ROWS, ENOUGH_ROWS))
        tested = {members: rows[:most] for members, rows in lacking.items()}
        # The predictions' variance stands in for the outcome's, which is not known.
        usual = self.predict(values[:ENOUGH_ROWS])
        variance = (
            _bernoulli_variance(usual.mean(axis=0)) if self.is_classifier else usual.var(axis=0)
        )
        least = _LEAST_SHIFT**2 * variance.sum()

        found: set[int] = set()
        answers = self._own_and_drawn(values, tested)
        for (members, rows), (own, drawn) in zip(tested.items(), answers, strict=True):
            shifts, noise = self._shifts(own, drawn), variance.sum()
            if self.is_classifier:
                noise = _bernoulli_variance(drawn.mean(axis=1)).mean(axis=0).sum()
            # A model also fits the noise in these rows' outcomes, which shifts them by chance.
            noise_of_mean = noise / len(lacking[members])
            by_chance = noise_of_mean + shifts.var(axis=0).sum() / len(rows)
            is_informative = np.square(shifts.mean(axis=0)).sum() > max(
                _ONE_TEST**2 * by_chance, least
            )
            of_sampling = drawn.var(axis=1, ddof=1).mean(axis=0).sum() / _DRAWS
            if not is_informative and _mean_square(shifts) - of_sampling > least:
                is_informative = _stand_apart(values[: 10 * most], members) or (
                    self._differ_in_groups(values, rows, members, shifts, noise)
                )
            if is_informative:
                found.update(members)
        return found

    def _own_and_drawn(
        self, values: Floats, tested: dict[tuple[int, ...], Ints]
    ) -> list[tuple[Floats, Floats]]:
        """For each variable, the predictions for its rows as they are, and with it alone drawn.

        They are (rows, outputs) and (rows, draws, outputs). A call of a wide pipeline is slow, so
        the variables share calls.
        """
        used = np.unique(np.concatenate(list(tested.values())))
        own = self.predict(values[used])
        completed = self.complete(values[used], _DRAWS).reshape(len(used), _DRAWS, -1)

        def with_draws_of(members: tuple[int, ...]) -> Floats:
            rows = np.repeat(values[tested[members], None], _DRAWS, axis=1)
            rows[..., members] = completed[..., members][np.searchsorted(used, tested[members])]
            return rows.reshape(-1, values.shape[1])

        variables, sizes = list(tested), list(map(len, tested.values()))
        calls = row_batches(len(variables), max(sizes) * values.shape[1])
        drawn = np.vstack(
            [self.predict(np.vstack([*map(with_draws_of, variables[part])])) for part in calls]
        )
        by_variable = np.split(drawn.reshape(sum(sizes), _DRAWS, -1), np.cumsum(sizes)[:-1])
        own_by_variable = (own[np.searchsorted(used, rows)] for rows in tested.values())
        return list(zip(own_by_variable, by_variable, strict=True))

    def _shifts(self, own: Floats, drawn: Floats) -> Floats:
        """(rows, outputs): how far the model's answers lie from those to a gap that says nothing.

        A model of a quantile answers such a gap with something between the mean and that quantile
        over the gap's values. So only the part of a shift beyond that stretch counts.
        """
        shifts: Floats = own - drawn.mean(axis=1)
        if not self.levels:
            return shifts
        spread = np.sqrt(drawn.var(axis=1, ddof=1).mean(axis=0))
        z = ndtri(self.levels)
        low, high = np.minimum(z, 0) - _SKEW, np.maximum(z, 0) + _SKEW
        return np.asarray(shifts - shifts.clip(low * spread, high * spread))

    def _differ_in_groups(
        self, values: Floats, rows: Ints, members: Sequence[int], shifts: Floats, noise: float
    ) -> bool:
        """The third test, for the `rows` that lack the variable. `noise` is an outcome's variance.

        A default branch that means nothing acts as some value of the column would, which shifts
        groups too. So the groups' shifts must also exceed what the column's own values do.
        """
        by_chance = N_GROUPS * _BEST_OF_MANY**2 * noise / len(rows)
        donors = values[:, members][~np.isnan(values[:, members]).any(axis=1)]
        if _mean_square(shifts) <= by_chance or not len(donors):
            return False
        explained = _mean_square(self.group_means(values[rows], shifts))
        twice = np.tile(values[rows], (2, 1))
        twice[:, members] = self.rng.choice(donors, len(twice))
        first, second = np.split(self.predict(twice), 2)
        return explained > max(by_chance, _mean_square(first - second) / 2)


def _stand_apart(values: Floats, members: Sequence[int]) -> bool:
    """The second test: whether the rows with these gaps differ widely in any other column."""
    lacks = np.isnan(values[:, members]).any(axis=1)
    others = np.ma.masked_invalid(np.delete(values, members, axis=1))
    first, second = others[lacks], others[~lacks]
    if not (first.size and second.size):
        return False
    cohens_d = np.abs(first.mean(axis=0) - second.mean(axis=0)) / others.std(axis=0)
    error = np.sqrt(1 / first.count(axis=0).clip(1) + 1 / second.count(axis=0).clip(1))
    return bool((cohens_d > np.maximum(_FAR_APART, _BEST_OF_MANY * error)).filled(False).any())


def without_class_weights(
    predict: Predict, weights: Sequence[float] | str, rows: Floats
) -> Predict:
    """A classifier's probabilities as they would be without its class weights.

    Weights bend the probabilities, so that even a gap that says nothing gets a shift. "balanced"
    weights are the reciprocals of the classes' shares. EM finds those from the predictions for
    some training `rows`, as in the usual correction for a change in the classes' prior.
    """

    def reweighted(chances: Floats, factors: Floats) -> Floats:
        return np.asarray(chances * factors / np.maximum(chances @ factors, 1e-300)[:, None])

    if isinstance(weights, str):
        usual = predict(rows)
        factors = np.ones(usual.shape[1])
        for _ in range(EM_STEPS):
            factors = reweighted(usual, factors).mean(axis=0)
    else:
        factors = 1 / np.maximum(weights, 1e-12)
    return lambda values: reweighted(predict(values), factors)


def _bernoulli_variance(chances: Floats) -> Floats:
    return np.asarray(chances * (1 - chances))


def _mean_square(by_row: Floats) -> float:
    """The mean over rows of the squares, summed over any outputs."""
    return float(np.square(by_row).mean(axis=0).sum())
