"""Knowing rows again, without keeping them."""

from dataclasses import dataclass, field

import numpy as np

from hiddenwood.arrays import Floats, Ints

_KNOWN_SHARE = 0.1  # of rows, from which they flatter a model


@dataclass(frozen=True)
class SeenRows:
    """The rows of some tables that a model has learned from."""

    # Of single rows. They are never saved, since a file must not tell who was among them.
    prints: Ints = field(default_factory=lambda: np.empty(0, np.int64))
    # Of whole tables. They are saved, since only the same table gives one again.
    digests: tuple[int, ...] = ()

    @classmethod
    def of(cls, prints: Ints, digest: int | None = None) -> "SeenRows":
        """None are known where rows repeat so much that new ones would match too."""
        distinct, counts = np.unique(prints, return_counts=True)
        if (counts == 1).sum() <= len(prints) / 2:
            return cls()
        return cls(distinct, () if digest is None else (digest,))

    def __or__(self, other: "SeenRows") -> "SeenRows":
        return SeenRows(np.union1d(self.prints, other.prints), (*self.digests, *other.digests))

    def include(self, prints: Ints, digest: int | None = None) -> bool:
        """Whether these rows are a known table, or have more known rows than repeats explain."""
        n_rows, counts = len(prints), np.unique(prints, return_counts=True)[1]
        chance_of_twins = ((counts * (counts - 1)).sum() + 2) / max(n_rows * (n_rows - 1), 1)
        by_chance = 2 * chance_of_twins * len(self.prints)
        is_known = np.isin(prints, self.prints).mean() > min(0.5, _KNOWN_SHARE + by_chance)
        return bool(is_known) or digest in self.digests


def digest_of(bins: Ints) -> int:
    """One hash of a table's rows in any order, from the bins, which saving a model keeps."""
    return int(fingerprints(bins).view(np.uint64).sum())


def fingerprints(values: Floats) -> Ints:
    """A hash of each row of a matrix, in single precision, which a trip through a file keeps."""
    found = np.zeros(len(values), dtype=np.uint64)
    for column in values.T:
        with np.errstate(over="ignore"):
            rounded = np.where(np.isnan(column), np.nan, column + 0.0).astype(np.float32)
        found = (found ^ rounded.view(np.uint32)) * np.uint64(0x9E3779B97F4A7C15)
        found ^= found >> np.uint64(29)
    return found.view(np.int64)
