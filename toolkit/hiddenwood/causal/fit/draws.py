"""A posterior over the tables, held as draws from several Markov chains."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from hiddenwood.arrays import Floats, Ints
from hiddenwood.causal.bayes_net import BayesNet
from hiddenwood.causal.fit.em import fit_em
from hiddenwood.causal.inference.compiled_counts import CompiledCounts
from hiddenwood.causal.inference.counts import Fits
from hiddenwood.causal.inference.passes import Pass, row_batches
from hiddenwood.causal.model.observations import Observations, input_messages
from hiddenwood.causal.model.wiring import Wiring

_STEPS_TO_THE_MEAN = 150
# This pseudo-count holds a table row at its start. It is too small to move a row that has data.
_ANCHOR = 1e-6


@dataclass(frozen=True)
class Draws:
    """Tables that were drawn from the posterior, and the predictions that they give."""

    wiring: Wiring
    tables: Sequence[Floats]  # for each gate: (chains, draws, table rows, states)
    priors: Sequence[Floats]  # of the inputs, for gaps in settings

    def predictions(self, settings: Ints) -> Iterator[Floats]:
        """For one part of the settings after another: (chains, draws, rows, target states)."""
        n_chains, n_draws = self.tables[0].shape[:2]
        for rows in row_batches(self.wiring, len(settings), n_chains * n_draws):
            inputs = input_messages(self.wiring, settings[rows], self.priors)
            yield Pass(self.wiring, self.tables, inputs).target.mT

    def mean(self, settings: Ints) -> Floats:
        return np.concatenate([part.mean(axis=(0, 1)) for part in self.predictions(settings)])

    def interval(self, settings: Ints, level: float) -> Floats:
        """The lower and upper bounds on the predictions: (2, rows, target states)."""
        parts = [central_interval(part, level) for part in self.predictions(settings)]
        return np.concatenate(parts, axis=1)

    def nearest_net(self, settings: Ints) -> BayesNet:
        """The one network whose predictions at the `settings` come closest to the posterior mean.

        The mean of the tables would not do, since chains may label or stretch a hidden node
        differently. A row that no setting reaches keeps its mean in the chain that wins.
        """
        starts = [table.mean(axis=1) for table in self.tables]
        count = CompiledCounts(self.wiring, Observations(settings, self.mean(settings)))

        def e_step(tables: Sequence[Floats]) -> Fits:
            found = count(tables)
            pairs = zip(found.tables, starts, strict=True)
            return Fits([counts + _ANCHOR * start for counts, start in pairs], found.scores)

        fits = fit_em(e_step, starts, smoothing=0, max_iter=_STEPS_TO_THE_MEAN)
        return BayesNet.of(self.wiring, fits.best()).with_priors(self.priors)


def central_interval(drawn: Floats, level: float) -> Floats:
    """From (chains, draws, ...) to (2, ...): the lower and upper bounds."""
    return np.asarray(np.quantile(drawn, [(1 - level) / 2, (1 + level) / 2], axis=(0, 1)))
