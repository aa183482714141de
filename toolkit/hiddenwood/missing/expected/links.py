"""From margins to predictions. Margins lie along axis 1; further axes are carried along."""

from collections.abc import Callable

import numpy as np

from hiddenwood.arrays import Floats

LEAST_STEP = 1e-6
RISING = ("sorted", "stacked")  # the links of several quantiles or expectiles
RANGES = {"exp": (0, np.inf), "logistic": (0, 1)}  # of a prediction, by link


def _sigmoid(margins: Floats) -> Floats:
    """The two classes' probabilities, each accurate when it is tiny."""
    chances = np.empty((len(margins), 2, *margins.shape[2:]))
    first, odds = chances[:, :1], np.exp(np.clip(margins, -700, 700))
    np.divide(1, 1 + odds, out=first)
    np.multiply(odds, first, out=chances[:, 1:])
    return chances


def _softmax(margins: Floats) -> Floats:
    odds: Floats = margins - margins.max(axis=1, keepdims=True)
    np.exp(odds, out=odds)
    odds /= odds.sum(axis=1, keepdims=True)
    return odds


def _stacked(margins: Floats) -> Floats:
    """Outputs that cannot cross: each margin after the first gives a step up from the last."""
    steps = np.concatenate([margins[:, :1], np.logaddexp(0, margins[:, 1:]) + LEAST_STEP], axis=1)
    return steps.cumsum(axis=1)


LINKS: dict[str, Callable[[Floats], Floats]] = {
    "identity": lambda margins: margins,
    "exp": np.exp,
    "logistic": lambda margins: _sigmoid(margins)[:, 1:],  # regression on a share
    "sigmoid": _sigmoid,
    "softmax": _softmax,
    "sorted": lambda margins: np.sort(margins, axis=1),
    "stacked": _stacked,
}
