"""The standardised residuals of a fit, and the linear model in which they are tested.

Near the mode, fitting the tables is a ridge regression of the `whitened` outcomes on their
derivatives. A test must discount the part of its statistic that this regression could absorb. With
k target states, each setting has k - 1 residuals, one for each yes-or-no *question* into which
`whitened` splits the outcome. It scales them to be uncorrelated and of unit variance.
"""

from functools import cached_property

import numpy as np
from scipy.linalg import cho_solve

from hiddenwood.arrays import Floats
from hiddenwood.causal.bayes_net import BayesNet
from hiddenwood.causal.fit.information import jacobian
from hiddenwood.causal.fit.laplace import Laplace
from hiddenwood.causal.model.likelihood import log_odds_slopes, whitened
from hiddenwood.causal.model.observations import Observations

MOST_ENTRIES = 2**23  # of one matrix, which is 64 MB. Beyond that, a sample of the rows is tested.


class Residuals:
    """The outcomes' residuals at the `mode`. Measurements of hidden nodes play no part."""

    def __init__(self, mode: BayesNet, trials: Observations) -> None:
        self.wiring = wiring = mode.wiring
        most_rows = MOST_ENTRIES // (wiring.n_parameters * wiring.n_states[-1])
        self.rows = np.random.default_rng(0).permutation(len(trials.settings))[:most_rows]
        self.counts, settings = trials.counts[self.rows], trials.settings[self.rows]
        mode = mode.with_priors(trials.priors or mode.priors)
        self.predicted, derivatives = jacobian(mode, settings[:, : wiring.n_inputs])
        roots = np.sqrt(self.counts.sum(axis=1))[:, None]

        # The regression's design matrix is (rows, questions, parameters). So is `influence`,
        # which says how far each residual moves each parameter.
        self.design = whitened(self.predicted, derivatives) * roots[:, :, None]
        flat = self.design.reshape(-1, wiring.n_parameters)
        root = Laplace(mode, flat.T @ flat).root
        self.influence = cho_solve((root, True), flat.T).T.reshape(self.design.shape)
        raw = whitened(self.predicted, self.counts[:, :, None]) / roots[:, :, None]
        self.values = self.unabsorbed(raw)[:, :, 0]  # (rows, questions)
        # A change of 1 in a question's log odds would move its residual by this much.
        self.log_odds = roots * log_odds_slopes(self.predicted)

        # There is an indicator column for each state of an input but its first.
        columns = [(n, s) for n, count in enumerate(wiring.input_states) for s in range(1, count)]
        self.indicated, states = np.array(columns, dtype=int).reshape(-1, 2).T
        self.indicators = 1.0 * (settings[:, self.indicated] == states)

    def unabsorbed(self, features: Floats) -> Floats:
        """What the regression leaves of some features, (rows, questions, columns)."""
        coefficients = np.tensordot(self.design, features, axes=((0, 1), (0, 1)))
        return np.asarray(features - np.tensordot(self.influence, coefficients, axes=1))

    @cached_property
    def observed_variances(self) -> Floats:
        """(rows, questions): the mean square of the residuals, taken one outcome at a time.

        In theory it is 1. Where a rare outcome came, it is far larger, and tests that allow for
        that raise fewer false alarms.
        """
        n_rows, n_states = self.counts.shape
        each_outcome = np.broadcast_to(np.eye(n_states), (n_rows, n_states, n_states))
        shares = self.counts / self.counts.sum(axis=1, keepdims=True)
        squares: Floats = whitened(self.predicted, each_outcome) ** 2 @ shares[:, :, None]
        return squares[:, :, 0]
