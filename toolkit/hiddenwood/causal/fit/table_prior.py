"""A prior that learns what a system's tables are like.

A row's probabilities are a vector cut off softly at 0, so exact 0s and 1s are as likely as they are
in real tables. A gate's vectors are a constant, plus an effect of each parent, plus interactions;
each of these *parts* has a scale of its own. In a wide gate, the interactions of two parents are a
part apart, since they would be lost among the hundreds of higher ones.

All gates share a *rise*: how much they grow with their parents. A prior without it shrinks every
weak effect, and the errors add up where all inputs agree.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np
from scipy import sparse
from scipy.special import expit

from hiddenwood.arrays import Floats, Ints, all_states
from hiddenwood.causal.fit import logits as lg
from hiddenwood.causal.model.wiring import Wiring

_SOFTNESS, _FLOOR = 0.04, 1e-13
_CURVATURE = 4  # of one trial's log-likelihood, at a chance of a half
_SCALES = np.geomspace(0.03, 0.8, 14)  # that a part of a row's vector can have
# Without the rise, gates are expected to be decisive, as logic is; with it, to be graded.
# The axes are: narrow or wide gate; without or with the rise; and the parts, which are the
# constant, the parents' effects, pairs, and the other interactions. In a wide gate the last are
# expected to be weak, or else one outcome would set its row.
_USUAL_SCALES = np.array(
    [
        [[0.4, 0.5, 0.15, 0.45], [0.3, 0.3, 0.08, 0.25]],
        [[0.4, 0.5, 0.15, 0.2], [0.3, 0.3, 0.08, 0.1]],
    ]
)
_LOG_SPREADS = np.array([[0.3, 0.35, 0.9, 0.35], [0.4, 0.6, 0.9, 0.6]])
_N_PARTS, _REST = 4, 3
_WIDE = 6  # parents, from which on most interactions involve three or more


@dataclass(frozen=True)
class Traits:
    """What the prior has learned, in each chain."""

    rise: Floats  # (chains, 1)
    weights: Floats  # (chains, parts of all gates): the precision of each part


class TablePrior:
    """Over a vector of as many numbers as there are logits. Arrays have a row for each chain."""

    def __init__(self, wiring: Wiring, on_states: Sequence[int]) -> None:
        self._wiring, blocks, parts, slopes, lifts, sizes = wiring, [], [], [], [], []

        def levels(node: int) -> Floats:
            return np.linspace(-1, 1, wiring.n_states[node]) * (1 if on_states[node] else -1)

        for place, node in enumerate(wiring.gates):
            rows, parents = all_states(wiring.parent_states(node)), wiring.parents[node]
            own = lg.contrasts(wiring.n_states[node])
            effects = [
                lg.contrasts(wiring.n_states[p])[rows[:, at]] for at, p in enumerate(parents)
            ]
            pairs = [
                (one[:, :, None] * other[:, None, :]).reshape(len(rows), -1)
                for one, other in combinations(effects if len(parents) >= _WIDE else [], 2)
            ]
            basis = np.hstack([np.ones((len(rows), 1)), *effects, *pairs])
            by_part = [1, *(sum(each.shape[1] for each in part) for part in (effects, pairs))]
            blocks.append(np.kron(basis / np.linalg.norm(basis, axis=0), np.eye(own.shape[1])))
            parts.append(_N_PARTS * place + np.arange(_REST).repeat(by_part).repeat(own.shape[1]))
            mean = np.mean([levels(p)[rows[:, at]] for at, p in enumerate(parents)], axis=0)
            slopes.append(np.outer(mean / 2, levels(node) @ own).ravel())
            lifts.append(sparse.kron(sparse.eye(len(rows)), own))
            sizes += [(n, len(rows), own.shape[1]) for n in (*by_part, len(rows) - sum(by_part))]
        self._basis, self._lift = _matrix(blocks), _matrix(lifts)
        self._part, self._slope = np.concatenate(parts), np.concatenate(slopes)
        self._rest = np.repeat(_N_PARTS * np.arange(len(slopes)) + _REST, [*map(len, slopes)])
        n_directions, n_rows, n_free = np.transpose(sizes)
        self._sizes, self._shares = n_directions * n_free, np.maximum(n_directions, 1) / n_rows
        widths = np.concatenate([[wiring.n_states[n]] * wiring.n_rows(n) for n in wiring.gates])
        self._firsts, self._widths = np.cumsum(widths) - widths, widths
        is_wide = [int(len(wiring.parents[node]) >= _WIDE) for node in wiring.gates]
        misfits = np.log(_SCALES / _USUAL_SCALES[..., None]) / _LOG_SPREADS[..., None]
        # Of each scale, without the rise and with it: (2, parts of all gates, scales).
        self._log_priors = np.concatenate(-(misfits[is_wide] ** 2) / 2, axis=1)
        self._centre = np.repeat(1 / widths, widths)

    def entries(self, numbers: Floats) -> Floats:
        """All tables' entries in a row."""
        return self._cut(numbers)[0]

    def numbers(self, tables: Sequence[Floats]) -> Floats:
        """For one set of tables without zeros."""
        soft = np.concatenate([table.ravel() for table in tables]) / _SOFTNESS
        return np.asarray(_SOFTNESS * (soft + np.log(-np.expm1(-soft))) @ self._lift)

    def pulled_back(self, numbers: Floats, counts: Floats) -> Floats:
        """The log-likelihood's gradient, from the expected counts there."""
        entries, log_slopes = self._cut(numbers)
        return np.asarray((counts - self._row_sums(counts) * entries) * log_slopes @ self._lift)

    def moves(self, numbers: Floats) -> list[Floats]:
        """For one chain, as `table_slopes` has them."""
        found, flat, start = [], np.concatenate(self._cut(numbers[None])), 0
        for node in self._wiring.gates:
            n_rows, n_states = self._wiring.n_rows(node), self._wiring.n_states[node]
            table, logs = flat[:, start : (start := start + n_rows * n_states)]
            own = (table * logs).reshape(n_rows, -1, 1) * lg.contrasts(n_states)
            found.append(own - table.reshape(n_rows, -1, 1) * own.sum(axis=1, keepdims=True))
        return found

    def first_traits(self, n_chains: int) -> Traits:
        return Traits(np.zeros((n_chains, 1)), np.tile(self._shares / 0.3**2, (n_chains, 1)))

    def energy(self, numbers: Floats, traits: Traits) -> tuple[Floats, Floats]:
        """Minus the log-density, and its gradient."""
        offsets = numbers - traits.rise * self._slope
        gradient = self.times_precision(offsets, traits.weights)
        return (offsets * gradient).sum(axis=1) / 2, gradient

    def times_precision(self, vectors: Floats, weights: Floats) -> Floats:
        beyond = weights[:, self._part] - weights[:, self._part // _N_PARTS * _N_PARTS + _REST]
        additive = (vectors @ self._basis * beyond) @ self._basis.T
        return np.asarray(vectors * weights[:, self._rest] + additive)

    def rough_root(self, seen: Floats, weights: Floats) -> Callable[[Floats], Floats]:
        """Multiplication by a symmetric root of about the posterior's covariance, in linear time.

        `seen` has the expected count of each table entry. The additive directions get a scale each,
        from the mean count of the rows that they span. The interactions get one for each row.
        """
        by_row = np.add.reduceat(seen, self._firsts)
        curvature = _CURVATURE * by_row.repeat(self._widths - 1)
        additive = 1 / np.sqrt(weights[self._part] + curvature @ self._basis**2)
        rest = 1 / np.sqrt(weights[self._rest] + curvature)

        def times_root(vectors: Floats) -> Floats:
            along = vectors @ self._basis
            others = (vectors - along @ self._basis.T) * rest
            return np.asarray(others + (along * additive - others @ self._basis) @ self._basis.T)

        return times_root

    def redrawn(
        self, numbers: Floats, traits: Traits, may_rise: Ints, rng: np.random.Generator
    ) -> Traits:
        """A step of Gibbs sampling."""
        pull = self.times_precision(np.tile(self._slope, (len(numbers), 1)), traits.weights)
        precision = 1 + pull @ self._slope
        rise = (
            (pull * numbers).sum(axis=1) + np.sqrt(precision) * rng.normal(size=len(pull))
        ) / precision
        rise = (rise * may_rise)[:, None]
        offsets = numbers - rise * self._slope
        along = offsets @ self._basis
        squares = np.hstack([along, offsets - along @ self._basis.T]) ** 2
        owners, n_parts = np.concatenate([self._part, self._rest]), len(self._sizes)
        totals = np.array([np.bincount(owners, own, n_parts) for own in squares]) * self._shares
        logs = -totals[..., None] / (2 * _SCALES**2) - self._sizes[:, None] * np.log(_SCALES)
        logs += self._log_priors[may_rise.astype(int)]
        scales = _SCALES[(logs + rng.gumbel(size=logs.shape)).argmax(axis=-1)]
        return Traits(rise, self._shares / scales**2)

    def _cut(self, numbers: Floats) -> tuple[Floats, Floats]:
        """The entries, and the slope of each one's logarithm before its row is normalised."""
        vectors = (self._centre + numbers @ self._lift.T) / _SOFTNESS
        cut = np.logaddexp(0, vectors) + _FLOOR
        return cut / self._row_sums(cut), expit(vectors) / (_SOFTNESS * cut)

    def _row_sums(self, entries: Floats) -> Floats:
        return np.add.reduceat(entries, self._firsts, axis=1).repeat(self._widths, axis=1)


def _matrix(blocks: Sequence[Floats]) -> Floats:
    """Block-diagonal. While it is small or mostly filled, a dense one is the faster."""
    matrix = sparse.csr_array(sparse.block_diag(blocks))
    is_dense = matrix.shape[0] <= 400 or 4 * matrix.nnz > math.prod(matrix.shape)
    found: Floats = matrix.toarray() if is_dense else matrix
    return found
