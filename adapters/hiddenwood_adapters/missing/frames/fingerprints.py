"""Knowing rows again, without keeping them."""

from dataclasses import dataclass, field

import numpy as np

from hiddenwood.arrays import Floats, Ints

_KNOWN_SHARE = 0.1  # of rows, from which they flatter a model
_STANDARD_ERRORS = 4


@dataclass(frozen=True)
class SeenRows:
    """The rows of some tables that a model has learned from."""

    # Of single rows. They are never saved, since a file must not tell who was among them.
    prints: Ints = field(default_factory=lambda: np.empty(0, np.int64))
    # Of whole tables. They are saved, since only the same table gives one again.
    digests: tuple[int, ...] = ()
    # The chance that a new row is unlike them all: the share that occur once (Good, 1953).
    novelty: float = 1.0

    @classmethod
    def of(cls, prints: Ints, digest: int | None = None) -> "SeenRows":
        """Where rows mostly repeat, as in a designed experiment, a new table may be the same."""
        distinct, counts = np.unique(prints, return_counts=True)
        novelty = float((counts == 1).sum() / max(len(prints), 1))
        return cls(distinct, () if digest is None or novelty <= 0.5 else (digest,), novelty)

    def __or__(self, other: "SeenRows") -> "SeenRows":
        prints, digests = np.union1d(self.prints, other.prints), (*self.digests, *other.digests)
        return SeenRows(prints, digests, self.novelty * other.novelty)

    def include(self, prints: Ints, digest: int | None = None) -> bool:
        """Whether these rows are a known table, or far fewer of them are new than should be."""
        if digest in self.digests:
            return True
        if not len(self.prints):
            return False
        variance = self.novelty * (1 - self.novelty) * (1 / len(prints) + 2 / len(self.prints))
        fewest = (1 - _KNOWN_SHARE) * self.novelty - _STANDARD_ERRORS * np.sqrt(variance)
        return bool(np.isin(prints, self.prints, invert=True).mean() < fewest)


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
