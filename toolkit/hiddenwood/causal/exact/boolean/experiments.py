"""The oracle as the Boolean search sees it: by which nodes are on, whatever their states' order."""

from collections.abc import Sequence

import numpy as np

from hiddenwood.arrays import Bools, Ints
from hiddenwood.causal.bayes_net import BayesNet
from hiddenwood.causal.exact.answers import Transcript
from hiddenwood.causal.exact.task import Task
from hiddenwood.chains import Counting


class Experiments:
    """Asks and records settings that are Boolean arrays (rows, inputs), with True for on."""

    def __init__(self, task: Task) -> None:
        self.task, self.wiring, self.seen = task, task.wiring, Transcript(task.log)
        self.on_states = np.array(task.on_states)
        self.seen.ask(task.examples, "example")

    def translated(self, settings: Ints) -> Bools:
        """From the inputs' states to whether they are on, or back: the map is its own inverse."""
        return np.asarray(settings == self.on_states[: self.wiring.n_inputs])

    def ask(self, settings: Bools, kind: str) -> None:
        self.seen.ask(self.translated(settings), kind)

    def new(self, settings: Bools) -> Bools:
        """Those of the settings that have not been asked."""
        return np.asarray(settings[self.seen.is_new(self.translated(settings))])

    @property
    def settings(self) -> Bools:
        return self.translated(self.seen.settings)

    @property
    def outcomes(self) -> Bools:
        """For each of `settings`, whether the target is likelier on than off."""
        return np.asarray(self.seen.answers[:, self.on_states[-1]] > 0.5)

    def as_net(self, gates: Sequence[Counting]) -> BayesNet:
        """The circuit with tables, in the nodes' own order of states."""
        chains, is_reversed = [], self.on_states == 0
        for node, gate in zip(self.wiring.gates, gates, strict=True):
            negated = gate.negated ^ is_reversed[list(self.wiring.parents[node])]
            truth = gate.truth ^ is_reversed[[node]]
            chains.append(Counting(tuple(negated.tolist()), tuple(truth.tolist())).chain())
        return BayesNet.of_chains(self.wiring, chains)
