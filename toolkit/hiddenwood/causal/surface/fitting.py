"""Fitting all the rival models to measurements, and weighing them."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import softmax

from hiddenwood.arrays import Floats
from hiddenwood.causal.model.wiring import Wiring
from hiddenwood.causal.surface.linearised import Linearised
from hiddenwood.causal.surface.measurements import SHAPES, Measurements, Warp, Warped
from hiddenwood.causal.surface.posterior import Posterior, Prior
from hiddenwood.causal.surface.process import KERNELS, Objective, Process, closed_form
from hiddenwood.causal.surface.search import SUPPORT, Search
from hiddenwood.causal.surface.space import Space
from hiddenwood.causal.surface.tables import Tables
from hiddenwood.causal.surface.trees import Tree

MAX_POINTS = 5000  # A model holds a matrix of so many squared, which takes 200 MB.
MAX_PARAMETERS = 2000  # of a wiring's tables
# No model is the true one, so their evidence overstates their differences, and is divided by this.
# On measured tables, 5 predicted a little better than 1 or 10 did.
TEMPERATURE = 5
_LEAST_WEIGHT = 0.03  # A model with less is dropped, to save time.
_MOST_ENTRIES = 3 * MAX_POINTS**2  # in the matrices of all models that are kept
_SEARCHES = 4  # About every other one finds a true tree of 16 inputs.
SEARCHED_POINTS, _SEARCHED_INPUTS = 400, 32  # With these, one search takes about ten seconds.
_POINTS_AN_INPUT = 3  # A tree has about so many free numbers for each input.


@dataclass(frozen=True)
class Rival:
    """One fitted model: a Gaussian process prior, the outcome's warp, and their evidence."""

    prior: Prior
    warp: Warp
    log_evidence: float

    @property
    def kind(self) -> str:
        """It is "process", "tables" for the given wiring, or "tree" for a wiring that was found."""
        if not isinstance(self.prior, Linearised):
            return "process"
        return "tree" if isinstance(self.prior.model, Tree) else "tables"

    @property
    def tree(self) -> Tree:
        """The tree that was found, for a rival of the kind "tree"."""
        assert isinstance(self.prior, Linearised)
        assert isinstance(self.prior.model, Tree)
        return self.prior.model


@dataclass(frozen=True)
class Problem:
    """What is known before any trial: the inputs, any wiring, and the outcome's bounds."""

    space: Space
    wiring: Wiring | None = None  # one that was given, and has hidden nodes
    bounds: tuple[float, float] = (-np.inf, np.inf)
    objective: Objective = closed_form
    searches: bool = True  # for a tree, unless the given wiring fits best

    def rivals(self, data: Measurements, rng: np.random.Generator) -> list[Rival]:
        """Fit every kind of model on each warp that is worth trying. The best comes first."""
        # Two values stay two under any warp, and a frequency has its noise given.
        takes_warps = len(np.unique(data.values)) > 2 and not data.known_noise.any()
        shapes = list(SHAPES) if takes_warps else ["linear"]
        scales = {shape: Warped(data, Warp.of(shape, data, self.bounds)) for shape in shapes}
        starts = [Process.expected(self.space, kernel) for kernel in KERNELS.values()]
        if self.space.has_ranges:
            starts.append(Process.expected(replace(self.space, bends=True), KERNELS["smooth"]))
        found = [
            _rival(replace(start, objective=self.objective).refitted(warped), warped)
            for warped in scales.values()
            for start in starts
        ]
        process = best_of(found)
        # Tables are costly, so they are tried only without a warp, and with the process's.
        chosen = [scales[shape] for shape in dict.fromkeys(["linear", process.warp.shape])]
        if self.wiring is not None:
            tables = Tables(self.wiring, self.space)
            found += [_rival(tables.fit(warped, rng), warped) for warped in chosen]
        n_inputs = len(self.space.axes)
        is_in_reach = 2 < n_inputs <= min(_SEARCHED_INPUTS, len(data.points) / _POINTS_AN_INPUT)
        if self.searches and is_in_reach and best_of(found) is process:
            assert isinstance(process.prior, Process)
            found += self._trees(chosen, process.prior.relevances, rng)
        return sorted(found, key=lambda rival: -rival.log_evidence)

    def _trees(
        self, scales: Sequence[Warped], relevances: Floats, rng: np.random.Generator
    ) -> Iterator[Rival]:
        """Search for a tree several times, from different orders of the inputs.

        The first search adds the inputs by their relevance, and each later one shuffles them more.
        """
        highest = -np.inf
        for turn in range(_SEARCHES):
            warped = scales[turn % len(scales)]
            order = np.argsort(-np.log(relevances) + turn * rng.standard_normal(len(relevances)))
            search = Search(self.space, warped.at_most(SEARCHED_POINTS))
            tree = search.run(order.tolist(), rng)
            rival = _rival(tree.refitted(warped), warped)
            if abs(rival.log_evidence - highest) < 0.1 * SUPPORT:  # The best was found again.
                return
            highest = max(highest, rival.log_evidence)
            yield rival


def _rival(prior: Prior, data: Warped) -> Rival:
    return Rival(prior, data.warp, Posterior(prior, data).log_evidence)


def best_of(rivals: Iterable[Rival]) -> Rival:
    return max(rivals, key=lambda rival: rival.log_evidence)


def weighed(rivals: Sequence[Rival], n_points: int) -> list[tuple[float, Rival]]:
    """The rivals that are worth keeping, with weights that sum to 1. They must come best first."""
    weights = softmax([rival.log_evidence / TEMPERATURE for rival in rivals])
    kept = weights[weights >= _LEAST_WEIGHT][: _MOST_ENTRIES // n_points**2]
    return list(zip((kept / kept.sum()).tolist(), rivals, strict=False))
