"""The Laplace approximation: a Gaussian over the tables' logits, centred on their mode.

A table row of k probabilities has k - 1 *parameters*: its logits, in the basis of `contrasts`.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg import cholesky, solve_triangular
from scipy.special import expit, logit, ndtri

from hiddenwood.arrays import Floats, Ints
from hiddenwood.causal.bayes_net import BayesNet
from hiddenwood.causal.fit.information import (
    contrasts,
    information,
    jacobian,
    jacobian_batches,
    logit_slopes,
    parameter_slices,
)
from hiddenwood.causal.fit.mode import CONCENTRATION
from hiddenwood.causal.model.observations import Observations

# The prior's curvature fades for extreme rows. This keeps a logit's deviation near 3 at most.
_LEAST_PRECISION = 0.1


@dataclass(frozen=True)
class Laplace:
    """The Laplace approximation: a normal distribution around the posterior's mode."""

    mode: BayesNet
    information: Floats  # the trials' Fisher information: (parameters, parameters)

    @classmethod
    def at(cls, mode: BayesNet, trials: Observations) -> "Laplace":
        return cls(mode, information(mode, trials))

    @cached_property
    def precision(self) -> Floats:
        """The trials' information, plus the curvature of the Dirichlet prior."""
        precision = self.information + _LEAST_PRECISION * np.eye(len(self.information))
        parts = parameter_slices(self.mode.wiring)
        for table, part in zip(self.mode.gate_tables, parts, strict=True):
            n_states = table.shape[1]
            # Each table row adds a block on the diagonal: (table rows, states - 1, states - 1).
            by_row = CONCENTRATION * n_states * contrasts(n_states).T @ logit_slopes(table)
            places = np.arange(part.start, part.stop).reshape(by_row.shape[:2])
            precision[places[:, :, None], places[:, None, :]] += by_row
        # After very many trials, rounding could outweigh the prior and break the factorisation.
        precision[np.diag_indices_from(precision)] *= 1 + 1e-11
        return precision

    @cached_property
    def root(self) -> Floats:
        """The lower Cholesky factor of the precision."""
        return np.asarray(cholesky(self.precision, lower=True, check_finite=False))

    def deviations(self, settings: Ints) -> Floats:
        """Each predicted probability's standard deviation, by the delta method."""
        parts = []
        for rows in jacobian_batches(self.mode.wiring, len(settings)):
            _, derivatives = jacobian(self.mode, settings[rows])
            flat = derivatives.reshape(-1, derivatives.shape[2])
            scaled = solve_triangular(self.root, flat.T, lower=True, check_finite=False)
            parts.append(np.linalg.norm(scaled, axis=0).reshape(derivatives.shape[:2]))
        return np.concatenate(parts)

    def interval(self, settings: Ints, level: float) -> tuple[Floats, Floats]:
        """A normal interval for each probability's logit, so that it stays between 0 and 1."""
        centre = np.clip(self.mode.predict(settings), 1e-15, 1 - 1e-15)
        reach = ndtri((1 + level) / 2) * self.deviations(settings) / (centre * (1 - centre))
        return expit(logit(centre) - reach), expit(logit(centre) + reach)

    def expected_error(self, settings: Ints) -> float:
        """The expected mean total variation between the mode and the truth."""
        predicted = self.mode.predict(settings)
        # A probability whose mean is p cannot have a variance above p (1 - p).
        deviations = np.minimum(self.deviations(settings), np.sqrt(predicted * (1 - predicted)))
        mean_absolute_errors = np.sqrt(2 / np.pi) * deviations  # as for any normal distribution
        return float(mean_absolute_errors.sum(axis=1).mean() / 2)
