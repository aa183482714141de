"""The response surface: a weighted mean of the rival models, on the outcome's own scale.

Its intervals average the models' quantiles. They are calibrated on outcomes that were left out, as
in cross-conformal prediction (Vovk, 2015). Each fold repeats all that was fitted, the search for a
wiring too, since a model that has chosen among many wirings flatters itself.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy.special import ndtri, stdtrit

from hiddenwood.arrays import Floats, batches
from hiddenwood.causal.surface.fitting import Problem, Rival, weighed
from hiddenwood.causal.surface.measurements import Measurements, Warp, Warped, distinct_points
from hiddenwood.causal.surface.posterior import Posterior
from hiddenwood.causal.surface.process import closed_form

LEAST_POINTS = 5  # With fewer, nothing can be left out, and an interval is the whole range.
N_DRAWS = 200  # functions, so that a 90% interval has ten beyond each end
_FOLDS = 5
_MOST_LEFT_OUT = 400  # So many points tell a 90% quantile to within 1.5%, and end the folds early.
_DEVIATES = np.r_[np.linspace(0, 4, 201), np.geomspace(4.1, 100, 40)]  # at which scores are read
_SEARCH_MATTERS = 0.2  # If found trees have less weight, the folds do without the costly search.


@dataclass(frozen=True)
class Component:
    """One model's normal prediction at some points, on its warped scale, with its weight."""

    weight: float
    warp: Warp
    means: Floats
    variances: Floats
    noise: float

    def mean(self) -> Floats:
        """The mean outcome at each point, on the outcome's own scale."""
        return self.warp.mean(self.means, self.variances + self.noise)

    def quantile(self, deviate: float, *, of_outcome: bool) -> Floats:
        """The value that lies `deviate` standard deviations from the middle of the prediction.

        It is for one new outcome if `of_outcome`, and else for the mean outcome.
        """
        if of_outcome:
            return self.warp.inverse(self.means + deviate * np.sqrt(self.variances + self.noise))
        return self.warp.mean(self.means + deviate * np.sqrt(self.variances), self.noise)

    def unbounded_variance(self) -> Floats:
        """The variance of one outcome, as if the warp were straight and there were no bounds."""
        slopes = self.warp.slopes(self.warp.inverse(self.means))
        return np.asarray((self.variances + self.noise) / slopes**2)

    def slopes(self) -> Floats:
        """How far the outcome moves for each unit on the warped scale."""
        ends = [self.quantile(deviate, of_outcome=True) for deviate in (-1, 1)]
        return np.asarray((ends[1] - ends[0]) / (2 * np.sqrt(self.variances + self.noise)))


@dataclass(frozen=True)
class LeftOut:
    """The cross-validation: each outcome, as predicted by models fitted without its point."""

    outcomes: Floats
    predictions: Floats
    scores: Floats  # the least deviate at which the interval holds the outcome
    variances: Floats  # that the models expected of the errors

    @property
    def error(self) -> float:
        return math.sqrt(((self.outcomes - self.predictions) ** 2).mean())

    def deviate(self, level: float) -> float:
        """The conformal quantile of the scores. Past the last, it grows as Student's t does."""
        scores, n_scores = np.sort(self.scores), len(self.scores)
        if (rank := math.ceil(level * (n_scores + 1))) <= n_scores:
            return float(scores[rank - 1])
        reached, wanted = stdtrit(n_scores, (1 + np.array([n_scores / (n_scores + 1), level])) / 2)
        return float(wanted * max(scores[-1] / reached, 1))


class Surface:
    """Fits all rival models to the measurements, and averages them by their evidence."""

    def __init__(self, problem: Problem, data: Measurements, seed: Sequence[int]) -> None:
        self.problem, self.data, self._seed = problem, data, seed
        self.rivals = problem.rivals(data, self.rng())
        self.kept = weighed(self.rivals, len(data.points))

    def rng(self, *salt: int) -> np.random.Generator:
        return np.random.default_rng([*self._seed, *salt])

    def weight_of(self, kind: str) -> float:
        """The total weight in the average of the rivals of one `Rival.kind`."""
        return sum(weight for weight, rival in self.kept if rival.kind == kind)

    def best(self, kind: str) -> Rival | None:
        """The rival of this kind with the highest evidence, if any was fitted."""
        return next((rival for rival in self.rivals if rival.kind == kind), None)

    def lead_of(self, kind: str) -> float:
        """The log Bayes factor of the best rival of this kind over the best Gaussian process."""
        own, process = self.best(kind), self.best("process")
        return own.log_evidence - process.log_evidence if own and process else -math.inf

    def posterior_of(self, rival: Rival) -> Posterior:
        return Posterior(rival.prior, Warped(self.data, rival.warp))

    def mean(self, points: Floats) -> Floats:
        return _mean(self._components(points))

    def moments(self, points: Floats) -> tuple[Floats, Floats]:
        """The mean outcome and its variance, to which the models' disagreement adds."""
        components = self._components(points)
        mean = _mean(components)
        parts = (
            b.weight * (b.slopes() ** 2 * b.variances + (b.mean() - mean) ** 2) for b in components
        )
        return mean, np.asarray(sum(parts))

    def joint(self, points: Floats) -> tuple[Floats, Floats, Floats]:
        """The mean outcomes, their covariance matrix, and the variance of each one's noise."""
        components = self._components(points)
        mean, covariance, noise = (
            _mean(components),
            np.zeros((len(points),) * 2),
            np.zeros(len(points)),
        )
        for component, posterior in zip(components, self._posteriors, strict=True):
            slopes, apart = component.slopes(), component.mean() - mean
            own = posterior.covariance(points) * np.outer(slopes, slopes) + np.outer(apart, apart)
            covariance += component.weight * own
            noise += component.weight * component.noise * slopes**2
        if self.data.known_noise.any():  # One trial's outcome is then a state, or not that state.
            noise += np.maximum(mean * (1 - mean), covariance.diagonal())
        return mean, covariance, noise

    def interval(self, points: Floats, level: float, *, of_outcome: bool) -> Floats:
        """Low and high bounds (2, points) on one new outcome, or on the mean outcome."""
        if not self.is_tested:
            return np.repeat(np.array(self.problem.bounds)[:, None], len(points), axis=1)
        deviate = self._widening * float(stdtrit(self._freedom, (1 + level) / 2))
        deviate = self.left_out.deviate(level) if of_outcome else deviate
        components = self._components(points)
        low, high = (_quantile(components, side * deviate, of_outcome) for side in (-1, 1))
        if not of_outcome:
            # Where the models disagree, their own intervals say too little.
            mean = _mean(components)
            apart = deviate**2 * sum(each.weight * (each.mean() - mean) ** 2 for each in components)
            low = mean - np.sqrt((mean - low) ** 2 + apart)
            high = mean + np.sqrt((high - mean) ** 2 + apart)
        return np.asarray(np.clip([low, high], *self.problem.bounds))

    def draws(self, points: Floats) -> Floats:
        """The mean outcome, and then `N_DRAWS` functions from the posterior: (points, 1 + draws).

        The functions are the same at every call. Each comes from one model, by their weights.
        """
        points, where = distinct_points(points)
        components = self._components(points)
        ends = np.round(np.cumsum([0, *(component.weight for component in components)]) * N_DRAWS)
        mean, parts = _mean(components)[:, None], []
        for place, (component, posterior) in enumerate(
            zip(components, self._posteriors, strict=True)
        ):
            n_draws = int(ends[place + 1] - ends[place])
            drawn = component.means[:, None] + posterior.deviations(
                points, n_draws, self.rng(place)
            )
            grid = np.linspace(drawn.min(initial=0), drawn.max(initial=1), 2048)
            parts.append(np.interp(drawn, grid, component.warp.mean(grid, component.noise)))
        tails = np.sqrt(self._freedom / self.rng().chisquare(self._freedom, N_DRAWS))
        widened = mean + self._widening * tails * (np.hstack(parts) - mean)
        return np.asarray(np.hstack([mean, widened]).clip(*self.problem.bounds)[where])

    @property
    def is_tested(self) -> bool:
        """Whether there are enough outcomes, and varied ones, to tell the error."""
        is_varied = np.ptp(self.data.values) > 0 or self.data.known_noise.any()
        return bool(len(self._whole) >= LEAST_POINTS and is_varied)

    @cached_property
    def left_out(self) -> LeftOut:
        """Each fold's models are fitted without it, and then take in all points but one in turn."""
        data = self.data
        searches = self.weight_of("tree") > _SEARCH_MATTERS
        problem = replace(self.problem, objective=closed_form, searches=searches)
        order = self.rng().permutation(self._whole)
        parts = batches(min(len(order), _MOST_LEFT_OUT), len(order) // _FOLDS + 1)
        found: list[Any] = []
        for number, places in enumerate(np.sort(order[part]) for part in parts):
            is_out = np.isin(np.arange(len(data.points)), places)
            rivals = problem.rivals(data.at(~is_out), self.rng(number))
            held, components = data.at(is_out), []
            for weight, rival in weighed(rivals, len(data.points)):
                posterior = self.posterior_of(rival)
                means, variances = (each[held.where] for each in posterior.left_out(places))
                noise = rival.prior.noise + posterior.data.extra_noise[places][held.where]
                components.append(_component(weight, rival, means, variances, noise))
            lows, highs = (
                _quantile(components, side * _DEVIATES[:, None], True) for side in (-1, 1)
            )
            n_too_narrow = ((held.values < lows) | (held.values > highs))[:-1].sum(axis=0)
            expected = sum(each.weight * each.unbounded_variance() for each in components)
            found.append([held.values, _mean(components), _DEVIATES[n_too_narrow], expected])
        return LeftOut(*np.hstack(found))

    @cached_property
    def _widening(self) -> float:
        """The factor by which the models were too sure of left-out outcomes. It is at least 1."""
        if not self.is_tested:
            return 1
        left_out = self.left_out
        if self.data.known_noise.any():  # A frequency is far from normal, but has a variance.
            return max(1, left_out.error / math.sqrt(left_out.variances.mean()))
        return max(1, left_out.deviate(0.9) / float(ndtri(0.95)))

    @property
    def _freedom(self) -> int:
        """The degrees of freedom of the errors' t distribution, as in a linear regression."""
        if self.data.known_noise.any():
            return 1000  # With so many, it is the normal distribution.
        return max(len(self.data.values) - len(self.problem.space.axes) - 1, LEAST_POINTS)

    @property
    def _whole(self) -> Floats:
        """The places of the points that have no gap."""
        return np.flatnonzero(~self.data.has_gap)

    @cached_property
    def _posteriors(self) -> list[Posterior]:
        return [self.posterior_of(rival) for _, rival in self.kept]

    def _components(self, points: Floats) -> list[Component]:
        return [
            _component(weight, rival, *posterior.moments(points), rival.prior.noise)
            for (weight, rival), posterior in zip(self.kept, self._posteriors, strict=True)
        ]


def _component(
    weight: float, rival: Rival, means: Floats, variances: Floats, noise: float
) -> Component:
    if rival.kind != "process":
        # A product of many tables can run wild where no trial has been, and its variance then does
        # too. So it may leave the range of the outcomes only as far as it is sure.
        within = np.clip(means, *rival.warp.warped[[1, -2]])
        means = within + (means - within) / (1 + variances)
    return Component(weight, rival.warp, means, variances, noise)


def _mean(components: Sequence[Component]) -> Floats:
    mean = sum(component.weight * component.mean() for component in components)
    return np.clip(mean, *components[0].warp.bounds)


def _quantile(components: Sequence[Component], deviate: float, of_outcome: bool) -> Floats:
    quantile = sum(
        each.weight * each.quantile(deviate, of_outcome=of_outcome) for each in components
    )
    return np.clip(quantile, *components[0].warp.bounds)
