"""XGBoost's learning rate, recovered from its trees.

A split above two leaves keeps its gain, and its own weight from before the rate was applied. With
the sums of Hessians, those fix the rate and the two penalties (Chen and Guestrin, "XGBoost: A
Scalable Tree Boosting System", equations 5 and 7).
"""

from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any

import numpy as np
from scipy.optimize import least_squares

from hiddenwood.arrays import Floats

USUAL_RATE = 0.3
_SPLITS = 200


def recovered_rate(trees: Sequence[dict[str, Any]], n_parallel: int) -> float:
    """NaN where the leaves were not made by that formula, as for a quantile loss."""
    splits = np.array(list(islice(_last_splits(trees), _SPLITS)), float).reshape(-1, 6)
    if not len(splits):
        return np.nan
    gain, weight, leaves, hessians = splits[:, 0], splits[:, 1], splits[:, 2:4], splits[:, 4:]
    hessian = hessians.sum(axis=1)

    def misfits(unknowns: Floats) -> Floats:
        rate, l2, l1 = unknowns
        gradients = leaves / rate * (hessians + l2) + l1 * np.sign(leaves)
        total = gradients.sum(axis=1)
        unshrunk = np.sign(total) * np.maximum(np.abs(total) - l1, 0)
        scores = (np.square(leaves / rate) * (hessians + l2)).sum(axis=1)
        by_gain = 1 - (gain + weight**2 * (hessian + l2)) / scores
        by_weight = (unshrunk - weight * (hessian + l2)) / np.abs(gradients).sum(axis=1)
        # Where a few splits leave the penalties open, they are XGBoost's defaults.
        return np.concatenate([by_gain, by_weight, [1e-6 * (l2 - 1), 1e-6 * l1]])

    unpenalised = (leaves**2 * hessians).sum(axis=1) / (gain + weight**2 * hessian)
    start = [np.sqrt(np.median(unpenalised)), 1.0, 1e-3]
    fit = least_squares(misfits, start, bounds=(0, np.inf), x_scale="jac", gtol=1e-14)
    return float(f"{fit.x[0] * n_parallel:.4g}") if np.abs(fit.fun).max() < 1e-2 else np.nan


def _last_splits(trees: Sequence[dict[str, Any]]) -> Iterator[list[float]]:
    """For each split above two leaves: its gain and weight, then their values and Hessians."""
    for tree in trees:
        left = tree["left_children"]
        for node, pair in enumerate(zip(left, tree["right_children"], strict=True)):
            values, gain = (
                [tree["split_conditions"][each] for each in pair],
                tree["loss_changes"][node],
            )
            if min(pair) >= 0 and all(left[each] < 0 for each in pair) and all(values) and gain > 0:
                hessians = [tree["sum_hessian"][each] for each in pair]
                yield [gain, tree["base_weights"][node], *values, *hessians]
