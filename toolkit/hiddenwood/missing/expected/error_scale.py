"""How the size of a model's errors changes with its prediction, as it does for counts and prices.

The curve joins the mean absolute errors of groups of rows with like predictions. Cross-validation
chooses the number of groups, by the pinball loss of the bounds that the curve would give. One group
gives a flat curve.
"""

from dataclasses import dataclass, field

import numpy as np

from hiddenwood.arrays import Floats

_GROUPS = (1, 2, 3, 5, 10, 20)  # that are tried
_FEWEST_IN_A_GROUP, _FOLDS = 15, 5
_LEVEL = 0.9  # of those bounds: the default of an interval
_LEAST_SCALE = 0.02  # for a group on which the model happens to be exact


@dataclass(frozen=True)
class ErrorScale:
    """Relative to the errors of all rows."""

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
        """The rows must be in a random order."""
        if not (overall := np.abs(errors).mean()):
            return cls(ErrorScale(), [ErrorScale()] * _FOLDS)
        sizes, fold = np.abs(errors) / overall, np.arange(len(errors)) % _FOLDS

        def fitted(n_groups: int) -> FittedScale:
            others = (fold != each for each in range(_FOLDS))
            curves = [_curve(predictions[own], sizes[own], n_groups) for own in others]
            return cls(_curve(predictions, sizes, n_groups), curves)

        def loss(candidate: FittedScale) -> float:
            scales = candidate.held_out(predictions)
            excess = sizes - scales * np.quantile(sizes / scales, _LEVEL)
            return float((excess * (_LEVEL - (excess < 0))).mean())

        most = max(1, len(errors) // _FEWEST_IN_A_GROUP)
        return min((fitted(n_groups) for n_groups in _GROUPS if n_groups <= most), key=loss)

    def held_out(self, predictions: Floats) -> Floats:
        """For predictions (..., rows) of the fitted rows, scales that did not see their errors."""
        scales = np.empty(predictions.shape)
        for fold, curve in enumerate(self.without_fold):
            scales[..., fold::_FOLDS] = curve(predictions[..., fold::_FOLDS])
        return scales


def _curve(predictions: Floats, sizes: Floats, n_groups: int) -> ErrorScale:
    if n_groups == 1:
        return ErrorScale()
    borders = np.quantile(predictions, np.arange(1, n_groups) / n_groups)
    group = np.unique(np.searchsorted(borders, predictions), return_inverse=True)[1]
    counts = np.bincount(group)
    scales = np.maximum(np.bincount(group, sizes) / counts, _LEAST_SCALE)
    centres, firsts = np.unique(np.bincount(group, predictions) / counts, return_index=True)
    return ErrorScale(centres, scales[firsts])
