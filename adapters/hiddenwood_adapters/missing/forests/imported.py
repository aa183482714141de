"""What an importer returns: a library's trees over its own features, in neutral terms.

A model's *margins* are `base` plus the sum of its trees' leaves. Its *link*, such as a sigmoid,
turns margins into predictions.
"""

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
    """Arrays by node, with the root first. A float64 goes left if it is at most the threshold."""

    feature: Ints  # negative at a leaf
    threshold: Floats
    left: Ints
    right: Ints
    default_left: Bools  # the library's own way with a gap
    values: Floats  # (nodes, width), in the library's own units
    scale: float = 1.0  # from those units to margins
    output: int = 0  # the first margin that it adds to, such as its class
    # For each categorical split, by node: some category codes, and True if those go left.
    subsets: Mapping[int, tuple[Sequence[int], bool]] = field(default_factory=dict)
    zero_is_gap: Bools | bool = False  # the splits that send 0 the way of a gap


@dataclass(frozen=True)
class ImportedModel:
    trees: Sequence[RawTree]
    base: Floats  # (margins,)
    link: str  # a key of `LINKS`
    n_features: int
    # A copy of the model with other leaves: for each tree, (leaves, width) in the library's units.
    with_leaves: Callable[[Sequence[Floats]], Any]
    learning_rate: float | None = None  # None where trees are averaged; NaN where it is unknown
    score_scale: float = 1.0  # from margins to the library's own raw score
    sparse_zeros_are_gaps: bool = False  # whether it takes a sparse matrix's zeros for gaps
    # The last three tell whether training met gaps, without which a default branch is arbitrary.
    # The features that had no gap in training, where the library records that.
    never_missing: Collection[int] = ()
    # Where it does not, and no default branch looks learned: the mean of the training targets.
    mean_target: Floats | None = None
    # For XGBoost, the features that surely had gaps.
    with_learned_defaults: Collection[int] = ()

    def is_nearer_its_mean(self, these: Floats, those: Floats) -> bool:
        """Whether `these` predictions (rows, outputs) average nearer to `mean_target` than `those`.

        On the very rows that it was trained on, a model's predictions average to the mean of its
        targets. So this tells which of two readings of a table it was trained on.
        """
        first, second = (np.linalg.norm(p.mean(axis=0) - self.mean_target) for p in (these, those))
        return bool(first < second)

    def fingerprint(self) -> str:
        """A hash of the splits, by which a model is known again whatever its leaves hold."""
        digest = hashlib.sha256()
        for tree in self.trees:
            splits = tree.feature >= 0
            digest.update(np.where(splits, [tree.feature, tree.left], -1).astype("<i4").tobytes())
            digest.update(tree.threshold[splits].astype("<f8").tobytes())
        return digest.hexdigest()


def float32_threshold(thresholds: Floats, *, strict: bool = False) -> Floats:
    """The largest float64 that goes left in a library that first rounds it to float32.

    The library compares by ``<`` if `strict`, and else by ``<=``.
    """
    with np.errstate(over="ignore", invalid="ignore"):
        given = np.asarray(thresholds, dtype=np.float64)
        nearest = given.astype(np.float32)
        goes_right = nearest >= given if strict else nearest > given
        last_left = np.where(goes_right, np.nextafter(nearest, -np.inf), nearest)
        first_right = np.nextafter(last_left, np.inf)
        # Numbers below the middle of those two round to the left one. The middle may go either way.
        middle = last_left.astype(np.float64) / 2 + first_right.astype(np.float64) / 2
        rounds_left = middle.astype(np.float32) == last_left
        largest = np.where(rounds_left, middle, np.nextafter(middle, -np.inf))
    return np.where(np.isfinite(given), largest, given)


def bits_set(words: Ints) -> list[int]:
    """The members of a bitset of 32-bit words."""
    bits = np.unpackbits(np.asarray(words, dtype="<u4").view(np.uint8), bitorder="little")
    members: list[int] = np.flatnonzero(bits).tolist()
    return members


def link_and_kind(link: str | None, is_classifier: bool | None) -> tuple[str | None, bool]:
    """The link that a booster predicts through, and whether it is a classifier.

    `link` is that of its loss. `is_classifier` is what a scikit-learn wrapper says of itself. A
    bare booster does not say, and is a classifier if its loss is one for classes. A regressor with
    a logistic loss gives one share, and a classifier two probabilities. Where the loss and the
    wrapper do not go together in any other way, the link is None.
    """
    for_classes = ("sigmoid", "softmax")
    if is_classifier is None:
        is_classifier = link in for_classes
    if link in ("sigmoid", "logistic"):
        link = "sigmoid" if is_classifier else "logistic"
    is_consistent = is_classifier == (link in for_classes)
    return (link if is_consistent else None), is_classifier


def both_classes(probabilities: Floats) -> Floats:
    """(rows, classes), from a library that gives only the second of two."""
    if probabilities.ndim == 1:
        return np.column_stack([1 - probabilities, probabilities])
    return probabilities


def cannot_import(what: str) -> NotImportable:
    return NotImportable(f"hiddenwood cannot import {what}.")
