"""What the trials say of a system: draws of its tables, by Hamiltonian Monte Carlo.

Half of the chains learn how far the gates rise with their parents, and half assume nothing of it.
An interval holds under either prior, so it widens only where the trials leave the choice open.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from hiddenwood.arrays import Floats, Ints
from hiddenwood.causal.bayes_net import BayesNet, total_variation
from hiddenwood.causal.fit.draws import Draws, central
from hiddenwood.causal.fit.em import fit_em
from hiddenwood.causal.fit.laplace import Laplace, information
from hiddenwood.causal.fit.table_prior import TablePrior, Traits
from hiddenwood.causal.inference.compiled_counts import CompiledCounts
from hiddenwood.causal.model.observations import Observations
from hiddenwood.causal.orientation import oriented

_MAY_RISE = np.array([True, True, False, False])  # by chain
_WARM_UP, _ACCEPTED = 50, 0.7
_ALL_LEAPS, _MOST_LEAPS, _REACH = 1000, 10, 2.0  # a trajectory's reach is in standard deviations
_MOST_DENSE = 1000  # numbers, for a metric that knows their correlations
_SHORTEST_STEP = 0.03  # with less, the chains do not cross the posterior
_SETTINGS_FOR_THE_MEAN = 1500


@dataclass(frozen=True)
class Belief:
    tree: BayesNet  # nearest to the posterior's mean
    draws: Draws
    fallback: Laplace | None  # where the chains crawl, as they do past a million trials

    def bounds(self, drawn: Floats, level: float) -> Floats:
        """Of any quantity that is given as (chains, draws, ...)."""
        lows, highs = np.stack([central(drawn[each == _MAY_RISE], level) for each in (1, 0)], 1)
        return np.array([lows.min(axis=0), highs.max(axis=0)])

    def interval(self, settings: Ints, level: float) -> tuple[Floats, Floats]:
        parts = [self.bounds(each, level) for each in self.draws.predictions(settings)]
        held = [*np.concatenate(parts, axis=1), self.tree.predict(settings)]
        if self.fallback:
            held += self.fallback.interval(settings, level)
        return np.min(held, axis=0), np.max(held, axis=0)

    def table_bounds(
        self, on_states: Sequence[int], measured: Sequence[int], level: float
    ) -> list[Floats]:
        """For each gate, (2, table rows, states). Each draw is oriented, as `tree` is."""
        wiring, drawn = self.tree.wiring, self.draws.tables
        turned = [
            oriented(
                BayesNet.of(wiring, [table[at] for table in drawn]), on_states, measured
            ).gate_tables
            for at in np.ndindex(drawn[0].shape[:2])
        ]
        by_gate = zip(drawn, zip(*turned, strict=True), strict=True)
        return [self.bounds(np.reshape(own, table.shape), level) for table, own in by_gate]

    def expected_error(self, settings: Ints, tree: BayesNet | None = None) -> float:
        """The expected mean total variation between the truth and a tree: by default, its own."""
        drawn = np.concatenate([*self.draws.predictions(settings)], axis=2)
        error = float(total_variation(drawn, (tree or self.tree).predict(settings)).mean())
        return max(error, self.fallback.expected_error(settings)) if self.fallback else error


def believe(
    mode: BayesNet,
    trials: Observations,
    on_states: Sequence[int],
    served: Ints,
    rng: np.random.Generator,
) -> Belief:
    """The chains start near the `mode`. The mean is matched at the `served` settings and trials."""
    wiring = mode.wiring
    count, measured = CompiledCounts(wiring, trials), trials.measured(wiring)
    start = [table[None] for table in mode.gate_tables]
    milder = fit_em(wiring, start, trials, smoothing=0.5, max_iter=30, count=count).best()
    first = oriented(BayesNet.of(wiring, milder), on_states, measured)
    sampler = _Sampler(TablePrior(wiring, on_states), first, trials, count, rng)
    draws = Draws(wiring, sampler.run(), mode.priors)
    tried = trials.settings[:, : wiring.n_inputs]
    tried = rng.permutation(tried[(tried >= 0).all(axis=1)])
    tree = draws.nearest_tree(np.concatenate([served, tried])[:_SETTINGS_FOR_THE_MEAN])
    tree = oriented(tree, on_states, measured)
    crawls = np.median(sampler.steps) < _SHORTEST_STEP
    return Belief(tree, draws, Laplace.at(mode, trials) if crawls else None)


class _Sampler:
    def __init__(
        self,
        prior: TablePrior,
        first: BayesNet,
        trials: Observations,
        count: CompiledCounts,
        rng: np.random.Generator,
    ) -> None:
        self._prior, self._trials, self._count, self._rng = prior, trials, count, rng
        self._wiring = first.wiring
        self._numbers = np.tile(prior.numbers(first.gate_tables), (len(_MAY_RISE), 1))
        self._likelihood = self._likelihood_at(self._numbers)
        self.steps = np.full(len(_MAY_RISE), 0.1)

    def run(self) -> list[Floats]:
        traits, kept = self._prior.first_traits(len(_MAY_RISE)), []
        for turn in range(_WARM_UP):
            if turn in (0, _WARM_UP // 5, _WARM_UP // 2):
                metric = self._metric(traits)
            accepted = self._move(traits, *metric)
            self.steps *= np.exp((accepted - _ACCEPTED) * (1 - 0.8 * turn / _WARM_UP))
            traits = self._prior.redrawn(self._numbers, traits, _MAY_RISE, self._rng)
        for _ in range(_ALL_LEAPS // self._n_leaps):
            self._move(traits, *metric)
            kept.append(self._prior.entries(self._numbers))
            traits = self._prior.redrawn(self._numbers, traits, _MAY_RISE, self._rng)
        tables = self._count.split(np.concatenate(np.stack(kept, axis=1)))
        return [table.reshape(len(_MAY_RISE), len(kept), *table.shape[1:]) for table in tables]

    @property
    def _n_leaps(self) -> int:
        return int(np.clip(_REACH / np.median(self.steps), 2, _MOST_LEAPS))

    def _likelihood_at(self, numbers: Floats) -> tuple[Floats, Floats]:
        counts, scores = self._count.flat(self._prior.entries(numbers))
        return scores, self._prior.pulled_back(numbers, counts)

    def _metric(self, traits: Traits) -> tuple[Callable[[Floats], Floats], ...]:
        """Multiplication by a root of the posterior's covariance, and by its transpose."""
        size, weights = self._numbers.shape[1], traits.weights.mean(axis=0, keepdims=True)
        if size > _MOST_DENSE:
            seen = self._count.flat(self._prior.entries(self._numbers))[0].mean(axis=0)
            return (self._prior.rough_root(seen, weights[0]),) * 2
        precision = self._prior.times_precision(np.eye(size), weights)
        for numbers in self._numbers:
            tables = [own[0] for own in self._count.split(self._prior.entries(numbers[None]))]
            own = information(
                BayesNet.of(self._wiring, tables), self._trials, self._prior.moves(numbers)
            )
            precision += own / len(self._numbers)
        sizes, axes = np.linalg.eigh(precision)
        root = axes / np.sqrt(np.maximum(sizes, weights.min()))
        return lambda vectors: vectors @ root, lambda vectors: vectors @ root.T

    def _move(
        self, traits: Traits, into: Callable[[Floats], Floats], back: Callable[[Floats], Floats]
    ) -> Floats:
        """One trajectory for each chain. Returns the chances that they were accepted with."""
        numbers, (scores, slopes) = self._numbers, self._likelihood
        speeds = self._rng.normal(size=numbers.shape)
        energy, pull = self._prior.energy(numbers, traits)
        before = scores - energy - (speeds**2).sum(axis=1) / 2
        steps = (self.steps * self._rng.uniform(0.5, 1.5, len(numbers)))[:, None]
        for leap in range(self._n_leaps):
            speeds = speeds + steps * (1 if leap else 0.5) * into(slopes - pull)
            numbers = numbers + steps * back(speeds)
            scores, slopes = self._likelihood_at(numbers)
            energy, pull = self._prior.energy(numbers, traits)
        speeds = speeds + steps / 2 * into(slopes - pull)
        gain = scores - energy - (speeds**2).sum(axis=1) / 2 - before
        chances: Floats = np.exp(np.minimum(np.nan_to_num(gain, nan=-np.inf), 0))
        taken = self._rng.random(len(numbers)) < chances
        self._numbers = np.where(taken[:, None], numbers, self._numbers)
        old_scores, old_slopes = self._likelihood
        self._likelihood = (
            np.where(taken, scores, old_scores),
            np.where(taken[:, None], slopes, old_slopes),
        )
        return chances
