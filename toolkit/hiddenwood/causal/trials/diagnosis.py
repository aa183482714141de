"""Whether trials contradict the wiring, and how many more a wanted error needs."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.stats import chi2

from hiddenwood.arrays import Ints
from hiddenwood.causal import logits as lg
from hiddenwood.causal.observations import Observations
from hiddenwood.causal.trials.posterior import Posterior, information

_MOST_TESTED_ENTRIES = 2**23
_MOST_TRIALS = 1e10


@dataclass(frozen=True)
class Contradiction:
    """The strongest sign that a gate's table depends on an input that is not its parent."""

    p_value: float  # corrected for the number of tests
    input: int
    gate: int


def contradiction(posterior: Posterior, trials: Observations) -> Contradiction | None:
    """Score tests of every such dependence, allowing for what the fit can absorb.

    An input that acts through a second branch shows this way, and so does a hidden node that has
    too few states to carry what its inputs do.
    """
    tree, wiring = posterior.tree, posterior.tree.wiring
    most = _MOST_TESTED_ENTRIES // (lg.n_logits(wiring) * wiring.n_states[-1])
    kept = np.random.default_rng(0).permutation(len(trials.settings))[:most]
    settings, counts = trials.settings[kept], trials.counts[kept]
    predicted, slopes = lg.jacobian(tree, settings)
    vectors = lg.whitened(predicted, slopes) * np.sqrt(counts.sum(axis=1))[:, None, None]
    by_outcome = slopes / predicted[:, :, None]
    surprises = by_outcome * np.sqrt(counts)[:, :, None]
    scores = np.einsum("rs,rsp->rp", counts, by_outcome)
    overall = posterior.covariance @ scores.sum(axis=0)

    tests = []
    for input_ in range(wiring.n_inputs):
        for state in range(1, wiring.n_states[input_]):
            rows = settings[:, input_] == state
            expected, seen = (v[rows].reshape(-1, v.shape[2]) for v in (vectors, surprises))
            shared = expected.T @ expected
            score = scores[rows].sum(axis=0) - shared @ overall
            left = shared - shared @ posterior.covariance @ shared
            for gate, block in lg.blocks(wiring).items():
                if input_ in wiring.parents[gate] or block.start == block.stop:
                    continue
                # Rare outcomes make the score's tails heavy. Its observed size guards against that.
                variance = left[block, block] + seen[:, block].T @ seen[:, block] / 4
                statistic = score[block] @ np.linalg.solve(
                    variance + 0.1 * np.eye(len(variance)), score[block]
                )
                tests.append((statistic, len(variance), input_, gate))
    if not tests:
        return None
    statistics, freedom, inputs, gates = np.array(tests).T
    p_values = chi2.sf(statistics, freedom)
    worst = np.lexsort((-statistics, p_values))[0]
    return Contradiction(
        min(1.0, p_values[worst] * len(tests)), int(inputs[worst]), int(gates[worst])
    )


def trials_needed(
    posterior: Posterior, n_told: int, served: Ints, runnable: Ints, wanted: float
) -> int | None:
    """About how many more trials bring the expected error down to `wanted`; None if none do.

    Future trials are taken to inform as a mix of the past ones and the `runnable` settings do.
    """
    a_trial = information(posterior.tree, runnable, np.full(len(runnable), 1 / len(runnable)))
    a_trial = 0.1 * a_trial + 0.9 * posterior.information / n_told

    def suffices(n_more: float) -> bool:
        later = Posterior(posterior.tree, posterior.information + n_more * a_trial)
        return later.expected_error(served) <= wanted

    if suffices(0):
        return 0
    if not suffices(_MOST_TRIALS):
        return None
    low, high = 1.0, _MOST_TRIALS
    while high > 1.02 * low:
        middle = math.sqrt(low * high)
        low, high = (low, middle) if suffices(middle) else (middle, high)
    return int(float(f"{math.ceil(high):.2g}"))
