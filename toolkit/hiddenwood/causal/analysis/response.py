"""A state's probability as a function of the inputs, and the way taken to each answer about it."""

import copy
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from hiddenwood.arrays import GAP, Bools, Floats, Ints, batches
from hiddenwood.causal.analysis import bdd
from hiddenwood.causal.analysis.best_setting import best_setting
from hiddenwood.causal.analysis.diagram import Diagram, TooLarge
from hiddenwood.causal.analysis.effects import exact_effects, sampled_effects
from hiddenwood.causal.analysis.exclusions import best_allowed
from hiddenwood.causal.analysis.settings import affordable_rows, every_setting, neighbours
from hiddenwood.causal.bayes_net import BayesNet

_FEWEST_DRAWS, _MOST_DRAWS = 200, 20_000


@dataclass(frozen=True)
class Importance:
    """By input."""

    given: list[Floats]  # the state's probability with the input set to each of its states
    shifts: Floats  # the second of these less the first
    total_effects: Floats
    standard_errors: Floats | None = None  # of total effects that were sampled


class Response:
    """Raises `TooLarge` if not even the probability can be had."""

    def __init__(self, tree: BayesNet, state: int) -> None:
        self._tree, self._state = tree, state
        self._n_states = tree.wiring.n_states[: tree.wiring.n_inputs]
        self._unset = np.full((1, len(self._n_states)), GAP, dtype=np.int16)
        self.diagram = self._held_whole()
        if self.diagram is None and affordable_rows(tree, with_gaps=True) <= sum(self._n_states):
            raise TooLarge
        self.mean = min(self.given(self._unset[0]), 1.0)

    def with_priors(self, priors: Sequence[Floats]) -> "Response":
        """The same function under other priors. The diagram does not depend on them."""
        other = copy.copy(self)
        other._tree = self._tree.with_priors(priors)  # noqa: SLF001
        other.mean = min(other.given(self._unset[0]), 1.0)
        return other

    def at(self, settings: Ints) -> Floats:
        return self._tree.predict(settings)[:, self._state]

    def importance(self, rng: np.random.Generator) -> Importance:
        priors = self._tree.priors
        if self.diagram is None:
            around = neighbours(self._unset, self._n_states)
            found = np.concatenate([self.at(around[part]) for part in batches(len(around), 512)])
            given = np.split(found, np.cumsum(self._n_states)[:-1])
        else:
            given, variance = self.diagram.given(priors), self.diagram.variance(priors)
            with suppress(TooLarge):
                changes = self.diagram.changes(priors)
                effects = changes.variances / variance if variance else 0 * changes.variances
                return Importance(given, changes.shifts, np.minimum(effects, 1))
        shifts = np.array([own[:2][-1] - own[0] for own in given])
        with suppress(TooLarge):
            return Importance(given, shifts, exact_effects(self._tree, self._state, self.mean))
        n_draws = min(_MOST_DRAWS, 4 * affordable_rows(self._tree) // sum(self._n_states))
        if n_draws < _FEWEST_DRAWS:
            return Importance(given, shifts, np.full(len(given), np.nan))
        sampled = sampled_effects(self._tree, self._state, self.mean, n_draws, rng)
        return Importance(given, shifts, *sampled)

    def given(self, fixed: Ints) -> float:
        """With the inputs that are not gaps held, and the others following their priors."""
        if self.diagram is None:
            return float(self.at(fixed[None])[0])
        return min(self.diagram.mean(self._holding(fixed)), 1.0)

    def depends_on(self, fixed: Ints) -> Bools:
        """The free inputs that can change `given`. Without a diagram, none can be ruled out."""
        if self.diagram is None:
            return np.asarray(fixed == GAP)
        return self.diagram.depends_on([prior > 0 for prior in self._holding(fixed)])

    def best(
        self, fixed: Ints, excluded: Ints, rng: np.random.Generator
    ) -> tuple[Ints | None, bool]:
        """A setting that fits no excluded pattern, and whether it is proved to be the best."""

        def search(held: Ints) -> tuple[Ints, bool]:
            if self.diagram is None:
                return best_setting(self._tree, self._state, held, rng)
            return self.diagram.best(self._tree.priors, held), True

        return best_allowed(search, self.given, self._n_states, fixed, excluded)

    def _holding(self, fixed: Ints) -> list[Floats]:
        pairs = zip(self._tree.priors, fixed, strict=True)
        return [own if at == GAP else np.eye(len(own))[at] for own, at in pairs]

    def _held_whole(self) -> Diagram | None:
        with suppress(TooLarge, bdd.NotDeterministic):
            return bdd.takes_state(self._tree, self._state).layered()
        with suppress(TooLarge):
            settings = every_setting(self._n_states, None, affordable_rows(self._tree))
            return Diagram.of_table(self._n_states, self.at(settings))
        return None
