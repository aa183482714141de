"""Expectation maximisation (EM) for the tables, on a batch of fits at once.

Steps are over-relaxed (Salakhutdinov and Roweis, "Adaptive Overrelaxed Bound Optimization
Methods", 2003): a fit lengthens its step while that helps, and falls back when it does not.
"""

from collections.abc import Callable, Sequence
from itertools import combinations
from typing import TypeAlias

import numpy as np

from hiddenwood.arrays import Bools, Floats
from hiddenwood.causal.inference.counts import Fits, expected_counts
from hiddenwood.causal.model.likelihood import TINY
from hiddenwood.causal.model.observations import Observations
from hiddenwood.causal.model.wiring import Wiring
from hiddenwood.causal.orientation import relabelled

# From a batch of tables to their expected counts and log-likelihoods, on some data.
EStep: TypeAlias = Callable[[Sequence[Floats]], Fits]

# The counts added to each entry when the outcomes are exact probabilities, and not noisy states.
EXACT_SMOOTHING = 1e-4
_STEP_GROWTH, _LONGEST_STEP = 1.5, 50.0  # in plain EM steps


def random_tables(wiring: Wiring, n_fits: int, rng: np.random.Generator) -> list[Floats]:
    """Starts for EM, with rather decisive rows, since uniform tables are a saddle point."""
    draws = [rng.dirichlet(np.full(k, 0.5), (n_fits, n_rows)) for n_rows, k in wiring.table_shapes]
    return [_normalised(table + 0.02) for table in draws]


def fit_em(
    e_step: EStep,
    starts: Sequence[Floats],
    *,
    smoothing: float,
    max_iter: int,
    tolerance: float = 1e-8,
) -> Fits:
    """The mode of the posterior from each start, with `smoothing` added to every entry's count.

    `starts` has (fits, table rows, states) for each gate. The work ends once no fit gains more
    than `tolerance` for each outcome.
    """
    n_fits = len(starts[0])
    accepted = Fits(list(starts), np.full(n_fits, -np.inf))
    candidate, plain_step = list(starts), list(starts)
    length = np.ones(n_fits)
    for _ in range(max_iter):
        counts = e_step(candidate)
        scores = counts.scores + smoothing * sum(np.log(t).sum(axis=(1, 2)) for t in candidate)
        gain = scores - accepted.scores
        is_better = gain >= 0
        plain_step = _where(
            is_better, [_normalised(c + smoothing) for c in counts.tables], plain_step
        )
        tables = _where(is_better, candidate, accepted.tables)
        accepted = Fits(tables, np.maximum(scores, accepted.scores))
        n_outcomes = counts.tables[-1].sum(axis=(1, 2))
        if (np.abs(gain) <= tolerance * n_outcomes).all():
            break
        length = np.where(is_better, np.minimum(length * _STEP_GROWTH, _LONGEST_STEP), 1.0)
        candidate = [_extrapolated(*pair, length) for pair in zip(tables, plain_step, strict=True)]
    return accepted


def matched_to_measurements(
    wiring: Wiring, tables: Sequence[Floats], data: Observations
) -> list[Floats]:
    """Each fit, with the states of its measured nodes swapped wherever that suits the data better.

    Many outcomes can settle a node's table before a few measurements have settled its labels, and
    no small step swaps two labels.
    """
    tables = list(tables)
    for node in data.measured(wiring):
        for pair in combinations(range(wiring.n_states[node]), 2):
            order = np.arange(wiring.n_states[node])
            order[list(pair)] = pair[::-1]
            swapped = relabelled(wiring, tables, node, order)
            before, after = (expected_counts(wiring, data, t).scores for t in (tables, swapped))
            tables = _where(after > before, swapped, tables)
    return tables


def _extrapolated(old: Floats, new: Floats, length: Floats) -> Floats:
    """The step from `old` to `new`, made `length` times as long on the scale of logarithms."""
    further = (length[:, None, None] - 1) * np.log(new / old)
    return _normalised(new * np.exp(np.clip(further, -3, 3)))


def _normalised(counts: Floats) -> Floats:
    rows: Floats = (counts + TINY) / (counts + TINY).sum(axis=-1, keepdims=True)
    return rows


def _where(chosen: Bools, these: Sequence[Floats], those: Sequence[Floats]) -> list[Floats]:
    """For each fit, the tables from `these` if it is chosen, and else from `those`."""
    return [np.where(chosen[:, None, None], *pair) for pair in zip(these, those, strict=True)]
