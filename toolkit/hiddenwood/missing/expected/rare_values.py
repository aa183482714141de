"""How many draws a gap needs, so that a rare value with a large effect is not lost.

A few dozen draws seldom hold a value that one row in 200 has, and then they agree with each other,
so no stopping rule notices. Such values are therefore looked for beforehand: each is put into some
typical rows, and compared with the nearest value that a few dozen draws do reach.
"""

from collections.abc import Callable

import numpy as np

from hiddenwood.arrays import GAP, Floats, Ints, batches
from hiddenwood.missing.density.protocol import Density

MOST_DRAWS = 4096
# A value matters if it makes this share of the predictions' variance.
_LEAST_SHARE = 0.01
# Its row then gets the draws for an error of this share of their standard deviation.
_TOLERANCE = 0.005
_REACHED = 1 / 32  # the smallest chance that every average has a draw for
_FEW_VALUES = 64  # up to which each value is tried, and not only the tails
_TAILS = np.array([1 / 200, 1 / 1000])
_ROWS_FOR_THE_SPREAD, _TYPICAL_ROWS = 1024, 8
_ENTRIES_A_CALL, _MOST_ENTRIES = 2**21, 2**25


def draws_for_rare_values(
    density: Density, predict: Callable[[Ints], Floats], variables: Ints
) -> Ints:
    """(all variables,): the least number of draws for a row that lacks each; a power of 2.

    `predict` takes rows of places in `Bins.values` to outputs, which are NaN where it has none.
    Only `variables` are tried.
    """
    n_variables, rng = len(density.bins), np.random.default_rng(0)
    strata = rng.permuted(np.tile(np.arange(MOST_DRAWS), (density.n_uniforms, 1, 1)), axis=2)
    empty_row = np.full((1, n_variables), GAP, np.int32)
    drawn = density.draw(empty_row, (strata + 0.5) / MOST_DRAWS)[:, 0]
    trials = [(v, *each) for v in variables for each in _rare(drawn[v], density.bins[v].ordered)]
    needed = np.ones(n_variables)
    if not trials:
        return needed.astype(np.int32)

    sample = drawn[:, :_ROWS_FOR_THE_SPREAD].T
    outputs = predict(sample)
    answered = np.isfinite(outputs).all(axis=1)
    n_typical = np.clip(_MOST_ENTRIES // (2 * len(trials) * n_variables), 2, _TYPICAL_ROWS)
    typical = sample[answered][:n_typical]
    if not len(typical):
        return needed.astype(np.int32)
    variable, rare, usual, chance = map(np.array, zip(*trials, strict=True))
    effects = _effects(predict, typical, variable, np.column_stack([rare, usual]))

    # The sample may lack the very values that make most of the spread.
    variance = max(outputs[answered].var(axis=0).sum(), (chance * effects**2).max())
    allowed = _TOLERANCE * np.sqrt(variance)
    matters = chance * effects**2 > _LEAST_SHARE * variance
    # Evenly spread draws miss a value's chance by at most one draw.
    np.maximum.at(needed, variable[matters], effects[matters] / allowed)
    return np.asarray(np.minimum(2 ** np.ceil(np.log2(needed)), MOST_DRAWS), np.int32)


def _rare(drawn: Ints, is_ordered: bool) -> list[tuple[int, int, float]]:
    """A variable's rare values, each with a usual value to compare it with, and its chance."""
    values, counts = np.unique(drawn, return_counts=True)
    if is_ordered and len(values) > _FEW_VALUES:
        ends = (np.sort(drawn), np.sort(drawn)[::-1])
        usual, rare = int(_REACHED / 2 * len(drawn)), (_TAILS / 2 * len(drawn)).astype(int)
        return [
            (end[at], end[usual], p) for end in ends for at, p in zip(rare, _TAILS, strict=True)
        ]
    chances = counts / len(drawn)
    common = values[(chances >= _REACHED) | (counts == counts.max())]
    is_rare = (chances < _REACHED) & (chances >= _TAILS.min())
    return [
        (value, common[np.abs(common - value).argmin()], chance)
        for value, chance in zip(values[is_rare], chances[is_rare], strict=True)
    ]


def _effects(
    predict: Callable[[Ints], Floats], typical: Ints, variable: Ints, pairs: Ints
) -> Floats:
    """For each variable and pair of its values: the root mean square change in the output."""
    effects = []
    for part in batches(len(pairs), _ENTRIES_A_CALL // (2 * typical.size)):
        rows = np.tile(typical, (len(pairs[part]), 2, 1, 1))
        rows[np.arange(len(rows)), :, :, variable[part]] = pairs[part, :, None]
        outputs = predict(rows.reshape(-1, typical.shape[1])).reshape(*rows.shape[:3], -1)
        changes = np.nan_to_num(outputs[:, 0] - outputs[:, 1], posinf=0, neginf=0)
        effects.append(np.sqrt(np.square(changes).sum(axis=2).mean(axis=1)))
    return np.concatenate(effects)
