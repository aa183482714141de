"""From margins to predictions. Margins lie along axis 1; further axes are carried along."""

from collections.abc import Callable

import numpy as np

from hiddenwood.arrays import Floats


def _sigmoid(margins: Floats) -> Floats:
    """The two classes' probabilities, each accurate when it is tiny."""
    odds = np.exp(np.clip(margins, -700, 700))
    first = 1 / (1 + odds)
    return np.concatenate([first, odds * first], axis=1)


def _softmax(margins: Floats) -> Floats:
    odds = np.exp(margins - margins.max(axis=1, keepdims=True))
    probabilities: Floats = odds / odds.sum(axis=1, keepdims=True)
    return probabilities


LINKS: dict[str, Callable[[Floats], Floats]] = {
    "identity": lambda margins: margins,
    "exp": np.exp,
    "logistic": lambda margins: _sigmoid(margins)[:, 1:],  # regression on a share
    "sigmoid": _sigmoid,
    "softmax": _softmax,
}
