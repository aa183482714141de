"""How the size of a model's errors changes with its prediction, as it does for counts and prices.

The curve joins the mean absolute errors of groups of rows with like predictions. Cross-validation
chooses the number of groups, by the pinball loss of the bounds that the curve would give. One group
gives a flat curve.
"""

from dataclasses import dataclass, field

import numpy as np

from hiddenwood.arrays import Floats
from hiddenwood.missing.selection import FEWEST_ROWS, FOLDS

USUAL_LEVEL = 0.9  # the default of an interval, at which calibration is tuned
_GROUPS = (1, 2, 3, 5, 10, 20)  # the numbers that are tried, each about twice the last
# The model may happen to be exact on a whole group. This floor keeps its intervals from vanishing.
_LEAST_SCALE = 0.02


@dataclass(frozen=True)
class ErrorScale:
    """A piecewise linear curve from a prediction to its error's size, over that of all rows."""

    predictions: Floats = field(default_factory=lambda: np.zeros(1))  # (knots,), rising
    scales: Floats = field(default_factory=lambda: np.ones(1))  # (knots,)

    def __call__(self, predictions: Floats) -> Floats:
        """Past an end, the curve goes on along its last stretch if that rises, and is else flat."""
        scales = np.interp(predictions, self.predictions, self.scales)
        if len(self.scales) > 1:
            slopes = np.diff(self.scales) / np.diff(self.predictions)
            scales += min(slopes[0], 0) * np.minimum(predictions - self.predictions[0], 0)
            scales += max(slopes[-1], 0) * np.maximum(predictions - self.predictions[-1], 0)
        return np.asarray(scales)


@dataclass(frozen=True)
class FittedScale:
    """The curve of all rows, and for each fold of the rows, the curve that did not see it."""

    curve: ErrorScale
    without_fold: list[ErrorScale]

    @classmethod
    def of(cls, predictions: Floats, errors: Floats) -> "FittedScale":
        """`predictions` and `errors` are (rows,), in a random order, since folds go by position."""
        overall = np.abs(errors).mean()
        if not overall:
            return cls(ErrorScale(), [ErrorScale()] * FOLDS)
        sizes, fold = np.abs(errors) / overall, np.arange(len(errors)) % FOLDS

        def fitted(n_groups: int) -> FittedScale:
            others = (fold != each for each in range(FOLDS))
            curves = [_curve(predictions[own], sizes[own], n_groups) for own in others]
            return cls(_curve(predictions, sizes, n_groups), curves)

        def loss(candidate: FittedScale) -> float:
            scales = candidate.held_out(predictions)
            excess = sizes - scales * np.quantile(sizes / scales, USUAL_LEVEL)
            return float((excess * (USUAL_LEVEL - (excess < 0))).mean())

        most = max(1, len(errors) // FEWEST_ROWS)
        return min((fitted(n_groups) for n_groups in _GROUPS if n_groups <= most), key=loss)

    def held_out(self, predictions: Floats) -> Floats:
        """For predictions (..., rows) of the fitted rows, scales that did not see their errors."""
        scales = np.empty(predictions.shape)
        for fold, curve in enumerate(self.without_fold):
            scales[..., fold::FOLDS] = curve(predictions[..., fold::FOLDS])
        return scales


def _curve(predictions: Floats, sizes: Floats, n_groups: int) -> ErrorScale:
    """A knot for each group of equally many rows: its mean prediction and mean error size."""
    if n_groups == 1:
        return ErrorScale()
    borders = np.quantile(predictions, np.arange(1, n_groups) / n_groups)
    # Equal predictions may leave a group empty, so the groups are numbered again.
    _, group = np.unique(np.searchsorted(borders, predictions), return_inverse=True)
    counts = np.bincount(group)
    scales = np.maximum(np.bincount(group, sizes) / counts, _LEAST_SCALE)
    centres, firsts = np.unique(np.bincount(group, predictions) / counts, return_index=True)
    return ErrorScale(centres, scales[firsts])
