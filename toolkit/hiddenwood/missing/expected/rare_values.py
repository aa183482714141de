"""How many draws a gap needs, so that a rare value with a large effect is not lost.

A few dozen draws seldom hold a value that one row in 200 has. They then agree with each other, so
no stopping rule notices. Such values are therefore looked for beforehand: each is put into some
typical rows, and compared with the nearest value that a few dozen draws do reach.
"""

from collections.abc import Callable

import numpy as np

from hiddenwood.arrays import GAP, Floats, Ints
from hiddenwood.missing.batching import CELLS_A_BATCH, by_batches
from hiddenwood.missing.density.protocol import Density
from hiddenwood.missing.sampling import MOST_DRAWS, latin_hypercubes

# A value matters if it makes this share of the predictions' variance.
_LEAST_SHARE = 0.01
# Its row then gets the draws for an error of this share of their standard deviation.
_TOLERANCE = 0.005
_REACHED = 1 / 32  # A value with at least this chance shows among a few dozen evenly spread draws.
_TAILS = np.array([1 / 200, 1 / 1000])  # the chances of the tails that are tried
_TYPICAL_ROWS = 8  # that each value is tried in. A very wide table gets fewer, to bound the time


def draws_for_rare_values(density: Density, predict: Callable[[Ints], Floats]) -> Ints:
    """(variables,): the least number of draws for a row that lacks each. It is a power of 2.

    `predict` takes rows of places in `Bins.values` to outputs, which are NaN where it has none.
    """
    n_variables, rng = len(density.bins), np.random.default_rng(0)
    empty_row = np.full((1, n_variables), GAP, np.int32)
    drawn = density.draw(empty_row, latin_hypercubes(density.n_uniforms, 1, MOST_DRAWS, rng))[:, 0]
    trials = [
        (variable, *trial)
        for variable, bins in enumerate(density.bins)
        for trial in _rare_values(drawn[variable], bins.ordered)
    ]
    needed = np.ones(n_variables, np.int32)
    if not trials:
        return needed
    sample = rng.permutation(drawn.T)[: MOST_DRAWS // 4]
    outputs = predict(sample)
    is_answered = np.isfinite(outputs).all(axis=1)
    if not is_answered.any():
        return needed

    n_typical = np.clip(16 * CELLS_A_BATCH // (len(trials) * n_variables), 2, _TYPICAL_ROWS)
    variable, rare, usual, chance = map(np.array, zip(*trials, strict=True))
    pairs = np.column_stack([rare, usual])
    effects = _effects(predict, sample[is_answered][:n_typical], variable, pairs)
    # The sample may lack the very values that make most of the variance.
    variance = max(outputs[is_answered].var(axis=0).sum(), (chance * effects**2).max())
    matters = chance * effects**2 > _LEAST_SHARE * variance
    # Evenly spread draws miss a value's chance by at most one draw.
    n_draws = np.minimum(effects[matters] / (_TOLERANCE * np.sqrt(variance)), MOST_DRAWS)
    np.maximum.at(needed, variable[matters], 2 ** np.ceil(np.log2(n_draws)).astype(np.int32))
    return needed


def _rare_values(drawn: Ints, is_ordered: bool) -> list[tuple[int, int, float]]:
    """A variable's rare values, each with a usual value to compare it with, and its chance.

    Of a variable with so many values that most are rare, only the tails are tried.
    """
    values, counts = np.unique(drawn, return_counts=True)
    if is_ordered and len(values) > 2 / _REACHED:
        ascending = np.sort(drawn)
        usual = int(_REACHED / 2 * len(drawn))
        return [
            (inwards[int(chance / 2 * len(drawn))], inwards[usual], chance)
            for inwards in (ascending, ascending[::-1])
            for chance in _TAILS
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
    """(trials,): the root mean square change in the outputs between the two values of each trial.

    `typical` is (rows, variables), `variable` is (trials,), and `pairs` is (trials, 2).
    """

    def effects(part: slice) -> Floats:
        rows = np.tile(typical, (len(pairs[part]), 2, 1, 1))  # (trials, 2, rows, variables)
        rows[np.arange(len(rows)), :, :, variable[part]] = pairs[part, :, None]
        outputs = predict(rows.reshape(-1, typical.shape[1])).reshape(*rows.shape[:3], -1)
        changes = np.nan_to_num(outputs[:, 0] - outputs[:, 1], posinf=0, neginf=0)
        return np.asarray(np.sqrt(np.square(changes).sum(axis=2).mean(axis=1)))

    return by_batches(effects, len(pairs), typical.size)
