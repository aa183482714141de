"""The probability of one state of the target, as a function of the inputs.

Questions about it are answered exactly from a decision diagram, if one fits in memory. Otherwise
they are put to the network itself, by variable elimination, sampling or a search.
A pattern, such as `fixed`, holds some inputs at a state, and has a gap for each of the others.
"""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from hiddenwood.arrays import GAP, Bools, Floats, Ints, batches, split_by
from hiddenwood.causal.analysis import bdd
from hiddenwood.causal.analysis.best_setting import best_setting
from hiddenwood.causal.analysis.diagram import Diagram, TooLarge
from hiddenwood.causal.analysis.effects import exact_effects, sampled_effects
from hiddenwood.causal.analysis.exclusions import best_allowed
from hiddenwood.causal.analysis.sampling import affordable_rows, every_setting
from hiddenwood.causal.bayes_net import BayesNet
from hiddenwood.causal.model.settings import with_each_state


@dataclass(frozen=True)
class Importance:
    """Each field has an entry for each input."""

    given: list[Floats]  # the state's probability with the input set to each of its states
    # `given[i][1] - given[i][0]`, computed where possible without the cancellation of subtracting
    shifts: Floats
    total_effects: Floats  # Sobol's total indices; NaN if the network is too large for them
    standard_errors: Floats | None = None  # of total effects that were sampled


@dataclass(frozen=True)
class Response:
    """P(target = `state` | inputs) in a network."""

    net: BayesNet
    state: int
    diagram: Diagram | None  # the whole function as a decision diagram, unless that is too large

    @classmethod
    def of(cls, net: BayesNet, state: int) -> "Response":
        """Build a diagram from deterministic gates, or else from the predictions at all settings.

        Failing both, go without one. Raises `TooLarge` if the network is too costly even for its
        mean and one prediction for each state of each input.
        """
        n_states = net.wiring.input_states
        with suppress(TooLarge, bdd.NotDeterministic):
            return cls(net, state, bdd.takes_state(net, state).layered())
        with suppress(TooLarge):
            settings = every_setting(n_states, np.full(len(n_states), GAP), affordable_rows(net))
            return cls(net, state, Diagram.of_table(n_states, net.predict(settings)[:, state]))
        if affordable_rows(net, with_gaps=True) <= sum(n_states):
            raise TooLarge
        return cls(net, state, None)

    def with_priors(self, priors: Sequence[Floats]) -> "Response":
        return replace(self, net=self.net.with_priors(priors))

    @cached_property
    def mean(self) -> float:
        """The state's probability when every input follows its prior."""
        return self.given(np.full(self.net.wiring.n_inputs, GAP))

    def given(self, fixed: Ints) -> float:
        """The mean with some inputs held, and the others following their priors."""
        if self.diagram is None:
            return min(float(self.net.predict(fixed[None])[0, self.state]), 1.0)
        return min(self.diagram.mean(self._holding(fixed)), 1.0)

    def depends_on(self, fixed: Ints) -> Bools:
        """The free inputs that can change `given`. Without a diagram, none can be ruled out."""
        if self.diagram is None:
            return np.asarray(fixed == GAP)
        return self.diagram.depends_on([prior > 0 for prior in self._holding(fixed)])

    def importance(self, rng: np.random.Generator) -> Importance:
        """Each input's effect, from the diagram, by elimination or by sampling, in that order."""
        net, n_states = self.net, self.net.wiring.input_states
        if self.diagram is None:
            all_free = np.full((1, len(n_states)), GAP, dtype=np.int16)
            held = with_each_state(all_free, n_states)  # a pattern for each state of each input
            parts = [net.predict(held[rows])[:, self.state] for rows in batches(len(held), 512)]
            given = split_by(np.concatenate(parts), n_states)
        else:
            given, variance = self.diagram.given(net.priors), self.diagram.variance(net.priors)
            with suppress(TooLarge):
                shifts, variances = self.diagram.changes(net.priors)
                # If the function is constant, every total effect is 0.
                total_effects = np.minimum(variances / (variance or np.inf), 1)
                return Importance(given, shifts, total_effects)
        # The sum makes the shift 0 for an input that has only one state.
        shifts = np.array([np.diff(means[:2]).sum() for means in given])
        with suppress(TooLarge):
            return Importance(given, shifts, exact_effects(net, self.state, self.mean))
        with suppress(TooLarge):
            return Importance(given, shifts, *sampled_effects(net, self.state, self.mean, rng))
        return Importance(given, shifts, np.full(len(given), np.nan))

    def best(
        self, fixed: Ints, excluded: Ints, rng: np.random.Generator
    ) -> tuple[Ints | None, bool]:
        """The setting that makes the state most probable, and whether that is proved.

        It fits the pattern `fixed`, and none of the `excluded` ones, (patterns, inputs). It is None
        if they leave no setting.
        """

        def search(held: Ints) -> tuple[Ints, bool]:
            if self.diagram is None:
                return best_setting(self.net, self.state, held, rng)
            return self.diagram.best(self.net.priors, held), True

        return best_allowed(search, self.given, self.net.wiring.input_states, fixed, excluded)

    def _holding(self, fixed: Ints) -> list[Floats]:
        """The priors, with those of the held inputs made certain."""
        pairs = zip(self.net.priors, fixed, strict=True)
        return [prior if state == GAP else np.eye(len(prior))[state] for prior, state in pairs]
