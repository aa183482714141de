"""A deep probabilistic circuit as a density over a table."""

from collections.abc import Hashable, Sequence
from functools import partial

import numpy as np

from hiddenwood.density.circuit import CircuitDensity
from hiddenwood.density.circuit_learning import chow_liu, em_step, from_mixture
from hiddenwood.density.encoding import Bins
from hiddenwood.errors import check_count
from hiddenwood_adapters.densities.base import LearnedDensity, Training
from hiddenwood_adapters.densities.mixture import BANDWIDTH, tune
from hiddenwood_adapters.randomness import Seed

_ROWS_A_STATE = 20
_PATIENCE = 3


class Circuit(LearnedDensity):
    """A hidden Chow-Liu tree, with structure and parameters learned from incomplete rows.

    On wide tables it is usually a better density than `Mixture`. Expected prediction under it is
    exact too, but much slower.

    Parameters
    ----------
    n_states : int
        Of each hidden node. A small table gets fewer.
    max_iter : int
        The most EM steps. Held-out rows decide when to stop.
    n_bins, categorical, max_rows, random_state
        As for `Mixture`.

    Examples
    --------
    >>> X = [[1.0, 10.0, 5.0], [2.0, 20.0, 5.0]] * 50
    >>> likely, unlikely = Circuit(random_state=0).fit(X).score_samples([[1, 10, 5], [1, 20, 5]])
    >>> bool(likely > unlikely + 2)
    True
    """

    def __init__(
        self,
        *,
        n_states: int = 32,
        max_iter: int = 40,
        n_bins: int = 64,
        categorical: Sequence[Hashable] | None = None,
        max_rows: int | None = 50_000,
        random_state: Seed = None,
    ) -> None:
        self.n_states = n_states
        self.max_iter = max_iter
        self.n_bins = n_bins
        self.categorical = categorical
        self.max_rows = max_rows
        self.random_state = random_state

    def _learn(
        self, bins: Sequence[Bins], training: Training, rng: np.random.Generator
    ) -> CircuitDensity:
        size = min(
            check_count("n_states", self.n_states), max(4, len(training.pilot) // _ROWS_A_STATE)
        )
        rows, held_out = training.split(rng)
        prior, mixture = tune(bins, rows, held_out, size, rng)
        step = partial(em_step, bandwidth=BANDWIDTH, prior=prior)
        best = circuit = from_mixture(mixture, *chow_liu(bins, training.pilot))
        scores = [-np.inf]
        for _ in range(check_count("max_iter", self.max_iter)):
            circuit = step(circuit, rows)
            scores.append(circuit.log_likelihood(held_out if len(held_out) else rows).sum())
            if scores[-1] == max(scores):
                best = circuit
            elif len(scores) - np.argmax(scores) > _PATIENCE:
                break
        return step(step(best, training.rows), training.rows)
