"""FrugalExp's main loop: fill the tables, repair them on counterexamples, probe for more."""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.spatial import KDTree

from hiddenwood.arrays import Floats, Ints
from hiddenwood.causal.bayes_net import BayesNet, total_variation
from hiddenwood.causal.exact.accuracy import accuracy_goal, rare_goal
from hiddenwood.causal.exact.answers import AnswerLog, OutOfBudget, Retraced, all_certain
from hiddenwood.causal.exact.batching import Work, run_together
from hiddenwood.causal.exact.interpolation.blame import blame
from hiddenwood.causal.exact.interpolation.nodes import (
    DeterministicGate,
    Gate,
    Input,
    LinearGate,
    Target,
)
from hiddenwood.causal.exact.interpolation.probes import Prober
from hiddenwood.causal.model.settings import (
    corner_settings,
    natural_settings,
    neighbourhood,
    uniform_settings,
)
from hiddenwood.causal.model.wiring import Wiring

_OPEN_BOUND = 64  # states of a node whose count is left to the learner
_FRESH_SETTINGS = 12  # the fewest on which a model is checked, where the budget allows
_SCOUTS, _RARE_SETTINGS = 20, 100
_RARE = 1e-4
_FREE_LOOKS, _FEW_NOVEL = 3000, 0.1
_CLEARLY, _SHARE_OF_PAIRS, _PAIR_ROUNDS = 30, 0.999, 6
_FAILURES = 4  # counterexamples that may resist repair before the search gives up
# Fruitless probes drawn for each table row in doubt. A state of a deterministic node may show in
# one row and one context only, and so may one under a cap. Probabilities give it away almost
# everywhere.
_PATIENCE_IF_DETERMINISTIC, _PATIENCE = 16, 1
_LEAST_ROWS = 40


@dataclass(frozen=True)
class SearchResult:
    tree: BayesNet | None  # with signed tables; None if the budget ended before the first model
    gates: dict[int, Gate]
    fresh: Ints  # answered settings that were not used to choose or fit anything
    out_of_budget: bool


def frugal_exp(
    wiring: Wiring,
    log: AnswerLog,
    examples: Ints,
    *,
    usual: Ints,
    open_nodes: Collection[int],
    tolerance: float,
    seed: int,
    n_checks: int = 0,
    deterministic_bounds: Sequence[int] | None = None,
    most_probes: float = math.inf,
) -> SearchResult:
    """Treat the system as deterministic until an answer shows otherwise.

    `usual` is a guess at the setting that hides least, from which to start without examples.
    The result is checked on at least `n_checks` fresh settings. After `most_probes` fruitless
    probes in a row, no more states are looked for.
    """
    deterministic = all_certain(log.ask(examples, "example"))
    while True:
        bounded = (
            wiring.with_states(deterministic_bounds)
            if deterministic and deterministic_bounds
            else wiring
        )
        rng = np.random.default_rng(seed)
        search = _Search(bounded, log, examples, usual, tolerance, deterministic, n_checks, rng)
        try:
            return search.run(open_nodes, most_probes)
        except _NotDeterministic:
            deterministic = False


class _NotDeterministic(Exception):
    """An answer came that is not a single state."""


class _Search:
    def __init__(
        self,
        wiring: Wiring,
        log: AnswerLog,
        examples: Ints,
        usual: Ints,
        tolerance: float,
        deterministic: bool,
        n_checks: int,
        rng: np.random.Generator,
    ) -> None:
        self._wiring, self._log, self._rng = wiring, log, rng
        self._tolerance, self._deterministic = tolerance, deterministic
        self._seen, self._n_checks = Retraced(wiring, log), max(n_checks, _FRESH_SETTINGS)
        self._goal, self._usual_goal = (accuracy_goal(tolerance),) * 2
        self._too_fine = 0  # repairs that failed on an error which matters only to rare outcomes
        self._ask(examples, "example")
        self._usual = usual.astype(wiring.dtype)
        self._baseline = _most_typical(examples) if len(examples) else self._usual
        varied = natural_settings(wiring, self._baseline, 200, rng)
        pool = [examples[:200], varied, uniform_settings(wiring, 50, rng)]
        self._pool = np.concatenate(pool).astype(wiring.dtype)
        self._gates: dict[int, Gate] = {}
        self._tree: BayesNet | None = None
        self._fresh = {row.tobytes(): row for row in examples}
        self._fresh.pop(self._baseline.tobytes(), None)
        self._failures: set[bytes] = set()

    def _ask(self, settings: Ints, kind: str) -> Floats:
        answers = self._seen.ask(settings, kind)
        if self._deterministic and not all_certain(answers):
            raise _NotDeterministic
        if self._too_fine < _FAILURES:
            self._goal = min(self._goal, rare_goal(answers, self._tolerance))
        return answers

    def _run_together(self, works: list[Work[None]], kind: str) -> None:
        run_together(works, partial(self._ask, kind=kind), self._log.is_new)

    def _make_gates(self, open_nodes: Collection[int]) -> None:
        wiring, baseline = self._wiring, self._baseline
        nodes: list[Input | Gate] = [
            Input(node, wiring.n_states[node], baseline) for node in range(wiring.n_inputs)
        ]
        spare = uniform_settings(wiring, 50, self._rng).astype(wiring.dtype)
        for node in wiring.gates:
            bound = _OPEN_BOUND if node in open_nodes else wiring.n_states[node]
            parents = [nodes[parent] for parent in wiring.parents[node]]
            basics = wiring.below[node], parents, bound, baseline
            gate: Gate
            if node == wiring.target:
                gate = Target(*basics)
            elif self._deterministic:
                gate = DeterministicGate(*basics)
            else:
                rng = self._rng.spawn(1)[0]
                gate = LinearGate(*basics, tolerance=self._tolerance, spare_contexts=spare, rng=rng)
            nodes.append(gate)
            self._gates[node] = gate

    def run(self, open_nodes: Collection[int], most_probes: float) -> SearchResult:
        self._most_probes = most_probes
        self._make_gates(open_nodes)
        prober = Prober(self._wiring, self._gates, self._pool, self._rng)
        out_of_budget = False
        try:
            # Every gate starts with its inputs' moves, and need not wait for the levels below.
            self._ask(self._log.affordable(neighbourhood(self._wiring, self._baseline)), "table")
            tree = self._fill(set(self._wiring.gates))
            while len(self._failures) < _FAILURES:
                counterexample = self._counterexample(tree)
                if counterexample is not None:
                    tree = self._repair(tree, counterexample)
                elif not (
                    self._explore(tree, prober)
                    or self._recall()
                    or self._scout(tree)
                    or self._check(tree)
                    or self._check_pairs(tree)
                    or self._check_rare(tree)
                    or self._check_novel(tree)
                ):
                    break
        except OutOfBudget:
            out_of_budget = True
        fresh = np.array(list(self._fresh.values())).reshape(-1, self._wiring.n_inputs)
        return SearchResult(
            self._tree, self._gates, fresh.astype(self._wiring.dtype), out_of_budget
        )

    def _fill(self, stale: set[int]) -> BayesNet:
        """Fill the stale tables, and those above any node that gains a pivot, level by level."""
        for level in self._wiring.levels:
            before = {node: len(self._gates[node].pivots) for node in level if node in stale}
            self._run_together([self._gates[node].fill() for node in before], "table")
            stale |= {
                self._wiring.child[node]
                for node, count in before.items()
                if len(self._gates[node].pivots) > count
            }
        self._tree = BayesNet.of(self._wiring, [gate.table for gate in self._gates.values()])
        return self._tree

    def _errors(self, tree: BayesNet, settings: Ints, answers: Floats) -> Floats:
        errors = total_variation(tree.predict(settings), answers)
        return np.where(errors > self._goal, errors, 0)

    def _counterexample(self, tree: BayesNet) -> Ints | None:
        """The answered setting that is most wrong; among equals, the nearest to the baseline."""
        settings, answers = self._seen.everything()
        errors = self._errors(tree, settings, answers)
        distances = (settings != self._baseline).sum(axis=1)
        for row in np.lexsort((distances, -errors))[: np.count_nonzero(errors)]:
            if settings[row].tobytes() not in self._failures:
                wrong: Ints = settings[row]
                return wrong
        return None

    def _repair(self, tree: BayesNet, setting: Ints) -> BayesNet:
        answer = self._ask(setting[None], "search")
        culprits: list[int] = []
        self._run_together([blame(tree, self._gates, self._certain(), setting, culprits)], "search")
        repaired = self._fill(set(culprits))
        before, after = (self._errors(each, setting[None], answer)[0] for each in (tree, repaired))
        if sum(repaired.wiring.n_states) > sum(tree.wiring.n_states) or after < 0.9 * before:
            self._fresh.pop(setting.tobytes(), None)
        elif before <= self._usual_goal:
            self._too_fine += 1
            self._goal = self._usual_goal if self._too_fine >= _FAILURES else self._goal
        else:
            self._failures.add(setting.tobytes())
        return repaired

    def _certain(self) -> list[bool]:
        """For each node, whether it and all below it have every state that they can have."""
        certain = [True] * self._wiring.n_inputs
        for node, gate in self._gates.items():
            certain.append(gate.is_full and all(certain[p] for p in self._wiring.parents[node]))
        return certain

    def _explore(self, tree: BayesNet, prober: Prober) -> bool:
        """Probe the nodes that may have more states. True once a probe proves the model wrong."""
        certain = self._certain()
        nodes = [node for node in self._wiring.hidden if not self._gates[node].is_full]
        # A node with a single row is full only because its parents are still taken as constant.
        nodes += [
            n for n in self._wiring.hidden if not certain[n] and len(self._gates[n].table) == 1
        ]
        if not nodes or self._failures:
            return False
        n_rows = np.array([len(self._gates[node].table) for node in nodes])
        is_sly = self._deterministic or any(self._gates[node].has_flat_sides for node in nodes)
        a_row = _PATIENCE_IF_DETERMINISTIC if is_sly else _PATIENCE
        patience = min(a_row * max(n_rows.sum(), _LEAST_ROWS), self._most_probes)
        chances = np.sqrt(n_rows + 4.0) / np.sqrt(n_rows + 4.0).sum()
        drawn = 0
        while drawn < patience:
            size = max(len(nodes), 2, drawn // 4)
            chosen = self._rng.choice(nodes, size, p=chances)
            probes = prober.probes(tree, certain, chosen)
            drawn += size
            if self._fails_on(tree, probes, "probe"):
                return True
            if self._seen.is_new(probes).any():
                break
        return False

    def _recall(self) -> bool:
        """Take in the known answers that the search has not asked for. True if there are any."""
        self._ask(unseen := self._seen.unseen(), "known")
        self._fresh.update({row.tobytes(): row for row in unseen})
        return len(unseen) > 0

    def _check(self, tree: BayesNet) -> bool:
        """Ask fresh settings if the examples leave too few. True if one proves the model wrong."""
        drawn = uniform_settings(self._wiring, 4 * self._n_checks, self._rng)
        drawn[::2] = natural_settings(self._wiring, self._baseline, len(drawn[::2]), self._rng)
        return self._fails_on(tree, drawn, "check", max(0, self._n_checks - len(self._fresh)))

    def _check_pairs(self, tree: BayesNet) -> bool:
        """A chain assumes that no two parents interact. Move each two where that would show.

        With half of its many parents on, a noisy-OR is too near certain to show anything.
        """
        wiring = self._wiring
        if self._deterministic or not wiring.helpers:
            return False

        def showing(settings: Ints, answers: Floats) -> Ints:
            return np.asarray(settings[1 - answers.max(axis=1) > _CLEARLY * self._usual_goal])

        moved = (showing(*self._seen.everything()) != self._baseline).astype(np.float32)
        covered = moved.T @ moved > 0
        for _ in range(_PAIR_ROUNDS):
            if covered.mean() >= _SHARE_OF_PAIRS:
                break
            drawn = natural_settings(wiring, self._baseline, 4 * wiring.n_inputs, self._rng)
            drawn = showing(drawn, tree.predict(drawn))
            drawn = drawn[np.argsort(-(drawn != self._baseline).sum(axis=1), kind="stable")]
            chosen = []
            for row, setting in enumerate(drawn[: wiring.n_inputs // 2]):
                pairs = np.ix_(*[setting != self._baseline] * 2)
                if not covered[pairs].all():
                    chosen.append(row)
                    covered[pairs] = True
            if self._fails_on(tree, drawn[chosen], "check"):
                return True
        return False

    def _check_rare(self, tree: BayesNet) -> bool:
        """Where outcomes are rare, ask the settings at which the model finds them so."""
        if self._goal == self._usual_goal:
            return False
        drawn = self._rng.permutation(self._varied(10 * _RARE_SETTINGS))
        is_rare = tree.predict(drawn).min(axis=1) < _RARE
        return self._fails_on(tree, drawn[is_rare], "check", _RARE_SETTINGS)

    def _check_novel(self, tree: BayesNet) -> bool:
        """Where answers repeat, ask the settings at which the model gives one that never came.

        Caps and thresholds leave states that show in few settings, and a model that lacks one
        mixes the answers there.
        """
        if self._deterministic or all(self._certain()[: self._wiring.target]):
            return False
        uniform = uniform_settings(self._wiring, _FREE_LOOKS, self._rng)
        drawn = self._rng.permutation(np.concatenate([uniform, self._varied(_FREE_LOOKS)]))
        distances, _ = KDTree(np.unique(self._seen.everything()[1], axis=0)).query(
            tree.predict(drawn), p=1
        )
        is_novel = distances > 2 * self._goal
        return bool(is_novel.mean() < _FEW_NOVEL) and self._fails_on(
            tree, drawn[is_novel], "check", _FRESH_SETTINGS
        )

    def _scout(self, tree: BayesNet) -> bool:
        """Look far from the baseline for what has not shown yet. True if something does.

        Around a fault tree's worst setting, say, nothing changes the outcome.
        """
        if all(np.ptp(gate.table, axis=0).any() for gate in self._gates.values()):
            return False
        corners = corner_settings(self._wiring, self._usual, self._baseline)
        varied = self._varied(_SCOUTS + self._wiring.n_inputs)
        if any(self._fails_on(tree, e, "probe") for e in (corners, *np.array_split(varied, 4))):
            return True
        pool = np.concatenate([np.resize(corners, varied.shape), varied])
        return self._explore(tree, Prober(self._wiring, self._gates, pool, self._rng))

    def _varied(self, n_rows: int) -> Ints:
        """Natural settings around each corner."""
        corners = corner_settings(self._wiring, self._usual, self._baseline)
        around = corners[self._rng.integers(len(corners), size=n_rows)]
        return natural_settings(self._wiring, around, n_rows, self._rng).astype(self._wiring.dtype)

    def _fails_on(self, tree: BayesNet, drawn: Ints, kind: str, most: int | None = None) -> bool:
        """Ask the new ones of these settings, as far as the budget goes. Checks count as fresh."""
        new = self._log.affordable(drawn[self._seen.is_new(drawn)][:most]).astype(
            self._wiring.dtype
        )
        answers = self._ask(new, kind)
        if kind == "check":
            self._fresh.update({row.tobytes(): row for row in new})
        return bool(self._errors(tree, new, answers).any())


def _most_typical(examples: Ints) -> Ints:
    """The example whose states are the commonest: in a fault tree, the one that hides least."""
    commonness = sum(np.bincount(column)[column] for column in examples.T)
    typical: Ints = examples[np.argmax(commonness)]
    return typical
