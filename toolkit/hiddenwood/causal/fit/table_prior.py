"""A hierarchical prior that learns what a system's tables are like.

A table row is a vector passed through a softplus and normalised. Unlike a softmax, this makes exact
0s and 1s as likely as they are in real tables. As in an analysis of variance, a gate's vectors are
a sum of four *terms*: a constant, the parents' main effects, interactions of two parents, and all
other interactions. Each term is Gaussian, with a scale that is learned. Only in a wide gate are the
pairs a term of their own, since there they would be lost among hundreds of higher interactions.

All gates share a *trend*, which says how much they rise with their parents. A prior without it
shrinks every weak effect, and the errors add up at settings where all inputs push the same way.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np
from scipy import sparse
from scipy.special import expit

from hiddenwood.arrays import Bools, Floats, all_states
from hiddenwood.causal.fit.information import contrasts
from hiddenwood.causal.model.wiring import Wiring

_N_TERMS, _OTHERS = 4, 3  # The last term is that of the other interactions.
_WIDE = 6  # From so many parents on, most interactions involve three or more.
_SOFTNESS = 0.04  # The softplus bends over about this range of probabilities.
_SCALES = np.geomspace(0.03, 0.8, 14)  # the values that a term's scale can take
# Each scale has a lognormal prior. These were chosen for honest intervals in the benchmarks
# `trials` and `wide-gates`. Without the trend, gates are expected to be decisive, as logic is; with
# it, to be graded. In a wide gate the other interactions are weak, or one outcome would set its own
# row.
_MEDIAN_SCALES = np.array(  # (narrow or wide, without or with the trend, terms)
    [
        [[0.4, 0.5, 0.15, 0.45], [0.3, 0.3, 0.08, 0.25]],
        [[0.4, 0.5, 0.15, 0.2], [0.3, 0.3, 0.08, 0.1]],
    ]
)
# The standard deviations of the scales' logarithms: (without or with the trend, terms).
_LOG_SPREADS = np.array([[0.3, 0.35, 0.9, 0.35], [0.4, 0.6, 0.9, 0.6]])


@dataclass(frozen=True)
class Hyperparameters:
    trend: Floats  # (chains, 1)
    precisions: Floats  # (chains, terms of all gates)


class TablePrior:
    """The prior over a *position*, (chains, parameters), which stands for all the tables.

    `directions` has 1 for a node whose states are named from low to high, and 0 for the reverse.
    """

    def __init__(self, wiring: Wiring, directions: Sequence[int]) -> None:
        self.wiring = wiring
        bases, terms, trends, term_shapes = [], [], [], []
        for place, node in enumerate(wiring.gates):
            n_rows, n_free = wiring.n_rows(node), wiring.n_states[node] - 1
            basis, widths = _effects_basis(wiring.parent_states(node))
            bases.append(np.kron(basis, np.eye(n_free)))
            terms.append(_N_TERMS * place + np.arange(_OTHERS).repeat(widths).repeat(n_free))
            trends.append(_trend(wiring, node, directions))
            term_shapes += [(width, n_rows, n_free) for width in (*widths, n_rows - sum(widths))]
        # The basis spans the first three terms. The other interactions are what it leaves.
        self._basis, self._term_of_column = _block_diagonal(bases), np.concatenate(terms)
        others = _N_TERMS * np.arange(len(trends)) + _OTHERS
        self._others_of_parameter = others.repeat([*map(len, trends)])
        self._trend = np.concatenate(trends)
        n_directions, table_rows, free_states = np.transpose(term_shapes)
        self._term_sizes = n_directions * free_states
        # A scale is for one row's vector, to which a term adds all of its directions.
        self._shares = np.maximum(n_directions, 1) / table_rows

        shapes = wiring.table_shapes
        lifts = [sparse.kron(sparse.eye(n), contrasts(k)) for n, k in shapes]
        self._to_entries = _block_diagonal(lifts)  # (entries, parameters)
        self._row_widths = np.concatenate([[k] * n for n, k in shapes])
        self._row_starts = np.cumsum(self._row_widths) - self._row_widths
        self._uniform = np.repeat(1 / self._row_widths, self._row_widths)

        is_wide = [int(len(wiring.parents[node]) >= _WIDE) for node in wiring.gates]
        scores = np.log(_SCALES / _MEDIAN_SCALES[..., None]) / _LOG_SPREADS[..., None]
        # (without or with the trend, terms of all gates, scales)
        self._scale_log_priors = np.concatenate(-(scores[is_wide] ** 2) / 2, axis=1)

    def entries(self, position: Floats) -> Floats:
        """All tables' entries in a row: (chains, entries)."""
        return self._entries_and_log_slopes(position)[0]

    def parameters(self, tables: Sequence[Floats]) -> Floats:
        """The position of one set of tables, which must have no zeros."""
        scaled = np.concatenate([table.ravel() for table in tables]) / _SOFTNESS
        before_softplus = scaled + np.log(-np.expm1(-scaled))
        return np.asarray(_SOFTNESS * before_softplus @ self._to_entries)

    def likelihood_gradient(self, position: Floats, counts: Floats) -> Floats:
        """The gradient of the log-likelihood, from the entries' expected counts there."""
        entries, log_slopes = self._entries_and_log_slopes(position)
        excess = counts - self._row_sums(counts) * entries
        return np.asarray(excess * log_slopes @ self._to_entries)

    def slopes(self, position: Floats) -> list[Floats]:
        """For one chain, how each table's entries move with its parameters; see `information`."""
        both, found, start = np.concatenate(self._entries_and_log_slopes(position[None])), [], 0
        for n_rows, n_states in self.wiring.table_shapes:
            end = start + n_rows * n_states
            table, log_slopes = both[:, start:end].reshape(2, n_rows, n_states, 1)
            unnormalised = table * log_slopes * contrasts(n_states)
            found.append(unnormalised - table * unnormalised.sum(axis=1, keepdims=True))
            start = end
        return found

    def initial(self, n_chains: int) -> Hyperparameters:
        precisions = self._shares / np.median(_MEDIAN_SCALES) ** 2
        return Hyperparameters(np.zeros((n_chains, 1)), np.tile(precisions, (n_chains, 1)))

    def log_density(self, position: Floats, hyper: Hyperparameters) -> tuple[Floats, Floats]:
        """The log-density up to a constant, and its gradient."""
        offsets = position - hyper.trend * self._trend
        gradient = -self.times_precision(offsets, hyper.precisions)
        return (offsets * gradient).sum(axis=1) / 2, gradient

    def times_precision(self, vectors: Floats, precisions: Floats) -> Floats:
        """`vectors` (chains, parameters) times the prior's precision matrix, which is never built.

        Every direction first gets the precision of the other interactions. The directions of the
        basis then get the difference between their own term's precision and that one.
        """
        others = self._term_of_column // _N_TERMS * _N_TERMS + _OTHERS
        difference = precisions[:, self._term_of_column] - precisions[:, others]
        in_basis = (vectors @ self._basis * difference) @ self._basis.T
        return np.asarray(vectors * precisions[:, self._others_of_parameter] + in_basis)

    def rough_root(self, counts: Floats, precisions: Floats) -> Callable[[Floats], Floats]:
        """Multiplication, in linear time, by a symmetric root of about the posterior's covariance.

        Each direction of the basis gets one scale, from the expected `counts` of the rows that it
        spans. The other interactions get one scale for each row.
        """
        row_counts = np.add.reduceat(counts, self._row_starts)
        curvature = 4 * row_counts.repeat(self._row_widths - 1)  # 1 / (p (1 - p)) at p = 1/2
        of_basis = (precisions[self._term_of_column] + curvature @ self._basis**2) ** -0.5
        of_others = (precisions[self._others_of_parameter] + curvature) ** -0.5

        def times_root(vectors: Floats) -> Floats:
            along = vectors @ self._basis
            others = (vectors - along @ self._basis.T) * of_others
            return np.asarray(others + (along * of_basis - others @ self._basis) @ self._basis.T)

        return times_root

    def gibbs_step(
        self, position: Floats, hyper: Hyperparameters, has_trend: Bools, rng: np.random.Generator
    ) -> Hyperparameters:
        """Draw the trend, whose prior is standard normal, and then each term's scale."""
        weighted = self.times_precision(np.tile(self._trend, (len(position), 1)), hyper.precisions)
        precision = 1 + weighted @ self._trend
        mean = (weighted * position).sum(axis=1) / precision
        trend = (has_trend * rng.normal(mean, precision**-0.5))[:, None]

        offsets = position - trend * self._trend
        along = offsets @ self._basis
        squares = np.hstack([along, offsets - along @ self._basis.T]) ** 2
        terms = np.concatenate([self._term_of_column, self._others_of_parameter])
        sums = np.array([np.bincount(terms, row, len(self._shares)) for row in squares])
        log_weights = -(sums * self._shares)[..., None] / (2 * _SCALES**2)
        log_weights -= self._term_sizes[:, None] * np.log(_SCALES)
        log_weights += self._scale_log_priors[has_trend.astype(int)]
        # The largest log weight plus Gumbel noise is a draw from those weights.
        scales = _SCALES[(log_weights + rng.gumbel(size=log_weights.shape)).argmax(axis=-1)]
        return Hyperparameters(trend, self._shares / scales**2)

    def _entries_and_log_slopes(self, position: Floats) -> tuple[Floats, Floats]:
        """The entries, and the slope of each one's logarithm before its row is normalised."""
        scaled = (self._uniform + position @ self._to_entries.T) / _SOFTNESS
        softplus = np.logaddexp(0, scaled) + 1e-13
        return softplus / self._row_sums(softplus), expit(scaled) / (_SOFTNESS * softplus)

    def _row_sums(self, entries: Floats) -> Floats:
        """For each entry, the sum of its table row."""
        return np.add.reduceat(entries, self._row_starts, axis=1).repeat(self._row_widths, axis=1)


def _effects_basis(parent_states: Sequence[int]) -> tuple[Floats, list[int]]:
    """Orthonormal columns over a table's rows, and how many each of the first three terms has."""
    rows = all_states(parent_states)
    effects = [contrasts(n)[states] for n, states in zip(parent_states, rows.T, strict=True)]
    pairs = [
        (one[:, :, None] * other[:, None, :]).reshape(len(rows), -1)
        for one, other in combinations(effects if len(effects) >= _WIDE else [], 2)
    ]
    basis = np.hstack([np.ones((len(rows), 1)), *effects, *pairs])
    widths = [1, *(sum(block.shape[1] for block in term) for term in (effects, pairs))]
    return basis / np.linalg.norm(basis, axis=0), widths


def _trend(wiring: Wiring, node: int, directions: Sequence[int]) -> Floats:
    """The parameters of a gate whose level is the mean of its parents' levels."""

    def levels(of: int) -> Floats:
        return np.linspace(-1, 1, wiring.n_states[of]) * (1 if directions[of] else -1)

    columns = zip(wiring.parents[node], all_states(wiring.parent_states(node)).T, strict=True)
    mean_level = np.mean([levels(parent)[states] for parent, states in columns], axis=0)
    return np.outer(mean_level / 2, levels(node) @ contrasts(wiring.n_states[node])).ravel()


def _block_diagonal(blocks: Sequence[Floats]) -> Floats:
    """A sparse matrix, or a dense one where that is faster: if it is small or mostly filled."""
    matrix = sparse.csr_array(sparse.block_diag(blocks))
    is_dense = matrix.shape[0] <= 400 or 4 * matrix.nnz > math.prod(matrix.shape)
    found: Floats = matrix.toarray() if is_dense else matrix
    return found
