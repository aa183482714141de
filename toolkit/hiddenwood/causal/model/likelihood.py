"""How outcomes scatter around the target's distribution. Every fit takes its likelihood from here.

Outcomes are counts of the target's states, so the likelihood is the multinomial. Its compiled twin
is `_multinomial` in `inference/compiled_counts.py`.
"""

from typing import Any

import numpy as np

from hiddenwood.arrays import Floats

TINY = 1e-300  # Added to a probability, it keeps the logarithm finite.


def log_likelihood(predicted: Any, counts: Any, log: Any = np.log, tiny: float = TINY) -> Any:
    """The multinomial log-likelihood, less its constant, summed over states and rows.

    Those are the last two axes of `predicted` and `counts`. With torch's `log`, it takes tensors.
    """
    return (counts * log(predicted + tiny)).sum(axis=(-2, -1))


def gradient(predicted: Floats, counts: Floats) -> Floats:
    """The derivative of `log_likelihood` in each predicted probability."""
    slopes: Floats = counts / (predicted + TINY)
    return slopes


def whitened(predicted: Floats, changes: Floats) -> Floats:
    """Changes in the probabilities, in standard deviations of one outcome.

    `predicted` is (rows, states), `changes` is (rows, states, columns), and the result is
    (rows, states - 1, columns). An outcome answers a series of yes-or-no *questions*: is it this
    state, given that it is no earlier one? The answers are uncorrelated. So where the changes are
    derivatives, the outer products of the result sum to the Fisher information of one trial.
    """
    yes, no = predicted[:, :-1, None], _tail_sums(predicted)[:, 1:, None]
    contrast = changes[:, :-1] * no - _tail_sums(changes)[:, 1:] * yes
    scaled: Floats = contrast / np.sqrt(yes * no * (yes + no))
    return scaled


def log_odds_slopes(predicted: Floats) -> Floats:
    """How far each `whitened` question moves when its log odds do: (rows, states - 1)."""
    tails = _tail_sums(predicted)
    slopes: Floats = np.sqrt(predicted[:, :-1] * tails[:, 1:] / tails[:, :-1])
    return slopes


def _tail_sums(by_state: Floats) -> Floats:
    """For each state on axis 1, the sum over that state and all later ones."""
    sums: Floats = by_state[:, ::-1].cumsum(axis=1)[:, ::-1]
    return sums
