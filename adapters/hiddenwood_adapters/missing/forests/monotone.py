"""Monotone constraints, read from the trees, since XGBoost's files do not record them.

Under a constraint, every leaf on one side of a split on that feature is at most every leaf on the
other. Without one, that soon fails below a split whose branches go on to split on other features.
"""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from hiddenwood_adapters.missing.forests.imported import RawTree

_FEWEST_SPLITS = 20  # that could have broken the order, and did not
_MOST_TREES = 100  # the last ones, which fit the most noise


def monotone_features(trees: Sequence[RawTree]) -> list[int]:
    """The direction, -1 or 1, of each feature that seems to have been constrained."""
    kept, broken = Counter[tuple[int, int]](), set()
    for tree in trees[-_MOST_TREES:]:
        low, high = tree.values[:, 0].copy(), tree.values[:, 0].copy()
        for node in np.flatnonzero(tree.feature >= 0)[::-1]:  # children follow their parents
            left, right, feature = tree.left[node], tree.right[node], int(tree.feature[node])
            low[node], high[node] = min(low[left], low[right]), max(high[left], high[right])
            is_telling = bool({tree.feature[left], tree.feature[right]} - {-1, feature})
            for direction, holds in ((1, high[left] <= low[right]), (-1, low[left] >= high[right])):
                kept[feature, direction] += is_telling
                if not holds:
                    broken.add((feature, direction))
    return [key[1] for key, count in kept.items() if count >= _FEWEST_SPLITS and key not in broken]
