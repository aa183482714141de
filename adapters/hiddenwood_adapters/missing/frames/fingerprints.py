"""Knowing rows again, without keeping them."""

import numpy as np

from hiddenwood.arrays import Floats, Ints


def fingerprints(values: Floats) -> Ints:
    """A hash of each row of a matrix, in single precision, which a trip through a file keeps."""
    found = np.zeros(len(values), dtype=np.uint64)
    for column in values.T:
        with np.errstate(over="ignore"):
            rounded = np.where(np.isnan(column), np.nan, column + 0.0).astype(np.float32)
        found = (found ^ rounded.view(np.uint32)) * np.uint64(0x9E3779B97F4A7C15)
        found ^= found >> np.uint64(29)
    return found.view(np.int64)


def telling_fingerprints(values: Floats) -> Ints:
    """The distinct ones; or none, where rows repeat so much that new ones would match too."""
    distinct, counts = np.unique(fingerprints(values), return_counts=True)
    return distinct if (counts == 1).sum() > len(values) / 2 else distinct[:0]
