"""Recognising the rows that a model has learned from, without keeping them.

A model looks too good on its own training rows, so it must not be calibrated or scored on those.
Rows are known again by their hashes. Some new rows equal old ones by chance, and the Good-Turing
estimate says how many (Good, 1953): the chance that a new row is unlike all earlier ones is about
the share of the earlier rows that occur only once.
"""

from dataclasses import dataclass, field

import numpy as np

from hiddenwood.arrays import Floats, Ints
from hiddenwood.missing.selection import BEYOND_DOUBT

# Up to this share of known rows is let through. It costs a 90% interval one point at most.
_HARMLESS_SHARE = 0.1


@dataclass(frozen=True)
class SeenRows:
    """The rows of one or more tables. `first | second` joins two."""

    # The distinct hashes of single rows. They are never saved, since a file must not tell who was
    # in the training table.
    prints: Ints = field(default_factory=lambda: np.empty(0, np.int64))
    # One hash for each whole table. They are saved, since only the same table gives one again.
    digests: tuple[int, ...] = ()
    novelty: float = 1.0  # the chance that a new row is unlike them all

    @classmethod
    def of(cls, prints: Ints, digest: int | None = None) -> "SeenRows":
        """From a table's `fingerprints` and its `digest_of`."""
        distinct, counts = np.unique(prints, return_counts=True)
        novelty = float((counts == 1).sum() / max(len(prints), 1))
        # Where most rows repeat, as in a designed experiment, new data may have the same table.
        digests = () if digest is None or novelty <= 0.5 else (digest,)
        return cls(distinct, digests, novelty)

    def __or__(self, other: "SeenRows") -> "SeenRows":
        prints = np.union1d(self.prints, other.prints)
        return SeenRows(prints, self.digests + other.digests, self.novelty * other.novelty)

    def include(self, prints: Ints, digest: int | None = None) -> bool:
        """Whether a table, given by its `fingerprints` and `digest_of`, overlaps the seen rows.

        It does if it is a seen table, or if far fewer of its rows are new than `novelty` predicts.
        """
        if digest in self.digests:
            return True
        if not len(self.prints):
            return False
        share_new = np.isin(prints, self.prints, invert=True).mean()
        # Both that share and the estimate of `novelty` have a sampling error.
        variance = self.novelty * (1 - self.novelty) * (1 / len(prints) + 2 / len(self.prints))
        least = (1 - _HARMLESS_SHARE) * self.novelty - BEYOND_DOUBT * np.sqrt(variance)
        return bool(share_new < least)


def digest_of(bins: Ints) -> int:
    """One hash of a table's rows, in any order. Those of its parts add up to it, modulo 2⁶⁴.

    It is taken of the density's bins (rows, variables), which saving a model does not change.
    """
    return int(fingerprints(bins).view(np.uint64).sum())


def fingerprints(values: Floats) -> Ints:
    """(rows,): a hash of each row, in single precision, which survives a trip through a file."""
    hashes = np.zeros(len(values), dtype=np.uint64)
    for column in values.T:
        # Every NaN must have the same bits, and adding 0 turns -0 into 0.
        with np.errstate(over="ignore"):
            rounded = np.where(np.isnan(column), np.nan, column + 0.0).astype(np.float32)
        # This is multiplicative hashing, by 2⁶⁴ over the golden ratio.
        hashes = (hashes ^ rounded.view(np.uint32)) * np.uint64(0x9E3779B97F4A7C15)
        hashes ^= hashes >> np.uint64(29)
    return hashes.view(np.int64)
