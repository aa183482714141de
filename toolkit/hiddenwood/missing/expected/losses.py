"""Some rows' outcomes, and a model's loss on them: log-loss for classes, and else a `Loss`."""

from dataclasses import dataclass, replace

import numpy as np

from hiddenwood.arrays import Floats, Ints
from hiddenwood.missing.expected.expectation import Expectation, Rows
from hiddenwood.missing.expected.links import TINY, shifted
from hiddenwood.missing.expected.of_forest import ForestExpectation
from hiddenwood.missing.expected.spread import summarised


@dataclass(frozen=True)
class Loss:
    """The pinball loss at a `quantile`; or without one, the Tweedie deviance of a `power`.

    The powers 0, 1 and 2 give squared error, and the Poisson and gamma deviances.
    """

    power: float = 0.0
    quantile: float | None = None

    def __call__(self, outcomes: Floats, predictions: Floats) -> Floats:
        errors, power = outcomes - predictions, self.power
        if self.quantile is not None:
            return np.asarray(errors * (self.quantile - (errors < 0)))
        if power == 0:
            return np.asarray(np.square(errors))
        means = np.maximum(predictions, TINY)
        log_ratios = np.log(np.maximum(outcomes, TINY) / means)
        if power == 1:
            return np.asarray(2 * (outcomes * log_ratios - outcomes + means))
        if power == 2:
            return np.asarray(2 * (outcomes / means - log_ratios - 1))
        saturated = outcomes ** (2 - power) / ((1 - power) * (2 - power))
        fitted = outcomes * means ** (1 - power) / (1 - power) - means ** (2 - power) / (2 - power)
        return np.asarray(2 * (saturated - fitted))

    @property
    def degree(self) -> float:
        """Scaling outcomes and predictions by a factor scales the loss by this power of it."""
        return 2 - self.power if self.quantile is None else 1


SQUARED_ERROR = Loss()


@dataclass(frozen=True)
class Targets:
    """The outcomes of some rows."""

    values: Floats  # (rows, outputs); one-hot for classes
    weights: Floats  # (rows,)
    are_classes: bool
    loss: Loss = SQUARED_ERROR

    def __getitem__(self, chosen: Ints | slice) -> "Targets":
        return replace(self, values=self.values[chosen], weights=self.weights[chosen])

    def without_offsets(self, link: str, offsets: Floats) -> "Targets":
        """Targets with the same weighted losses for predictions that lack the offsets.

        The link must be `SEPARABLE`. Counts become rates, which their exposures weigh.
        """
        factors = np.exp(self.loss.degree * offsets) if link == "exp" else 1
        values = shifted(link, self.values, -offsets)
        return replace(self, values=values, weights=self.weights * factors)

    def typical_rows(self) -> Ints:
        """A sample that needs no weights, since a row's chance to be in it follows its weight."""
        # The heaviest tenth are always kept, or a single heavy row would leave no other.
        heavy = np.quantile(self.weights[self.weights > 0], 0.9)
        return np.flatnonzero(
            np.random.default_rng(0).random(len(self.weights)) * heavy < self.weights
        )

    def weighted_losses(self, predictions: Floats) -> Floats:
        """From predictions (rows, outputs) to (rows,)."""
        return np.asarray(self.weights * self.losses(predictions))

    def losses(self, predictions: Floats) -> Floats:
        """From predictions (rows, outputs, ...) to losses (rows, ...), without the weights."""
        values = self.values.reshape(self.values.shape + (1,) * (predictions.ndim - 2))
        if self.are_classes:
            return np.asarray(-(values * np.log(np.maximum(predictions, TINY))).sum(axis=1))
        return np.asarray(self.loss(values, predictions).sum(axis=1))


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
