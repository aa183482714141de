"""Fitting the tables of any wiring to a function that answers for free.

Levenberg-Marquardt works on the square roots of the entries. A row is then a point on a sphere,
on which 0 and 1 are within reach. The fit has local optima, so parts of it are drawn afresh.
"""

from collections.abc import Collection, Iterator
from dataclasses import dataclass

import numpy as np
from scipy.linalg import LinAlgError, cho_factor, cho_solve

from hiddenwood.arrays import Floats, Ints, all_states
from hiddenwood.causal.bayes_net import BayesNet, total_variation
from hiddenwood.causal.exact.answers import all_certain
from hiddenwood.causal.fit import logits as lg
from hiddenwood.causal.fit.em import fit_em, random_tables
from hiddenwood.causal.inference.passes import elimination
from hiddenwood.causal.model.observations import Observations
from hiddenwood.causal.model.wiring import Wiring
from hiddenwood.errors import InputError

_MOST_NUMBERS = 4000  # free ones; with more, EM alone is used
_EXACT, _CLOSE = 1e-9, 1e-3  # gaps
_MOST_STATES = 5  # tried for a node whose count is open


@dataclass(frozen=True)
class Fit:
    tree: BayesNet
    gaps: Floats  # at each setting of the pool

    @property
    def score(self) -> float:
        return float(np.sqrt(np.square(self.gaps).mean()))


class TableFitter:
    """`answers` are the function's at the settings of `pool`.

    The work that is `allowed` is counted and not timed, so that a run can be repeated.
    """

    def __init__(
        self, pool: Ints, answers: Floats, allowed: float, rng: np.random.Generator
    ) -> None:
        self._allowed = allowed
        self._best: Fit | None = None
        self._pool, self._answers, self._rng = pool, answers, rng
        self._work, self._hard = 0.0, np.empty(0, dtype=np.intp)

    def fit(
        self, wiring: Wiring, open_nodes: Collection[int], starts: Collection[BayesNet], goal: float
    ) -> Fit:
        """The best of the `starts`, polished, and of tables from scratch."""
        if not is_within_reach(wiring):
            trees = starts or [unfitted(wiring)]
            return min(map(self._judged, trees), key=lambda each: each.score)
        tries_when_close = 0
        for fit in self._tries(wiring, open_nodes, starts):
            rounded = (
                [self._judged(_rounded(fit.tree))] if all_certain(self._answers.round(9)) else []
            )
            self._best = best = min(*rounded, self._best or fit, fit, key=lambda each: each.score)
            tries_when_close += best.gaps.max() < _CLOSE
            if best.gaps.max() <= goal or self._work > self._allowed or tries_when_close > 3:
                break
        return best

    def _tries(
        self, wiring: Wiring, open_nodes: Collection[int], starts: Collection[BayesNet]
    ) -> Iterator[Fit]:
        for start in starts:
            yield self._judged(start)
            yield self._descended(_softened(start, 1e-3))
        for turn in range(60):
            count = min(2 + max(turn // 4, int(4 * self._work / self._allowed)), _MOST_STATES)
            sizes = [
                min(count, wiring.n_rows(n)) if n in open_nodes else own
                for n, own in enumerate(wiring.n_states)
            ]
            if not is_within_reach(wiring.with_states(sizes)):
                return
            if self._best is None or turn % 4 == 0:
                yield self._descended(self._from_scratch(wiring.with_states(sizes)))
            else:
                yield self._descended(self._redrawn(self._best.tree))

    def _rows(self, wiring: Wiring) -> Ints:
        """The settings to fit to: enough for the free numbers, and those that were fitted worst."""
        n_rows = 100 + 2 * min(lg.n_logits(wiring), _MOST_NUMBERS) // (wiring.n_states[-1] - 1)
        return np.union1d(np.arange(min(n_rows, len(self._pool))), self._hard[-n_rows // 2 :])

    def _judged(self, tree: BayesNet) -> Fit:
        return Fit(tree, total_variation(tree.predict(self._pool), self._answers))

    def _from_scratch(self, wiring: Wiring) -> BayesNet:
        rows, n_starts = self._rows(wiring), 3
        n_steps = min(40, 1 + int(self._allowed / 4 / (n_starts * pass_work(wiring, len(rows)))))
        starts = random_tables(wiring, n_starts, self._rng)
        for node, tables in zip(wiring.gates, starts, strict=True):
            tables[0] = 0.8 * _rising(wiring, node) + 0.2 * tables[0]
        data = Observations(self._pool[rows], self._answers[rows])
        self._work += n_starts * n_steps * pass_work(wiring, len(rows) + 100)
        return BayesNet.of(
            wiring, fit_em(wiring, starts, data, smoothing=1e-4, max_iter=n_steps).best()
        )

    def _redrawn(self, tree: BayesNet) -> BayesNet:
        """With one hidden node's table drawn afresh, and the others off their bounds."""
        wiring, tables = tree.wiring, list(_softened(tree, 0.1).gate_tables)
        place = int(self._rng.integers(len(tables)))
        tables[place] = random_tables(wiring, 1, self._rng)[place][0]
        return BayesNet.of(wiring, tables)

    def _descended(self, tree: BayesNet) -> Fit:
        if lg.n_logits(tree.wiring) > _MOST_NUMBERS:
            return self._judged(tree)
        for _ in range(4):  # a fit that holds only where it was made gets more settings
            rows = self._rows(tree.wiring)
            self._work += pass_work(tree.wiring, len(self._pool)) / 2
            fit = self._judged(tree := self._levenberg_marquardt(tree, rows))
            missed = np.flatnonzero(fit.gaps > max(3 * fit.gaps[rows].max(), _EXACT))
            if not len(missed) or self._work > self._allowed:
                break
            self._hard = np.append(
                self._hard, missed[np.argsort(fit.gaps[missed])[-len(rows) // 6 :]]
            )
            tree = _softened(tree, min(fit.gaps.max() ** 2, 1e-3))
        return fit

    def _levenberg_marquardt(self, tree: BayesNet, rows: Ints) -> BayesNet:
        wiring, settings, answers = tree.wiring, self._pool[rows], self._answers[rows, 1:]
        size, damping, a_pass = lg.n_logits(wiring), 1e-2, pass_work(wiring, len(rows))
        costs: list[float] = []
        while len(costs) < 200 and self._work < 1.2 * self._allowed:
            roots = [np.sqrt(table) for table in tree.gate_tables]
            tangents = [*map(_tangents, roots)]
            moves = [
                2 * own[:, :, None] * basis for own, basis in zip(roots, tangents, strict=True)
            ]
            predicted, slopes = lg.derivatives(tree, settings, moves)
            misses = (answers - predicted[:, 1:]).T
            costs.append(float(np.square(misses).sum()))
            if np.abs(misses).max() < _EXACT / 10 or (
                len(costs) > 10 and costs[-1] > 0.8 * costs[-10]
            ):
                break
            normal = sum(own @ own.T for own in slopes)
            pull = np.einsum("spr,sr->p", slopes, misses)
            self._work += (1 + len(slopes)) * a_pass + 4e-11 * size * slopes.size
            for _ in range(8):
                self._work += a_pass / 2 + 3e-11 * size**3
                try:
                    step = cho_solve(
                        cho_factor(normal + damping * np.eye(size), check_finite=False), pull
                    )
                except LinAlgError:
                    step = np.zeros(size)
                moved = _moved(wiring, roots, tangents, step)
                if np.square(answers - moved.predict(settings)[:, 1:]).sum() < costs[-1]:
                    tree, damping = moved, max(damping / 5, 1e-14)
                    break
                damping *= 4
            else:
                break
        return tree


def pass_work(wiring: Wiring, n_rows: int) -> float:
    """About the seconds that a slow core takes for both passes."""
    entries = sum(wiring.n_rows(node) * wiring.n_states[node] for node in wiring.gates)
    entries += 2 * elimination(wiring, frozenset(wiring.gates)).entries
    return 1e-4 * len(wiring.gates) + 5e-9 * entries * n_rows


def is_within_reach(wiring: Wiring) -> bool:
    """Whether exact inference is quick enough for a fit, in which every table is uncertain."""
    try:
        return pass_work(wiring, 1000) < 0.5
    except InputError:
        return False


def unfitted(wiring: Wiring) -> BayesNet:
    """A stand-in for a fit. Its tables are certain, so that it can at least be run."""
    return _rounded(BayesNet.of(wiring, [_rising(wiring, node) for node in wiring.gates]))


def _tangents(roots: Floats) -> Floats:
    """For each row, orthonormal directions along its sphere: (table rows, states, states - 1)."""
    mirror = roots + np.eye(roots.shape[1])[0]
    reflection = np.eye(roots.shape[1]) - mirror[:, :, None] * mirror[:, None] / mirror[:, :1, None]
    return np.asarray(reflection[:, :, 1:])


def _moved(wiring: Wiring, roots: list[Floats], tangents: list[Floats], step: Floats) -> BayesNet:
    tables = []
    for own, basis, block in zip(roots, tangents, lg.blocks(wiring).values(), strict=True):
        squares = np.square(own + (basis @ step[block].reshape(len(own), -1, 1))[..., 0])
        tables.append(squares / squares.sum(axis=1, keepdims=True))
    return BayesNet.of(wiring, tables)


def _softened(tree: BayesNet, share: float) -> BayesNet:
    """An entry of exactly 0 has no slope, and would stay there."""
    return BayesNet.of(
        tree.wiring, [(1 - share) * t + share / t.shape[1] for t in tree.gate_tables]
    )


def _rounded(tree: BayesNet) -> BayesNet:
    return BayesNet.of(
        tree.wiring, [np.eye(t.shape[1])[t.argmax(axis=1)] for t in tree.gate_tables]
    )


def _rising(wiring: Wiring, node: int) -> Floats:
    """The table of a node whose state rises with its parents', as many real ones do."""
    counts = wiring.parent_states(node)
    level = (all_states(counts) / np.maximum(np.array(counts) - 1, 1)).mean(axis=1)
    nearness = np.exp(-4 * np.square(level[:, None] - np.linspace(0, 1, wiring.n_states[node])))
    return np.asarray(nearness / nearness.sum(axis=1, keepdims=True))
