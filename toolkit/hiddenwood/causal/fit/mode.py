"""A study's quick fit: the mode of the posterior, under a Dirichlet prior on each table row.

It steers the design, and the tests of the wiring start from it. Predictions come from
`posterior.py`, which has a better prior.
"""

import numpy as np

from hiddenwood.arrays import Floats
from hiddenwood.causal.bayes_net import BayesNet
from hiddenwood.causal.fit.em import fit_em, matched_to_measurements, random_tables
from hiddenwood.causal.inference.compiled_counts import CompiledCounts
from hiddenwood.causal.model.observations import Observations
from hiddenwood.causal.model.wiring import Wiring

CONCENTRATION = 0.2  # Below 1, the prior expects gates to be rather decisive.
_STARTS = 8
_EM_STEPS = (120, 50)  # for each generation of starts


def fit_mode(
    wiring: Wiring, trials: Observations, last: BayesNet | None, rng: np.random.Generator
) -> BayesNet:
    """The posterior's mode over the logits of the table rows.

    The likelihood has local optima. So EM first runs from random starts and from the `last` fit,
    and then from copies of the best, each with a part drawn afresh.
    """
    e_step, best = CompiledCounts(wiring, trials), list(last.gate_tables) if last else []
    for n_copies, n_steps in zip((1, _STARTS), _EM_STEPS, strict=True):
        starts = random_tables(wiring, _STARTS, rng)
        for start in range(n_copies if best else 0):
            _copy_into(starts, start, best, wiring, rng)
        # Under the full prior, a start that has yet to find the signal would sink to uniform rows.
        explored = fit_em(e_step, starts, smoothing=CONCENTRATION / 4, max_iter=n_steps)
        starts = matched_to_measurements(wiring, explored.tables, trials)
        best = fit_em(e_step, starts, smoothing=CONCENTRATION, max_iter=n_steps // 4).best()
    # The winner alone is cheap to take all the way, which matters once trials are very many.
    starts = [table[None] for table in best]
    fits = fit_em(e_step, starts, smoothing=CONCENTRATION, max_iter=sum(_EM_STEPS))
    return BayesNet.of(wiring, fits.best())


def _copy_into(
    starts: list[Floats], start: int, best: list[Floats], wiring: Wiring, rng: np.random.Generator
) -> None:
    """Overwrite one of the random `starts` with the tables of `best`, in place.

    Start 0 becomes an exact copy. In any other, one gate and its parents keep their random tables.
    """
    gate = int(rng.choice(wiring.gates))
    stays_random = {gate, *wiring.parents[gate]} if start else set()
    for node, tables, table in zip(wiring.gates, starts, best, strict=True):
        if node not in stays_random:
            tables[start] = table
