"""A quick joint fit to all trials: a posterior's mode, and a Laplace approximation around it.

It steers the design, and is what the tests of the wiring start from. `belief.py` refines it.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from statistics import NormalDist

import numpy as np
from scipy.linalg import cholesky, solve_triangular

from hiddenwood.arrays import Floats, Ints, batches
from hiddenwood.causal.bayes_net import BayesNet
from hiddenwood.causal.fit import logits as lg
from hiddenwood.causal.fit.em import fit_em, matched_to_measurements, random_tables
from hiddenwood.causal.inference.compiled_counts import CompiledCounts
from hiddenwood.causal.model.observations import Observations
from hiddenwood.causal.model.wiring import Wiring

# Each table row has a symmetric Dirichlet prior. Below 1, it expects gates to be rather decisive.
CONCENTRATION = 0.2
_STARTS, _SETTLING_STEPS, _NEWTON_STEPS = 8, 10, 30
_EM_STEPS = (120, 50)  # for each generation of starts
_ROUNDING = 1e-11
_FLOOR = 0.1  # of the prior's precision
_ENTRIES_A_BATCH, _MOST_POLISHED = 2**22, 1000


@dataclass(frozen=True)
class Laplace:
    tree: BayesNet  # the mode, in logits
    information: Floats  # of the trials, (logits, logits)

    @classmethod
    def at(cls, tree: BayesNet, trials: Observations) -> "Laplace":
        return cls(tree, information(tree, trials))

    @cached_property
    def precision(self) -> Floats:
        return self.information + prior_precision(self.tree)

    @cached_property
    def _root(self) -> Floats:
        return root_of(self.precision)

    def deviations(self, settings: Ints) -> Floats:
        """The standard deviation of each predicted probability."""
        found = []
        for part in row_batches(self.tree, len(settings)):
            slopes = lg.jacobian(self.tree, settings[part])[1]
            flat = slopes.reshape(-1, slopes.shape[2])
            white = solve_triangular(self._root, flat.T, lower=True, check_finite=False)
            found.append(np.linalg.norm(white, axis=0).reshape(slopes.shape[:2]))
        return np.concatenate(found)

    def interval(self, settings: Ints, level: float) -> tuple[Floats, Floats]:
        return logit_interval(self.tree.predict(settings), self.deviations(settings), level)

    def expected_error(self, settings: Ints) -> float:
        """The mean total variation from the truth that the posterior expects."""
        predicted = self.tree.predict(settings)
        deviations = np.minimum(self.deviations(settings), np.sqrt(predicted * (1 - predicted)))
        return float(np.sqrt(2 / np.pi) * deviations.sum(axis=1).mean() / 2)


def root_of(precision: Floats) -> Floats:
    """Its lower Cholesky factor. After very many trials, rounding could outweigh the prior."""
    kept = precision.copy()
    kept[np.diag_indices_from(kept)] *= 1 + _ROUNDING
    return np.asarray(cholesky(kept, lower=True, overwrite_a=True, check_finite=False))


def logit_interval(centre: Floats, deviations: Floats, level: float) -> tuple[Floats, Floats]:
    """A normal interval for the logit, so that it stays between 0 and 1."""
    centre = np.clip(centre, 1e-15, 1 - 1e-15)
    reach = NormalDist().inv_cdf((1 + level) / 2) * deviations / (centre * (1 - centre))
    odds, stretch = centre / (1 - centre), np.exp(np.minimum(reach, 300))
    return odds / (odds + stretch), odds / (odds + 1 / stretch)


def row_batches(tree: BayesNet, n_rows: int) -> list[slice]:
    return batches(
        n_rows, _ENTRIES_A_BATCH // (lg.n_logits(tree.wiring) * tree.wiring.n_states[-1])
    )


def information(
    tree: BayesNet, trials: Observations, moves: Sequence[Floats] | None = None
) -> Floats:
    """The trials' Fisher information: in logits, or in the numbers that `moves` is for."""
    total, weights = np.zeros((lg.n_logits(tree.wiring),) * 2), trials.counts.sum(axis=1)
    tree = tree.with_priors(trials.priors) if trials.priors else tree
    for part in row_batches(tree, len(weights)):
        vectors = lg.trial_vectors(tree, trials.settings[part], moves)
        flat = (vectors * np.sqrt(weights[part, None, None])).reshape(-1, len(total))
        total += flat.T @ flat
    return total


def prior_precision(tree: BayesNet) -> Floats:
    """The prior's curvature, which fades for extreme rows, and so is kept above a floor."""
    precision = np.zeros((lg.n_logits(tree.wiring),) * 2)
    for node, block in lg.blocks(tree.wiring).items():
        table = tree.tables[node]
        by_row = lg.contrasts(table.shape[1]).T @ lg.table_slopes(table)
        places = np.arange(block.start, block.stop).reshape(by_row.shape[:2])
        precision[places[:, :, None], places[:, None, :]] = CONCENTRATION * table.shape[1] * by_row
    return precision + _FLOOR * np.eye(len(precision))


def fit(
    wiring: Wiring, trials: Observations, last: BayesNet | None, rng: np.random.Generator
) -> BayesNet:
    """The likelihood has local optima. So EM runs from several starts, the last fit among them,
    and then from copies of the best with a part drawn afresh. Fisher scoring finishes the best.
    """
    best, count = None if last is None else list(last.gate_tables), CompiledCounts(wiring, trials)
    for generation, n_steps in enumerate(_EM_STEPS):
        starts = random_tables(wiring, _STARTS, rng)
        if best is not None:
            _inherit(wiring, starts, best, _STARTS if generation else 1, rng)
        # Under the full prior, a start yet to find the signal would sink to uniform tables.
        roamed = fit_em(
            wiring, starts, trials, smoothing=CONCENTRATION / 4, max_iter=n_steps, count=count
        )
        fits = fit_em(
            wiring,
            matched_to_measurements(wiring, roamed.tables, trials),
            trials,
            smoothing=CONCENTRATION,
            max_iter=_SETTLING_STEPS,
            count=count,
        )
        best = fits.best()
    assert best is not None
    tree = BayesNet.of(wiring, best)
    return _polished(tree, trials, count) if lg.n_logits(wiring) <= _MOST_POLISHED else tree


def _inherit(
    wiring: Wiring, starts: list[Floats], best: list[Floats], n_heirs: int, rng: np.random.Generator
) -> None:
    """The first start becomes `best`; the next ones too, but for one gate and its parents."""
    for heir in range(n_heirs):
        changed = int(rng.choice(wiring.gates))
        fresh = {changed, *wiring.parents[changed]} if heir else set()
        for node, start, table in zip(wiring.gates, starts, best, strict=True):
            if node not in fresh:
                start[heir] = table


def _polished(tree: BayesNet, trials: Observations, count: CompiledCounts) -> BayesNet:
    def score_and_gradient(at: BayesNet) -> tuple[float, Floats]:
        found, parts = count([table[None] for table in at.gate_tables]), []
        for table, counts in zip(at.gate_tables, found.tables, strict=True):
            seen = counts[0] + CONCENTRATION
            excess = seen - seen.sum(axis=1, keepdims=True) * table
            parts.append((excess @ lg.contrasts(table.shape[1])).ravel())
        prior = CONCENTRATION * sum(np.log(table).sum() for table in at.gate_tables)
        return float(found.scores[0] + prior), np.concatenate(parts)

    score, gradient = score_and_gradient(tree)
    for _ in range(_NEWTON_STEPS):
        step, before = np.linalg.solve(Laplace.at(tree, trials).precision, gradient), score
        for length in (1, 0.3, 0.1, 0.01):
            moved = lg.from_logits(tree.wiring, lg.to_logits(tree) + length * step)
            if (found := score_and_gradient(moved))[0] > score:
                tree, (score, gradient) = moved, found
                break
        if score - before < 0.01:
            break
    return tree
