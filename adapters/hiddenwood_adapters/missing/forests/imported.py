"""What an importer returns: a library's trees over its own features, in neutral terms."""

import hashlib
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from hiddenwood.arrays import Bools, Floats, Ints
from hiddenwood.errors import InputError


class NotImportable(InputError):
    """The model works, but is no set of trees that hiddenwood can follow."""


@dataclass(frozen=True)
class RawTree:
    """Node 0 is the root. A value goes left if it is at most the threshold, as a float64."""

    feature: Ints  # negative at a leaf
    threshold: Floats
    left: Ints
    right: Ints
    default_left: Bools  # the library's own way with a gap
    values: Floats  # (nodes, width), in the library's own units
    scale: float = 1.0  # from those units to margins
    output: int = 0
    # Categorical splits: by node, some category codes and whether it is they that go left.
    subsets: Mapping[int, tuple[Sequence[int], bool]] = field(default_factory=dict)
    zero_is_gap: Bools | None = None  # splits that send 0 the way of a gap


@dataclass(frozen=True)
class Imported:
    trees: Sequence[RawTree]
    base: Floats
    link: str
    n_features: int
    # A copy of the model with other leaves: for each tree, (leaves, width) in the library's units.
    with_leaves: Callable[[Sequence[Floats]], Any]
    learning_rate: float | None = None  # None where trees are averaged; NaN where it is unknown
    score_scale: float = 1.0  # from margins to the library's own raw score
    sparse_zeros_are_gaps: bool = False
    # The features that had no gap in training, where the library records that.
    never_missing: Collection[int] = ()
    # Where it does not, and no default branch looks learned: the mean of the training targets.
    mean_target: Floats | None = None
    # For XGBoost, the features that surely had gaps.
    with_learned_defaults: Collection[int] = ()

    def fingerprint(self) -> str:
        """Identifies the splits, whatever the leaves hold."""
        digest = hashlib.sha256()
        for tree in self.trees:
            splits = tree.feature >= 0
            digest.update(np.where(splits, [tree.feature, tree.left], -1).astype("<i4").tobytes())
            digest.update(tree.threshold[splits].astype("<f8").tobytes())
        return digest.hexdigest()


def float32_threshold(thresholds: Floats, *, strict: bool = False) -> Floats:
    """The largest float64 that goes left when cast to float32 and compared by ``<=``, or ``<``."""
    with np.errstate(over="ignore", invalid="ignore"):
        wanted = np.asarray(thresholds, dtype=np.float64)
        last = wanted.astype(np.float32)
        too_large = last >= wanted if strict else last > wanted
        last = np.where(too_large, np.nextafter(last, np.float32(-np.inf)), last)
        halfway = (
            last.astype(np.float64) / 2
            + np.nextafter(last, np.float32(np.inf)).astype(np.float64) / 2
        )
        found = np.where(
            halfway.astype(np.float32) == last, halfway, np.nextafter(halfway, -np.inf)
        )
    return np.where(np.isfinite(wanted), found, wanted)


def bits_set(words: Ints) -> list[int]:
    """The members of a bitset of 32-bit words."""
    bits = np.unpackbits(np.asarray(words, dtype="<u4").view(np.uint8), bitorder="little")
    members: list[int] = np.flatnonzero(bits).tolist()
    return members


def settled_link(link: str | None, is_classifier: bool | None) -> tuple[str | None, bool]:
    """The link of a booster's objective, None if it does not suit, and whether it gives classes.

    A bare booster, which does not say, is a classifier if its objective is one for classes.
    """
    for_classes = ("sigmoid", "softmax")
    if is_classifier is None:
        is_classifier = link in for_classes
    if link in ("sigmoid", "logistic"):
        link = "sigmoid" if is_classifier else "logistic"
    return link if is_classifier == (link in for_classes) else None, is_classifier


def both_classes(probabilities: Floats) -> Floats:
    """(rows, classes), from a library that gives only the second of two."""
    if probabilities.ndim == 1:
        return np.column_stack([1 - probabilities, probabilities])
    return probabilities


def refusal(what: str) -> NotImportable:
    return NotImportable(f"hiddenwood cannot import {what}.")
