"""Some rows' outcomes, and a model's loss on them: log-loss for classes, else squared error."""

from dataclasses import dataclass

import numpy as np

from hiddenwood.arrays import Floats, Ints
from hiddenwood.missing.expected.expectation import Expectation, Rows
from hiddenwood.missing.expected.links import TINY
from hiddenwood.missing.expected.of_forest import ForestExpectation
from hiddenwood.missing.expected.spread import summarised


@dataclass(frozen=True)
class Targets:
    """The outcomes of some rows."""

    values: Floats  # (rows, outputs); one-hot for classes
    weights: Floats  # (rows,)
    are_classes: bool

    def __getitem__(self, chosen: Ints | slice) -> "Targets":
        return Targets(self.values[chosen], self.weights[chosen], self.are_classes)

    def losses(self, predictions: Floats) -> Floats:
        """From predictions (rows, outputs, ...) to losses (rows, ...), without the weights."""
        values = self.values.reshape(self.values.shape + (1,) * (predictions.ndim - 2))
        if self.are_classes:
            return np.asarray(-(values * np.log(np.maximum(predictions, TINY))).sum(axis=1))
        return np.asarray(np.square(values - predictions).sum(axis=1))


def expected_losses(expectation: Expectation, rows: Rows, targets: Targets) -> Floats:
    """(rows,): the mean over each row's gaps of the model's loss. `rows.numbers` index `targets`.

    For one tree without a link, that is an exact sum over leaves. Otherwise it takes draws.
    """
    if isinstance(expectation, ForestExpectation) and len(rows):
        forest, losses = expectation.forest, np.zeros(len(rows))
        if forest.n_trees == 1 and expectation.link == "identity":
            for row, leaf, chance in expectation.leaf_probabilities(rows):
                at_leaf = targets[rows.numbers[row]].losses(forest.base + forest.values[leaf])
                np.add.at(losses, row, chance * at_leaf)
            return losses
    return summarised(
        expectation, rows, lambda draws: targets[draws.numbers].losses(draws.outputs).mean(axis=1)
    )
