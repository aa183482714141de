"""A posterior over a wiring's tables, held as draws."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from hiddenwood.arrays import Floats, Ints, batches
from hiddenwood.causal.bayes_net import BayesNet, input_messages, rows_a_pass
from hiddenwood.causal.fit.em import Fits, fit_em
from hiddenwood.causal.inference.compiled_counts import CompiledCounts
from hiddenwood.causal.inference.passes import Pass
from hiddenwood.causal.model.observations import Observations
from hiddenwood.causal.model.wiring import Wiring

_STEPS_TO_THE_MEAN = 150
_ANCHOR = 1e-6  # of one setting: too little to move a row that any setting reaches


@dataclass(frozen=True)
class Draws:
    wiring: Wiring
    tables: Sequence[Floats]  # for each gate: (chains, draws, table rows, states)
    priors: Sequence[Floats]  # for a gap in a setting

    def predictions(self, settings: Ints) -> Iterator[Floats]:
        """For one part of the settings after another: (chains, draws, rows, target states)."""
        n_chains, n_draws = self.tables[0].shape[:2]
        for part in batches(len(settings), rows_a_pass(self.wiring) // (n_chains * n_draws) + 1):
            inputs = input_messages(self.wiring, settings[part], self.priors)
            yield Pass(self.wiring, self.tables, inputs).target.mT

    def mean(self, settings: Ints) -> Floats:
        return np.concatenate([each.mean(axis=(0, 1)) for each in self.predictions(settings)])

    def interval(self, settings: Ints, level: float) -> tuple[Floats, Floats]:
        bounds = [central(each, level) for each in self.predictions(settings)]
        low, high = np.concatenate(bounds, axis=1)
        return low, high

    def nearest_tree(self, settings: Ints) -> BayesNet:
        """The tables whose predictions at `settings` come closest to the mean's.

        The mean of the tables would not do: chains may label or stretch a hidden node differently.
        A row that no setting reaches, as most of a wide gate's, keeps its mean in one chain.
        """
        data = Observations(settings, self.mean(settings))
        starts = [table.mean(axis=1) for table in self.tables]
        counted = CompiledCounts(self.wiring, data)

        def anchored(tables: Sequence[Floats]) -> Fits:
            found = counted(tables)
            pairs = zip(found.tables, starts, strict=True)
            return Fits([counts + _ANCHOR * start for counts, start in pairs], found.scores)

        fits = fit_em(
            self.wiring, starts, data, smoothing=0, max_iter=_STEPS_TO_THE_MEAN, count=anchored
        )
        return BayesNet.of(self.wiring, fits.best()).with_priors(self.priors)

    def disagreement(self, settings: Ints) -> float:
        """Gelman and Rubin's R, of predictions and on half chains. It is near 1 if they agree."""
        within, overall = 1e-300, 1e-300
        for each in self.predictions(settings):
            halves = np.concatenate([each[:, : (half := each.shape[1] // 2)], each[:, -half:]])
            within += halves.var(axis=1, ddof=1).mean(axis=0).sum()
            overall += halves.var(axis=(0, 1), ddof=1).sum()
        return float(np.sqrt(overall / within))


def central(drawn: Floats, level: float) -> Floats:
    """The lower and upper bounds of (chains, draws, ...)."""
    return np.asarray(np.quantile(drawn, [(1 - level) / 2, (1 + level) / 2], axis=(0, 1)))
