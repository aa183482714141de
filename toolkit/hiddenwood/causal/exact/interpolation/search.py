"""The main loop of interpolation: fill the tables, look for a wrong prediction, and repair it."""

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from hiddenwood.arrays import Floats, Ints
from hiddenwood.causal.bayes_net import BayesNet, total_variation
from hiddenwood.causal.exact.accuracy import rare_goal
from hiddenwood.causal.exact.answers import OutOfBudget, Transcript, all_certain
from hiddenwood.causal.exact.batching import run_together
from hiddenwood.causal.exact.interpolation.blame import blame
from hiddenwood.causal.exact.interpolation.nodes import Gate, make_gates
from hiddenwood.causal.exact.interpolation.verification import Verifier
from hiddenwood.causal.exact.task import Task
from hiddenwood.causal.model.settings import neighbourhood

# After so many repairs that achieve nothing, the search gives up. The number is a judgement.
_MOST_FAILURES = 4


@dataclass(frozen=True)
class Interpolation:
    function: BayesNet | None  # Entries may be negative. It is None if the budget ended too soon.
    gates: dict[int, Gate]  # for each gate, the pivots and contexts that were found
    fresh: Ints  # answered settings that were not used to choose or fit anything


def interpolate(
    task: Task, *, deterministic_bounds: Sequence[int] = (), most_probes: float = math.inf
) -> Interpolation:
    """Learn the function of a tree. It is taken as deterministic until an answer shows otherwise.

    While it is, the `deterministic_bounds` replace the wiring's numbers of states, if they are
    given. A *probe* is a random setting that looks for a state which has not been found yet. After
    `most_probes` fruitless ones in a row, no more are asked.
    """
    with suppress(_NotDeterministic):
        bounded = task.wiring.with_states(deterministic_bounds or task.wiring.n_states)
        return _Search(replace(task, wiring=bounded), True, most_probes).run()
    return _Search(task, False, most_probes).run()


class _NotDeterministic(Exception):
    """An answer came that is not a single state."""


class _Answers(Transcript):
    """Watches the answers as they come, for uncertain ones and for rare outcomes."""

    def __init__(self, task: Task, is_deterministic: bool) -> None:
        super().__init__(task.log)
        self._tolerance, self._is_deterministic = task.tolerance, is_deterministic
        self.rare_goal = task.goal

    def record(self, settings: Ints, answers: Floats, kind: str | None = None) -> None:
        if self._is_deterministic and not all_certain(answers):
            raise _NotDeterministic
        self.rare_goal = min(self.rare_goal, rare_goal(answers, self._tolerance))
        super().record(settings, answers, kind)


class _Search:
    def __init__(self, task: Task, is_deterministic: bool, most_probes: float) -> None:
        self._task, self._wiring, examples = task, task.wiring, task.examples
        self._seen = _Answers(task, is_deterministic)
        self._seen.ask(examples, "example")
        self._baseline = _most_typical(examples) if len(examples) else task.usual
        rng = np.random.default_rng([task.seed, 1])
        self._gates = make_gates(task, self._baseline, is_deterministic, rng)
        self._verifier = Verifier(task, self._gates, self._seen, self._baseline, most_probes, rng)
        self._function: BayesNet | None = None
        self._fresh = {row.tobytes(): row for row in examples}
        self._fresh.pop(self._baseline.tobytes(), None)
        self._failures: set[bytes] = set()  # the wrong settings that resisted repair
        self._n_too_fine = 0  # the failed repairs of errors that matter only to rare outcomes

    def run(self) -> Interpolation:
        with suppress(OutOfBudget):
            # Every gate starts with its inputs' moves, so none need wait for the levels below.
            self._seen.ask_new(neighbourhood(self._wiring, self._baseline), "table")
            net = self._fill(set(self._wiring.gates))
            while len(self._failures) < _MOST_FAILURES:
                wrong = self._counterexamples(net)
                if not wrong:
                    self._verify(net)
                    wrong = self._counterexamples(net)
                if not wrong:
                    break
                net = self._repair(net, wrong[0])
        fresh = np.array([*self._fresh.values()], self._wiring.dtype)
        return Interpolation(self._function, self._gates, fresh.reshape(-1, self._wiring.n_inputs))

    @property
    def _goal(self) -> float:
        """The finer goal that rare outcomes need, until repairs at that level keep failing."""
        return self._seen.rare_goal if self._n_too_fine < _MOST_FAILURES else self._task.goal

    def _fill(self, stale: set[int]) -> BayesNet:
        """Fill the stale tables, and those above any node that gains a pivot, level by level."""
        gates = self._gates
        for level in self._wiring.levels:
            n_pivots = {node: len(gates[node].pivots) for node in level if node in stale}
            run_together([gates[node].fill() for node in n_pivots], self._seen, "table")
            grown = [node for node, count in n_pivots.items() if len(gates[node].pivots) > count]
            stale.update(self._wiring.child[node] for node in grown)
        for gate in gates.values():
            gate.is_complete = gate.is_full and all(parent.is_complete for parent in gate.parents)
        self._function = BayesNet.of(self._wiring, [gate.table for gate in gates.values()])
        return self._function

    def _errors(self, net: BayesNet, answered: Ints) -> Floats:
        """The error at each setting, or 0 where it is within the goal."""
        errors = total_variation(net.predict(answered), self._seen.ask(answered, "known"))
        return np.where(errors > self._goal, errors, 0)

    def _counterexamples(self, net: BayesNet) -> list[Ints]:
        """The wrong settings, the worst first; among equals, those nearest to the baseline."""
        settings = self._seen.settings
        errors, distances = self._errors(net, settings), (settings != self._baseline).sum(axis=1)
        wrong = settings[np.lexsort((distances, -errors))[: np.count_nonzero(errors)]]
        return [setting for setting in wrong if setting.tobytes() not in self._failures]

    def _verify(self, net: BayesNet) -> None:
        """Ask one batch of tests after another, until the model fails one."""
        has_rare_outcomes = self._goal < self._task.goal
        for kind, settings, most in self._verifier.tests(
            net, self._fresh, may_probe=not self._failures, has_rare_outcomes=has_rare_outcomes
        ):
            asked = self._seen.ask_new(settings, kind, most)
            if kind != "probe":
                self._fresh.update({row.tobytes(): row for row in asked})
            if self._errors(net, asked).any():
                return

    def _repair(self, net: BayesNet, setting: Ints) -> BayesNet:
        """Trace a wrong `setting` to its gate, and fill the tables again.

        The repair succeeds if a node gains a state, or if the error there falls by a tenth.
        """
        culprits: list[int] = []
        run_together([blame(net, self._gates, setting, culprits)], self._seen, "search")
        repaired = self._fill(set(culprits))
        before, after = (self._errors(each, setting[None])[0] for each in (net, repaired))
        if sum(repaired.wiring.n_states) > sum(net.wiring.n_states) or after < 0.9 * before:
            self._fresh.pop(setting.tobytes(), None)
        elif before <= self._task.goal:
            self._n_too_fine += 1
        else:
            self._failures.add(setting.tobytes())
        return repaired


def _most_typical(examples: Ints) -> Ints:
    """The example whose states are the commonest. In a fault tree, it masks the fewest inputs."""
    commonness = sum(np.bincount(column)[column] for column in examples.T)
    typical: Ints = examples[np.argmax(commonness)]
    return typical
