"""Recognising sums and products among the gates of a numeric outcome.

Such a gate has two states, and the chance of the second is its number, up to scale and shift.
"""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from hiddenwood.arrays import Floats
from hiddenwood.causal.analysis.named_gates import NamedGate
from hiddenwood.causal.model.wiring import Wiring
from hiddenwood.chains import as_one_table, n_rows

MOST_ROWS = 2**16  # A longer table is not examined whole.


def arithmetic_gates(wiring: Wiring, chains: Sequence[Sequence[Floats]]) -> dict[int, NamedGate]:
    """The gates that are a "sum" or a "product" of a term for each parent."""
    found: dict[int, NamedGate] = {}
    for node, chain in zip(wiring.gates, chains, strict=True):
        shape = wiring.parent_states(node)
        if chain[-1].shape[1] != 2 or len(shape) < 2 or n_rows(chain) != wiring.n_rows(node):
            continue
        if n_rows(chain) <= MOST_ROWS:
            tables = [as_one_table(chain)[:, 1].reshape(shape)]
        elif len(chain) == len(shape) - 1 > 1 and all(link.shape[1] == 2 for link in chain):
            # A chain is a sum or a product if each two links in a row are one.
            pairs = enumerate(pairwise(chain), 1)
            tables = [as_one_table(two)[:, 1].reshape(-1, *shape[n : n + 2]) for n, two in pairs]
        else:
            continue
        for name, is_it in ("sum", _is_sum), ("product", _is_product):
            if all(is_it(values, 1e-7 * np.ptp(values)) for values in tables):
                found.setdefault(node, NamedGate(name))
    return found


def _is_sum(values: Floats, slack: float) -> bool:
    """Whether the main effects leave nothing over."""
    centred, axes = values - values.mean(), set(range(values.ndim))
    effects = [centred.mean(axis=tuple(axes - {axis}), keepdims=True) for axis in axes]
    return bool(np.abs(centred - sum(effects)).max() <= slack)


def _is_product(values: Floats, slack: float) -> bool:
    """Whether the values, less one constant, are a product of a factor for each parent.

    Then the slices along any parent are all that constant plus a multiple of one vector, and the
    largest difference between slices is such a vector. Each slice is regressed on it, and the fits
    must be exact and have the same intercept.
    """
    shifts = []
    for axis, n_states in enumerate(values.shape):
        slices = np.moveaxis(values, axis, 0).reshape(n_states, -1)
        differences = slices - slices[0]
        longest = differences[np.abs(differences).max(axis=1).argmax()]
        basis = np.column_stack([np.ones(len(longest)), longest])
        coefficients = np.linalg.lstsq(basis, slices.T)[0]
        if np.abs(basis @ coefficients - slices.T).max() > slack:
            return False
        shifts += coefficients[0].tolist()
    return bool(np.ptp(shifts) <= 100 * slack)
