"""Expectation maximisation for causal trees, on a batch of fits at once.

Steps are over-relaxed (Salakhutdinov and Roweis, "Adaptive Overrelaxed Bound Optimization
Methods", 2003): a fit lengthens its step while that helps, and falls back when it does not.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from hiddenwood.arrays import Floats, batches
from hiddenwood.causal.bayes_net import rows_a_pass
from hiddenwood.causal.inference.passes import Pass
from hiddenwood.causal.model.observations import Observations
from hiddenwood.causal.model.wiring import Wiring
from hiddenwood.causal.orientation import relabelled

_TINY = 1e-300
_STEP_GROWTH, _LONGEST_STEP = 1.5, 50.0


@dataclass(frozen=True)
class Fits:
    """Each gate's table, (fits, table rows, states), and each fit's log posterior."""

    tables: list[Floats]
    scores: Floats

    def best(self) -> list[Floats]:
        return [table[self.scores.argmax()] for table in self.tables]


def random_tables(wiring: Wiring, n_fits: int, rng: np.random.Generator) -> list[Floats]:
    """Starting points. Uniform tables are a saddle point, and in a deep tree so are mild ones."""
    draws = [
        rng.dirichlet(np.full(wiring.n_states[node], 0.5), (n_fits, wiring.n_rows(node))) + 0.02
        for node in wiring.gates
    ]
    return [table / table.sum(axis=-1, keepdims=True) for table in draws]


def row_parts(wiring: Wiring, data: Observations, n_fits: int) -> list[slice]:
    return batches(data.counts.shape[-2], rows_a_pass(wiring) // n_fits + 64 * wiring.is_tree)


def expected_counts(wiring: Wiring, tables: Sequence[Floats], data: Observations) -> Fits:
    """How often each table entry was used, in expectation, and each fit's log-likelihood."""
    gradients = [np.zeros_like(table) for table in tables]
    scores = np.zeros(len(tables[0]))
    for part in row_parts(wiring, data, len(scores)):
        counts = data.counts[..., part, :].mT
        passed = Pass(wiring, tables, data.messages(wiring, part))
        predicted = passed.target + _TINY
        scores += (counts * np.log(predicted)).sum(axis=(1, 2))
        for slope in passed.slopes(counts / predicted):
            gradients[slope.node - wiring.n_inputs] += slope.summed()
    return Fits(
        [table * gradient for table, gradient in zip(tables, gradients, strict=True)], scores
    )


def fit_em(
    wiring: Wiring,
    start: Sequence[Floats],
    data: Observations,
    *,
    smoothing: float,
    max_iter: int,
    tolerance: float = 1e-8,
    count: Callable[[Sequence[Floats]], Fits] | None = None,
) -> Fits:
    """Maximise the likelihood, with `smoothing` added to the count of every entry.

    `count` stands in for `expected_counts`.
    """
    n_fits = len(start[0])
    accepted = Fits(list(start), np.full(n_fits, -np.inf))
    candidate, plain = list(start), list(start)
    step = np.ones((n_fits, 1, 1))
    negligible = tolerance * data.counts.sum(axis=(-2, -1))
    for _ in range(max_iter):
        found = count(candidate) if count else expected_counts(wiring, candidate, data)
        scores = found.scores + smoothing * sum(np.log(t).sum(axis=(1, 2)) for t in candidate)
        gain = scores - accepted.scores
        better = (gain >= 0)[:, None, None]
        updated = [_normalised(counts + smoothing) for counts in found.tables]
        plain = _where(better, updated, plain)
        accepted = Fits(
            _where(better, candidate, accepted.tables), np.maximum(scores, accepted.scores)
        )
        if (np.abs(gain) <= negligible).all():
            break
        step = np.where(better, np.minimum(step * _STEP_GROWTH, _LONGEST_STEP), 1.0)
        candidate = [
            _normalised(new * np.exp(np.clip((step - 1) * np.log(new / old), -3, 3)))
            for new, old in zip(plain, accepted.tables, strict=True)
        ]
    return accepted


def matched_to_measurements(
    wiring: Wiring, tables: Sequence[Floats], data: Observations
) -> list[Floats]:
    """Each fit with the labels of its measured nodes that suit the measurements best.

    Many outcomes can settle a node's table before a few measurements have settled its labels, and
    no small step swaps two of them.
    """
    tables, measured = list(tables), data.measured(wiring)
    scores = expected_counts(wiring, tables, data).scores if measured else np.zeros(0)
    for node in measured:
        for pair in combinations(range(wiring.n_states[node]), 2):
            order = np.arange(wiring.n_states[node])
            order[list(pair)] = pair[::-1]
            swapped = relabelled(wiring, tables, node, order)
            own = expected_counts(wiring, swapped, data).scores
            tables = _where((own > scores)[:, None, None], swapped, tables)
            scores = np.maximum(own, scores)
    return tables


def _normalised(counts: Floats) -> Floats:
    floored = counts + _TINY
    rows: Floats = floored / floored.sum(axis=-1, keepdims=True)
    return rows


def _where(chosen: Floats, these: Sequence[Floats], those: Sequence[Floats]) -> list[Floats]:
    return [np.where(chosen, this, that) for this, that in zip(these, those, strict=True)]
