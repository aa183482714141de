"""Fitting the tables of any wiring to a function that answers for free, by least squares.

The unknowns are the square roots of the entries. A table row is then a point on a sphere, on which
0 and 1 are within reach. The fit has local optima, so it is run from many starts: new ones from EM,
and the best so far with one table drawn afresh.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from hiddenwood.arrays import Floats, Ints
from hiddenwood.causal.bayes_net import BayesNet, total_variation
from hiddenwood.causal.exact.accuracy import NOTICEABLE, rarest
from hiddenwood.causal.exact.answers import all_certain
from hiddenwood.causal.exact.tables.maximum_likelihood import em_tables, is_within_reach, pass_cost
from hiddenwood.causal.exact.task import Task
from hiddenwood.causal.fit.em import random_tables
from hiddenwood.causal.fit.gauss_newton import Effort, minimise
from hiddenwood.causal.fit.information import jacobian, parameter_slices
from hiddenwood.causal.model.observations import Observations
from hiddenwood.causal.model.wiring import Wiring

_MOST_PARAMETERS = 4000  # With more, one step would take seconds, so EM alone is used.
# The next three are limits on effort, set by judgement and not derived.
_MOST_STARTS = 60
_STARTS_A_SIZE = 4  # One start in so many is new, and may give the open nodes a further state.
_MOST_STATES = 5  # that are tried for a node whose count is open
_PRECISION = 1e-10  # A descent ends at residuals of this size, a thousandth of the finest goal.


def fit_tables(
    task: Task, pool: Ints, answers: Floats, guesses: Sequence[BayesNet], effort: Effort
) -> BayesNet:
    """Tables that give the `answers` at the settings of `pool`, as nearly as the effort allows.

    `pool` is (settings, inputs), and `answers` is (settings, target states). The `guesses` are
    tried first. `effort` is a budget of computation, which every step draws on.
    """
    wiring, rng, full_effort = task.wiring, task.rng, effort.left
    fitter = _Fitter(pool, answers, effort)
    if not is_within_reach(wiring):
        return guesses[0] if guesses else fitter.from_scratch(wiring, rng)
    fits = [*map(fitter.judged, guesses)]
    fits += [fitter.descend(fit.net) for fit in fits if fit.largest > task.goal]
    for turn in range(_MOST_STARTS):
        if fits and (min(fits).largest <= task.goal or effort.is_spent):
            break
        # Once several fits have come close, the rest of the error is hard to remove.
        if sum(fit.largest < NOTICEABLE for fit in fits) >= _STARTS_A_SIZE:
            break
        if turn % _STARTS_A_SIZE:
            fits.append(fitter.descend(_redrawn(min(fits).net, rng)))
            continue
        # Open counts start at two, and grow as starts fail or as the effort is spent.
        n_failed = max(turn // _STARTS_A_SIZE, int(4 * (1 - effort.left / full_effort)))
        counts = {n: min(2 + n_failed, _MOST_STATES, wiring.n_rows(n)) for n in task.open_nodes}
        grown = wiring.with_states([counts.get(*each) for each in enumerate(wiring.n_states)])
        if not is_within_reach(grown):
            break
        fits.append(fitter.descend(fitter.from_scratch(grown, rng)))

    best = min(fits)
    if task.rare_goal < best.largest <= task.goal:
        # A last descent weighs each probability by its inverse, so that rare ones come right too.
        floor = rarest(task.log.answers)
        weights = np.sqrt(floor) / (answers + floor)
        best = min(best, fitter.descend(best.net, weights), key=lambda fit: fit.relative(floor))
    return best.net


@dataclass(frozen=True, eq=False)
class _Fit:
    """A network with its errors on the pool. Of several, `min` takes the least squared error."""

    net: BayesNet
    predicted: Floats  # at the settings of the pool
    answers: Floats

    @property
    def errors(self) -> Floats:
        return total_variation(self.predicted, self.answers)

    @property
    def largest(self) -> float:
        return float(self.errors.max())

    def relative(self, floor: float) -> float:
        return float(np.abs((self.predicted - self.answers) / (self.answers + floor)).max())

    def __lt__(self, other: "_Fit") -> bool:
        return bool(np.linalg.norm(self.errors) < np.linalg.norm(other.errors))


class _Fitter:
    """Fits to only some rows of the pool: enough for the parameters, and those found to be hard."""

    def __init__(self, pool: Ints, answers: Floats, effort: Effort) -> None:
        self._pool, self._answers, self._effort = pool, answers, effort
        self._hard = np.empty(0, dtype=np.intp)

    def judged(self, net: BayesNet) -> _Fit:
        return _Fit(net, net.predict(self._pool), self._answers)

    def from_scratch(self, wiring: Wiring, rng: np.random.Generator) -> BayesNet:
        rows = self._rows(wiring)
        data = Observations(self._pool[rows], self._answers[rows])
        return em_tables(wiring, data, 40, self._effort, rng)

    def descend(self, net: BayesNet, weights: Floats | None = None) -> _Fit:
        """Improve `net` by Gauss-Newton steps, in up to four rounds on a growing set of rows.

        `weights` (pool, target states) multiply the residuals. By default all are 1, except that
        the first state's are 0, since its residuals follow from the others.
        """
        fit = self.judged(net)
        if weights is None:
            weights = np.broadcast_to(np.arange(self._answers.shape[1]) > 0, self._answers.shape)
        n_rounds = 4 if net.wiring.n_parameters <= _MOST_PARAMETERS else 0
        for _ in range(n_rounds):
            rows = self._rows(net.wiring)
            # An entry of exactly 0 has no slope, and would stay there.
            start = _softened(fit.net, min(fit.largest**2, NOTICEABLE))
            data = self._pool[rows], self._answers[rows], weights[rows]
            fit = self.judged(_least_squares(start, *data, self._effort))
            self._effort.left -= pass_cost(net.wiring, len(self._pool)) / 2
            # A fit that holds only at its own rows gets the worst of the others too.
            errors = fit.errors
            missed = np.flatnonzero(errors > max(3 * errors[rows].max(), 10 * _PRECISION))
            if not len(missed) or self._effort.is_spent:
                break
            self._hard = np.append(
                self._hard, missed[np.argsort(errors[missed])[-len(rows) // 6 :]]
            )
        if all_certain(self._answers.round(9)):  # Tables of 0s and 1s may then fit exactly.
            return min(self.judged(fit.net.rounded()), fit)
        return fit

    def _rows(self, wiring: Wiring) -> Ints:
        """The pool's first rows, for about two residuals a parameter; and the latest hard rows."""
        n_rows = 100 + 2 * min(wiring.n_parameters, _MOST_PARAMETERS) // (wiring.n_states[-1] - 1)
        return np.union1d(np.arange(min(n_rows, len(self._pool))), self._hard[-n_rows // 2 :])


def _least_squares(
    start: BayesNet, settings: Ints, answers: Floats, weights: Floats, effort: Effort
) -> BayesNet:
    wiring, used = start.wiring, weights > 0
    a_pass = pass_cost(wiring, len(settings))

    def residuals(predicted: Floats) -> Floats:
        return np.asarray(((predicted - answers) * weights)[used])

    def cost(net: BayesNet) -> float:
        effort.left -= a_pass / 2
        return float(np.square(residuals(net.predict(settings))).sum())

    def linearise(net: BayesNet) -> tuple[Floats, Floats, Callable[[Floats], BayesNet]]:
        effort.left -= a_pass * wiring.n_states[-1]
        roots = [np.sqrt(table) for table in net.gate_tables]
        tangents = [*map(_tangents, roots)]

        def moved(step: Floats) -> BayesNet:
            tables = []
            for root, basis, part in zip(roots, tangents, parameter_slices(wiring), strict=True):
                squares = np.square(root + (basis @ step[part].reshape(len(root), -1, 1))[..., 0])
                tables.append(squares / squares.sum(axis=1, keepdims=True))
            return BayesNet.of(wiring, tables)

        slopes = [2 * root[:, :, None] * basis for root, basis in zip(roots, tangents, strict=True)]
        predicted, derivatives = jacobian(net, settings, slopes)
        return derivatives[used] * weights[used, None], residuals(predicted), moved

    return minimise(start, cost, linearise, _PRECISION**2, effort)


def _tangents(roots: Floats) -> Floats:
    """For each row, orthonormal directions along its sphere: (table rows, states, states - 1).

    They are the later columns of the Householder reflection whose first column is minus the row.
    """
    identity = np.eye(roots.shape[1])
    mirror = roots + identity[0]
    reflection = identity - mirror[:, :, None] * mirror[:, None] / mirror[:, :1, None]
    return np.asarray(reflection[:, :, 1:])


def _redrawn(net: BayesNet, rng: np.random.Generator) -> BayesNet:
    """The network with one table drawn afresh, and the others moved off their bounds."""
    tables = list(_softened(net, 0.1).gate_tables)
    place = int(rng.integers(len(tables)))
    tables[place] = random_tables(net.wiring, 1, rng)[place][0]
    return BayesNet.of(net.wiring, tables)


def _softened(net: BayesNet, share: float) -> BayesNet:
    """Each row mixed with this share of the uniform distribution."""
    return BayesNet.of(net.wiring, [(1 - share) * t + share / t.shape[1] for t in net.gate_tables])
