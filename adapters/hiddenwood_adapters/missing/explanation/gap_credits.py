"""What a row's gaps themselves tell: those that mean something, and the 0s of an open block.

The Shapley values share out the prediction with every gap filled in, and with a partly known
one-hot block as wholly missing. The rest of the prediction is credited here.
"""

from collections.abc import Callable, Sequence

import numpy as np

from hiddenwood.arrays import Floats
from hiddenwood_adapters.missing.predictors.base import Predictor


def credits_of_gaps(predictor: Predictor, values: Floats) -> Floats:
    """(rows, columns, outputs): how far each such 0 or gap moves the prediction for `values`.

    The blocks' 0s are revealed first, and then the gaps of the kept columns.
    """
    filling, members = predictor.filling_all, predictor.density.variables.members
    is_open, is_gap = filling.open_blocks(values), np.isnan(values)
    is_kept = is_gap & ~predictor.filled(values) & filling.filled(values)

    def with_blocks(known: Sequence[int], rows: Floats) -> Floats:
        """The prediction if, of the open blocks, only the `known` columns' 0s count."""
        is_hidden = filling.open_blocks(rows)
        is_hidden[:, known] = False
        return filling.mean(np.where(is_hidden, np.nan, rows))

    def with_gaps(kept: Sequence[int], rows: Floats) -> Floats:
        """The prediction if only these columns' gaps are left to the model."""
        return predictor.filling_in(set(predictor.kept) - set(kept)).mean(rows)

    credits = np.zeros((*values.shape, with_gaps([], values[:0]).shape[1]))
    for worth, is_credited in ((with_blocks, is_open & ~is_gap), (with_gaps, is_kept)):
        rows = np.flatnonzero(is_credited.any(axis=1))
        groups = [list(columns) for columns in members if is_credited[:, columns].any()]
        for columns, step in _steps(worth, groups, values[rows]):
            # A group is one variable. Its step is shared alike among its credited cells.
            cells = np.ix_(rows, np.array(columns))
            shares = is_credited[cells]
            shares = shares / np.maximum(shares.sum(axis=1, keepdims=True), 1)
            credits[cells] += shares[..., None] * step[:, None]
    return credits


def _steps(
    worth: Callable[[Sequence[int], Floats], Floats], groups: list[list[int]], rows: Floats
) -> list[tuple[list[int], Floats]]:
    """Half of what each group of columns adds in one order, and half in the reverse order.

    `worth` gives the prediction (rows, outputs) when some columns are known. Each group is listed
    twice, and its two halves add up to its Shapley value unless three groups interact.
    """
    steps = []
    for order in (groups, groups[::-1]) if groups else ():
        known: list[int] = []
        before = worth(known, rows)
        for columns in order:
            known = known + columns
            after = worth(known, rows)
            steps.append((columns, (after - before) / 2))
            before = after
    return steps
