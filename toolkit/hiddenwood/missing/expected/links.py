"""Links: from a forest's margins, which are sums of leaves, to its predictions, and back.

Arrays are (rows, margins, ...) and (rows, outputs, ...). Further axes are carried along.
"""

from collections.abc import Callable

import numpy as np

from hiddenwood.arrays import Floats

_LEAST_STEP = 1e-6  # between two of XGBoost's expectiles, as its own code has it
TINY = 1e-12  # stands in for 0 under a logarithm or in a divisor
RISING = ("sorted", "stacked")  # the links of several quantiles or expectiles
# Under these links an offset can be applied to a mean, or taken off an outcome, after the fact.
SEPARABLE = ("identity", "exp")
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
    steps = np.concatenate([margins[:, :1], np.logaddexp(0, margins[:, 1:]) + _LEAST_STEP], axis=1)
    return steps.cumsum(axis=1)


def _log(outputs: Floats) -> Floats:
    return np.asarray(np.log(np.maximum(outputs, TINY)))


def _unstacked(outputs: Floats) -> Floats:
    """The inverse of `_stacked`. That of its softplus is written so as not to overflow."""
    steps = np.maximum(np.diff(outputs, axis=1) - _LEAST_STEP, TINY)
    return np.concatenate([outputs[:, :1], steps + np.log(-np.expm1(-steps))], axis=1)


LINKS: dict[str, Callable[[Floats], Floats]] = {
    "identity": lambda margins: margins,
    "exp": np.exp,
    "logistic": lambda margins: _sigmoid(margins)[:, 1:],  # regression on a share
    "sigmoid": _sigmoid,
    "softmax": _softmax,
    "sorted": lambda margins: np.sort(margins, axis=1),  # XGBoost's several quantiles
    "stacked": _stacked,  # XGBoost's several expectiles
}
# From predictions back to margins. Those of several classes get a mean of 0.
INVERSE_LINKS: dict[str, Callable[[Floats], Floats]] = {
    "identity": lambda outputs: outputs,
    "exp": _log,
    "logistic": lambda shares: _log(shares) - _log(1 - shares),
    "sigmoid": lambda chances: np.diff(_log(chances), axis=1),
    "softmax": lambda chances: _log(chances) - _log(chances).mean(axis=1, keepdims=True),
    "sorted": lambda outputs: outputs,
    "stacked": _unstacked,
}


def shifted(link: str, outputs: Floats, offsets: Floats) -> Floats:
    """The outputs (rows, outputs, ...), if each row's offset is added to its margins.

    >>> shifted("exp", np.array([[3.0]]), np.log([2])).tolist()
    [[6.0]]
    """
    offsets = offsets.reshape(-1, *[1] * (outputs.ndim - 1))
    if link == "exp":  # An outcome may be 0, which has no log.
        return np.asarray(outputs * np.exp(offsets))
    return LINKS[link](INVERSE_LINKS[link](outputs) + offsets)
