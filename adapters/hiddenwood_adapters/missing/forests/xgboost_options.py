"""Two training options that XGBoost's files do not record, recovered from the trees.

Refits need both: the learning rate to follow, and any monotone constraint, which they would break.
A `tree` is a dict of arrays by node, as in XGBoost's JSON.
"""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from hiddenwood.arrays import Floats

# If each split kept the order only by chance, so many would all keep it once in a million times.
_FEWEST_SPLITS = 20


def learning_rate(trees: Sequence[dict[str, Any]]) -> float:
    """The rate; or NaN if the leaves were not made by the usual formula, as for a quantile loss.

    Take a split whose children are both leaves. It stores its gain, and its own weight w from
    before the rate was applied. Its leaves store their values v, and their sums of Hessians H. With
    the L2 penalty λ, XGBoost's formula for the gain is then

        gain + w² (ΣH + λ) = Σ (v / rate)² (H + λ).

    That is linear in 1 / rate², λ / rate² and λ, so least squares over such splits gives the rate.
    """
    splits = np.vstack([np.empty((0, 6)), *map(_splits_above_leaves, trees)])
    if not len(splits):
        return np.nan
    gain, weight, values, hessians = splits[:, 0], splits[:, 1], splits[:, 2:4], splits[:, 4:]
    total = gain + weight**2 * hessians.sum(axis=1)
    terms = np.array([(values**2 * hessians).sum(axis=1), (values**2).sum(axis=1), -(weight**2)])
    # Each equation is scaled to equal 1, and the unknowns are scaled by a first guess with λ = 0.
    guess = np.median(terms[0] / total)
    equations = (terms / total).T / [guess, guess, 1]
    # Where the splits leave λ open, two equations of tiny weight make it XGBoost's default of 1.
    faint = 1e-6 * np.array([[1, -1, 0], [0, 0, 1]])
    wanted = np.append(np.ones(len(total)), [0, 1e-6])
    unknowns = np.linalg.lstsq(np.vstack([equations, faint]), wanted)[0]
    fits = unknowns[0] > 0 and np.allclose(equations @ unknowns, 1, rtol=0.01)
    return float(np.sqrt(guess / unknowns[0])) if fits else np.nan


def _splits_above_leaves(tree: dict[str, Any]) -> Floats:
    """(splits, 6): the gain and the weight, then the two leaves' values, then their Hessians."""
    children = np.column_stack([tree["left_children"], tree["right_children"]])
    is_leaf, values = children[:, 0] < 0, tree["split_conditions"][children]
    is_above_leaves = ~is_leaf & is_leaf[children].all(axis=1)
    is_usable = is_above_leaves & (tree["loss_changes"] > 0) & values.all(axis=1)
    parts = tree["loss_changes"], tree["base_weights"], values, tree["sum_hessian"][children]
    return np.asarray(np.column_stack(parts)[is_usable])


def monotone_directions(trees: Sequence[dict[str, Any]]) -> list[int]:
    """The direction, -1 or 1, of each feature that seems to have had a monotone constraint.

    Under a constraint, every leaf on one side of a split on that feature is at most every leaf on
    the other. Without one, that soon fails where a child goes on to split on another feature. So a
    feature counts as constrained if the order holds everywhere, and at enough such splits.
    """
    n_tests, broken = Counter[tuple[int, int]](), set()
    for tree in trees:
        is_split = tree["left_children"] >= 0
        features = np.where(is_split, tree["split_indices"], -1).tolist()
        # The least and the greatest leaf below each node. Children come after their parents.
        low, high = tree["split_conditions"].copy(), tree["split_conditions"].copy()
        for node in np.flatnonzero(is_split)[::-1]:
            left, right = tree["left_children"][node], tree["right_children"][node]
            low[node], high[node] = min(low[left], low[right]), max(high[left], high[right])
            could_fail = bool({features[left], features[right]} - {-1, features[node]})
            for direction, holds in ((1, high[left] <= low[right]), (-1, low[left] >= high[right])):
                n_tests[features[node], direction] += could_fail
                if not holds:
                    broken.add((features[node], direction))
    return [
        key[1] for key, count in n_tests.items() if count >= _FEWEST_SPLITS and key not in broken
    ]
