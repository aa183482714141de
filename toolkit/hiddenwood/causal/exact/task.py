"""What an exact learner is given."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from hiddenwood.arrays import Floats, Ints
from hiddenwood.causal.bayes_net import BayesNet, as_distributions, total_variation
from hiddenwood.causal.exact.accuracy import EXACT, ROUNDING, accuracy_goal, rare_goal
from hiddenwood.causal.exact.answers import AnswerLog
from hiddenwood.causal.model.wiring import Wiring


@dataclass(frozen=True)
class Task:
    """All that an exact learner is given: the wiring, the answers, the examples and the options."""

    wiring: Wiring  # The states of its hidden nodes are upper bounds.
    log: AnswerLog
    examples: Ints  # settings that occur naturally, whose answers cost nothing
    on_states: Sequence[int]  # for each node, the state that its names suggest is the active one
    open_nodes: frozenset[int] = frozenset()  # hidden nodes that may have any number of states
    tolerance: float = EXACT  # how far a probability in an answer may be from the truth
    seed: int = 0
    may_grow: frozenset[int] = frozenset()  # hidden nodes whose two states are only a default

    @cached_property
    def rng(self) -> np.random.Generator:
        return np.random.default_rng(self.seed)

    @property
    def usual(self) -> Ints:
        """The setting with every input off.

        It is a guess at the setting in which the other inputs least often mask a change in one.
        """
        off = 1 - np.array(self.on_states[: self.wiring.n_inputs])
        return np.asarray(off % self.wiring.input_states, dtype=self.wiring.dtype)

    @property
    def goal(self) -> float:
        """The largest error, in total variation, at which a model still agrees with an answer."""
        return accuracy_goal(self.tolerance)

    @property
    def rare_goal(self) -> float:
        """A finer `goal`, at which even the rarest outcome seen has a small relative error."""
        return max(rare_goal(self.log.answers, self.tolerance), ROUNDING)

    def errors(
        self, net: BayesNet, answered: Ints, inputs: Sequence[int] | slice = slice(None)
    ) -> Floats:
        """For each setting, the total variation between the prediction and the logged answer.

        `inputs` picks the columns of `answered` that the model has. No experiment is made.
        """
        predicted = as_distributions(net.predict(answered[:, inputs]))
        return total_variation(predicted, self.log.ask(answered, "known"))

    def misfit(self, net: BayesNet) -> float:
        """The largest error on any answer."""
        return float(self.errors(net, self.log.settings).max(initial=0))
