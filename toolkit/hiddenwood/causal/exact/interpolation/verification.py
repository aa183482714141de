"""The tests that an interpolated model must pass. Each is a batch of settings for the oracle.

A model that fits every answer can still lack a state of a node. So there are three kinds of test:

- *Probes* are random settings that are built so that a missing state would change the outcome.
- *Conformance* tests, for a deterministic tree, list every case in which one could.
- *Checks* are not aimed at suspected faults, so their errors are the ones reported.

Rules are *sharp* where gates are deterministic, or have flat parts as a cap or a threshold does.
The *baseline* is the setting that learning starts from: the most typical example, or else the one
with every input off. A *corner* is a setting in which all inputs do alike.
"""

import math
from collections.abc import Iterator, Mapping, Sized
from typing import TypeAlias

import numpy as np

from hiddenwood.arrays import Ints
from hiddenwood.causal.bayes_net import BayesNet
from hiddenwood.causal.exact.answers import Transcript
from hiddenwood.causal.exact.interpolation.conformance import untried_cases
from hiddenwood.causal.exact.interpolation.nodes import RARE, DeterministicGate, Gate
from hiddenwood.causal.exact.interpolation.probes import Prober
from hiddenwood.causal.exact.task import Task
from hiddenwood.causal.model.settings import (
    corner_settings,
    many_settings,
    natural_settings,
    uniform_settings,
)

# The kind of the answers, the settings, and the most new ones among them that are to be asked.
Test: TypeAlias = tuple[str, Ints, int | None]

# A model that is wrong at a third of all settings fails one of 12 checks in 99 runs of 100.
N_CHECKS = 12
# A wrong rule touches fewer settings. If it touches 5%, one of 60 checks finds it 19 times in 20.
_N_CHECKS_IF_SHARP = 60
# If 1% of all settings have another outcome, one of 300 finds it 19 times in 20.
_N_IF_CONSTANT = 300
_N_RARE = 100  # Errors in rare outcomes touch fewer settings, so more of those are checked.
# Probing ends after this number of fruitless probes for each table row in doubt. Where rules are
# sharp, a state may show in one row and one context only. Otherwise the probabilities give it away
# almost everywhere. Conformance tests try every such row and context, so they need fewer before.
_PATIENCE_IF_SHARP, _PATIENCE, _PATIENCE_BEFORE_CONFORMANCE = 8, 1, 4
_LEAST_ROWS = 40  # A small tree gets as many probes as one with so many rows.


class Verifier:
    def __init__(
        self,
        task: Task,
        gates: Mapping[int, Gate],
        seen: Transcript,
        baseline: Ints,
        most_probes: float,
        rng: np.random.Generator,
    ) -> None:
        self._task, self._wiring, self._gates, self._seen = task, task.wiring, gates, seen
        self._baseline, self._most_probes, self._rng = baseline, most_probes, rng
        self._is_deterministic = any(isinstance(g, DeterministicGate) for g in gates.values())
        # Probes are limited only while an unknown wiring is searched for. This wiring is then just
        # a guess, and the caller tests the one that it settles on.
        self._tests_conformance = self._is_deterministic and math.isinf(most_probes)
        self._corners = corner_settings(task.wiring, task.usual, baseline)
        natural = natural_settings(task.wiring, baseline, 200, rng)
        donors = np.concatenate([task.examples[:200], natural, self._around_corners(100)])
        self._prober = Prober(task.wiring, gates, donors, rng)

    def tests(
        self, net: BayesNet, fresh: Sized, *, may_probe: bool, has_rare_outcomes: bool
    ) -> Iterator[Test]:
        """The cheapest come first. `fresh` holds the settings that already serve as checks."""
        wiring, rng = self._wiring, self._rng
        if may_probe:
            yield from self._probes()
        # Answers that other steps have logged are free to test against.
        yield "known", self._seen.others(), None

        # Around a fault tree's worst setting, say, nothing changes the outcome. So if any table is
        # still constant, settings far from the baseline are tried.
        if not all(np.ptp(gate.table, axis=0).any() for gate in self._gates.values()):
            scouts = self._around_corners(2 * N_CHECKS + wiring.n_inputs)
            yield from _growing(np.concatenate([self._corners, scouts]))
        if not np.ptp(net.tables[-1], axis=0).any():
            yield from _growing(many_settings(wiring, rng)[:_N_IF_CONSTANT])
        if may_probe and self._tests_conformance:
            yield from self._conformance(net)

        n_checks = _N_CHECKS_IF_SHARP if self._tests_conformance else N_CHECKS
        n_checks = max(n_checks, wiring.n_inputs if wiring.helpers else 0)
        # Half are uniform, and half near the baseline. Some are spare, as they may be known.
        drawn = uniform_settings(wiring, 4 * n_checks, rng)
        drawn[::2] = natural_settings(wiring, self._baseline, 2 * n_checks, rng)
        yield "check", drawn, max(0, n_checks - len(fresh))
        if wiring.helpers and not self._is_deterministic:
            yield from self._pairs(net)
        if has_rare_outcomes:
            drawn = self._around_corners(10 * _N_RARE)
            yield "check", drawn[net.predict(drawn).min(axis=1) < RARE], _N_RARE

    def _probes(self) -> Iterator[Test]:
        """Random probes of the nodes that may have more states, in batches that grow."""
        gates = self._gates
        nodes = [n for n in self._wiring.hidden if gates[n].may_gain_states]
        if not nodes:
            return
        n_rows = np.array([len(gates[node].table) for node in nodes])
        if self._tests_conformance:
            per_row = _PATIENCE_BEFORE_CONFORMANCE
        elif self._is_deterministic or any(gates[node].has_flat_sides for node in nodes):
            per_row = _PATIENCE_IF_SHARP
        else:
            per_row = _PATIENCE
        patience = min(per_row * max(n_rows.sum(), _LEAST_ROWS), self._most_probes)
        weights, n_drawn = np.sqrt(n_rows + 4.0), 0
        while n_drawn < patience and not self._task.log.was_cut:
            size = max(len(nodes), 2, n_drawn // 4)
            chosen = self._rng.choice(nodes, size, p=weights / weights.sum())
            n_drawn += size
            yield "probe", np.array([*map(self._prober.probe, chosen.tolist())]), None

    def _conformance(self, net: BayesNet) -> Iterator[Test]:
        """Every case in which a single missing state could show, in batches that grow."""
        gates, may_grow = self._gates, self._task.may_grow
        nodes = [n for n in self._wiring.hidden if n in may_grow or not gates[n].is_full]
        if nodes:
            candidates = many_settings(self._wiring, self._rng)
            chosen = candidates[untried_cases(net, nodes, self._seen.settings, candidates)]
            yield from _growing(chosen)

    def _pairs(self, net: BayesNet) -> Iterator[Test]:
        """A chain assumes that no two parents interact, so each two are moved together.

        That counts only where the outcome is still uncertain. With half of its many parents on, a
        noisy-OR is too near 1 to show anything.
        """
        # An outcome is uncertain if its likeliest state falls short of 1 by `least_doubt`.
        n_inputs, least_doubt = self._wiring.n_inputs, 30 * self._task.goal
        shown = self._seen.settings[1 - self._seen.answers.max(axis=1) > least_doubt]
        moves = (shown != self._baseline).astype(np.float32)
        is_covered = moves.T @ moves > 0  # (inputs, inputs): whether both were moved in one setting
        for _ in range(6):
            if is_covered.mean() >= 0.999:
                return
            drawn = natural_settings(self._wiring, self._baseline, 4 * n_inputs, self._rng)
            drawn = drawn[1 - net.predict(drawn).max(axis=1) > least_doubt]
            # The settings that move most inputs cover most pairs.
            order = np.argsort(-(drawn != self._baseline).sum(axis=1), kind="stable")
            chosen = []
            for row in order[: n_inputs // 2]:
                pairs = np.ix_(*[drawn[row] != self._baseline] * 2)
                if not is_covered[pairs].all():
                    chosen.append(row)
                    is_covered[pairs] = True
            yield "check", drawn[chosen], None

    def _around_corners(self, n_rows: int) -> Ints:
        centres = self._rng.choice(self._corners, n_rows)
        return natural_settings(self._wiring, centres, n_rows, self._rng)


def _growing(probes: Ints) -> Iterator[Test]:
    """Batches that double in size, so that an early find wastes few experiments."""
    return (("probe", part, None) for part in np.split(probes, 2 ** np.arange(3, 9)))
