"""What the gaps cost: how a prediction varies over them, estimated from fixed completions."""

from collections.abc import Callable, Sequence
from typing import TypeAlias

import numpy as np

from hiddenwood.arrays import Floats, Ints
from hiddenwood.compiled import compiled
from hiddenwood.missing.expected.protocol import AnyRows, Drawing

_BATCHES = 8  # of 64 draws
_DRAWS_A_GROUP = 16
_REWEIGHTINGS = 10  # each is a Newton step, so a few are enough

# From draws (rows, outputs, draws) and some levels to (rows, outputs, levels).
Statistic: TypeAlias = Callable[[Floats, Sequence[float]], Floats]


def summarised(
    expectation: Drawing[AnyRows], rows: AnyRows, summary: Callable[[Floats, slice], Floats]
) -> Floats:
    """`summary` of the predictions on completions, (rows, outputs, draws), for slices of rows."""
    parts = expectation.draw_batches(len(rows), _BATCHES)
    return np.concatenate([summary(_draws(expectation, rows[part])[1], part) for part in parts])


def standard_deviation(expectation: Drawing[AnyRows], rows: AnyRows) -> Floats:
    """(rows, outputs); exactly 0 where the gaps make no difference."""
    gappy = np.flatnonzero(rows.has_gaps)
    found = summarised(
        expectation, rows[gappy], lambda drawn, _: (drawn - drawn[..., :1]).std(axis=2)
    )
    deviations = np.zeros((len(rows), found.shape[1]))
    deviations[gappy] = found
    return deviations


def interval(expectation: Drawing[AnyRows], rows: AnyRows, level: float) -> Floats:
    """(rows, outputs, 2): the central interval. For a whole row, both ends are its prediction."""
    return _at_levels(expectation, rows, quantiles, [(1 - level) / 2, (1 + level) / 2])


def at_own_levels(
    expectation: Drawing[AnyRows], rows: AnyRows, statistic: Statistic, levels: Sequence[float]
) -> Floats:
    """(rows, outputs): each output's statistic at its own level, or at the one level of all."""
    found = _at_levels(expectation, rows, statistic, levels)
    return found[..., 0] if len(levels) == 1 else found.diagonal(axis1=1, axis2=2).copy()


def quantiles(drawn: Floats, levels: Sequence[float]) -> Floats:
    return np.moveaxis(np.quantile(drawn, levels, axis=2), 0, 2)


def expectiles(drawn: Floats, levels: Sequence[float]) -> Floats:
    """By asymmetric least squares (Newey and Powell, 1987), reweighted until it settles."""
    drawn, tilts = drawn[:, :, None], np.array(levels)[:, None]
    found = drawn.mean(axis=3, keepdims=True)
    for _ in range(_REWEIGHTINGS):
        weights = np.where(drawn > found, tilts, 1 - tilts)
        found = (weights * drawn).sum(axis=3, keepdims=True) / weights.sum(axis=3, keepdims=True)
    return np.asarray(found[..., 0])


def _at_levels(
    expectation: Drawing[AnyRows], rows: AnyRows, statistic: Statistic, levels: Sequence[float]
) -> Floats:
    """(rows, outputs, levels). For a whole row, each is its prediction."""
    gappy = rows.has_gaps
    of_gappy = summarised(expectation, rows[gappy], lambda drawn, _: statistic(drawn, levels))
    found = np.empty((len(rows), *of_gappy.shape[1:]))
    found[gappy], found[~gappy] = of_gappy, expectation.predict(rows[~gappy])[..., None]
    return found


def value_of_fetching(expectation: Drawing[AnyRows], rows: AnyRows) -> Floats:
    """(rows, columns): by how much knowing each column would cut the prediction's variance."""
    density, variable, gappy = expectation.density, expectation.variable, rows.has_gaps
    worth, rows = np.zeros(rows.gaps.shape), rows[gappy]
    least = np.array([_DRAWS_A_GROUP if bins.ordered else 1 for bins in density.bins])
    gaps = np.zeros((len(rows), len(least)), dtype=bool)
    np.logical_or.at(gaps.T, variable, rows.gaps.T)
    found = np.zeros(gaps.shape)
    for part in expectation.draw_batches(len(rows), _BATCHES):
        drawn, outputs = _draws(expectation, rows[part])
        centred = outputs - outputs[..., :1]
        _explained(
            drawn, centred - centred.mean(axis=2, keepdims=True), gaps[part], least, found[part]
        )
    worth[gappy] = np.where(rows.gaps, found[:, variable], 0.0)
    return worth


def _draws(expectation: Drawing[AnyRows], rows: AnyRows) -> tuple[Ints, Floats]:
    drawn, outputs = zip(*(expectation.draw(rows, batch) for batch in range(_BATCHES)), strict=True)
    return np.concatenate(drawn, axis=2), np.concatenate(outputs, axis=2)


@compiled
def _explained(drawn: Ints, centred: Floats, gaps: Ints, least: Ints, found: Floats) -> None:
    """The variance between groups of draws with like values, less what chance would give."""
    n_rows, n_outputs, n_draws = centred.shape
    for row in range(n_rows):
        total = np.square(centred[row]).sum()
        for variable in np.flatnonzero(gaps[row]):
            values = drawn[variable, row]
            order = np.argsort(values)
            between, n_groups, size, sums = 0.0, 0, 0, np.zeros(n_outputs)
            for place in range(n_draws):
                size += 1
                for output in range(n_outputs):
                    sums[output] += centred[row, output, order[place]]
                last = place == n_draws - 1
                if last or (
                    size >= least[variable] and values[order[place]] != values[order[place + 1]]
                ):
                    between += np.square(sums).sum() / size
                    n_groups, size, sums[:] = n_groups + 1, 0, 0.0
            by_chance = (n_groups - 1) * (total - between) / max(n_draws - n_groups, 1)
            alone = gaps[row].sum() == 1
            found[row, variable] = (total if alone else max(between - by_chance, 0.0)) / n_draws
