"""The E step of EM: how often each entry of each table was used, in expectation.

The likelihood is linear in each table. So an entry's expected count is the entry times the
derivative of the log-likelihood in it (Darwiche, "A Differential Approach to Inference in Bayesian
Networks", 2003).
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from hiddenwood.arrays import Floats
from hiddenwood.causal.inference.passes import Pass, row_batches
from hiddenwood.causal.model import likelihood
from hiddenwood.causal.model.observations import Observations
from hiddenwood.causal.model.wiring import Wiring


@dataclass(frozen=True)
class Fits:
    """A batch of models, or their expected counts, each with its score."""

    tables: list[Floats]  # for each gate: (fits, table rows, states)
    scores: Floats  # (fits,): log-likelihoods, or log posteriors

    def best(self) -> list[Floats]:
        return [table[self.scores.argmax()] for table in self.tables]


def expected_counts(wiring: Wiring, data: Observations, tables: Sequence[Floats]) -> Fits:
    """The expected counts under a batch of models, and the log-likelihood of each."""
    gradients = [np.zeros_like(table) for table in tables]
    scores = np.zeros(len(tables[0]))
    for rows in row_batches(wiring, data.counts.shape[-2], len(scores)):
        outcomes = data.counts[..., rows, :].mT
        passed = Pass(wiring, tables, data.messages(wiring, rows))
        scores += likelihood.log_likelihood(passed.target, outcomes)
        for gradient in passed.gradients(likelihood.gradient(passed.target, outcomes)):
            gradients[gradient.node - wiring.n_inputs] += gradient.summed()
    return Fits([*map(np.multiply, tables, gradients)], scores)
