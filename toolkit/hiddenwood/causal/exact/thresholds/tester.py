"""The tests that a model must pass. Each setting tries a new value of every input at once.

*Probes* are aimed at where the model may be wrong. *Checks* are spread over all settings, whatever
the model is, and so their errors are the ones reported.
"""

import math
from collections import Counter
from collections.abc import Iterator
from itertools import product

import numpy as np

from hiddenwood.arrays import Floats, Ints, batches
from hiddenwood.causal.exact.formulas.decisions import boundary_cells, seldom_reached
from hiddenwood.causal.exact.thresholds import draws
from hiddenwood.causal.exact.thresholds.axis import uniform
from hiddenwood.causal.exact.thresholds.grid import Grid
from hiddenwood.causal.exact.thresholds.model import Model, distances
from hiddenwood.causal.formula import Decision

_BATCH = 32  # Tests are asked so many at a time, so that an early find wastes few experiments.
# A number shows a fault at almost any setting that has it. It gets so many probes, and as many
# checks, and more for each threshold, since the more there are the more may hide. On generated
# scorecards, the tests then cost about as much as the search for the thresholds.
_N_FOR_A_NUMBER, _N_A_THRESHOLD, _MOST_FOR_A_NUMBER = 20, 4, 200
# An input with more thresholds than this follows a curve or stairs, and gets no further tests.
_CURVE = 12
LEAST_CHECKS = 24  # After a repair, a model gets as many checks as one of unknown wiring does.
# A decision shows a fault only near its boundary, and must pass so many probes in a row for each
# state, within limits. Its checks find 19 times in 20 a fault that touches 1% of all settings.
_PROBES_A_STATE, _LEAST_PROBES, _MOST_PROBES, _CHECKS_OF_A_DECISION = 16, 128, 512, 300
# Points with decimals can be refined without end. So after so many probes, a repair that changes
# less than this share of all settings does not start their count again.
_PATIENCE, _SLIGHT = 1000, 5e-4
_CANDIDATES = 20_000  # The batch nearest to a cut-off is then a thousandth of all cells.


class Tester:
    """Tests each model of one search. Tests that earlier models passed count in part."""

    def __init__(self, grid: Grid, examples: Floats, rng: np.random.Generator) -> None:
        self._grid, self._examples, self._rng = grid, examples, rng
        self._n_passed = Counter[str]()
        self._last: Model | None = None
        self._probed: dict[float, Floats] = {}  # the probes of decisions, by the outcome expected
        self._streak = 0  # their number since the last change that was not slight
        self.fresh = examples[:0]  # the checks of the last model

    def wrong_settings(self, model: Model) -> Floats:
        """Test a model, and return the settings at which it is wrong, the worst first.

        The tests stop at the first batch that has any. If there are none, the model has passed.
        """
        grid, self.fresh = self._grid, self.fresh[:0]
        for kind, settings in self._batches(model):
            errors = distances(model(settings), grid.ask(settings, kind))
            if kind == "check":
                self.fresh = np.vstack([self.fresh, settings])
            if n_wrong := int((errors > grid.goal).sum()):
                return settings[np.argsort(-errors, kind="stable")[:n_wrong]]
            self._n_passed[kind] += len(settings)
        return self.fresh[:0]

    def spend_the_rest(self) -> None:
        """Ask what is left of the budget as checks, so that unfinished work has an error too."""
        log, drawn = self._grid.log, self._natural(4 * LEAST_CHECKS)
        drawn = drawn[log.is_new(drawn)][: (log.budget or 0) - log.n_experiments]
        self._grid.ask(drawn, "check")
        self.fresh = np.vstack([self.fresh, drawn])

    def _batches(self, model: Model) -> Iterator[tuple[str, Floats]]:
        grid = self._grid
        yield "known", grid.settings
        is_decision = grid.is_certain or isinstance(model.formula, Decision)
        yield from self._of_a_decision(model) if is_decision else self._of_a_number(model)
        # Where that costs less than the work so far, every cell is given an answer.
        has_few_cells = math.prod(grid.n_states) <= len(grid.settings)
        if has_few_cells and len(cells := self._unanswered_cells()):
            yield "probe", grid.settings_of(cells)
        # Answers from elsewhere come last, so that a resumed search first retraces its own steps.
        yield "known", grid.log.settings.astype(float)

    def _unanswered_cells(self) -> Ints:
        grid = self._grid
        answered = {*map(tuple, grid.cells(grid.settings).tolist())}
        every = product(*map(range, grid.n_states))
        return np.array([cell for cell in every if cell not in answered], dtype=int)

    def _of_a_number(self, model: Model) -> Iterator[tuple[str, Floats]]:
        grid, rng = self._grid, self._rng
        # A named state cannot hide, so it counts for less than a threshold.
        pairs = zip(grid.axes, grid.n_states, strict=True)
        n_thresholds = sum(
            min(count - 1, _CURVE) / (1 if axis.is_ordered else 4) for axis, count in pairs
        )
        in_all = int(min(_N_FOR_A_NUMBER + _N_A_THRESHOLD * n_thresholds, _MOST_FOR_A_NUMBER))
        n_probes, n_checks = (self._n_wanted(kind, in_all) for kind in ("probe", "check"))
        extremes = draws.extreme_cells(grid, model, n_probes // 4, rng)
        cells = np.vstack([extremes, draws.new_pairs(grid, n_probes - len(extremes), rng)])
        probes = draws.within(grid, cells, rng, grid.settings)
        if any(axis.is_ordered for axis in grid.axes):
            # A rule on a sum or a product of inputs shows first where all are lowest or highest.
            probes[-2:] = np.transpose([axis.ends for axis in grid.axes])
        yield from (("probe", probes[part]) for part in batches(n_probes, _BATCH))
        yield "check", self._natural(n_checks // 3)
        yield "check", draws.filling(grid, model, n_checks - n_checks // 3, rng)

    def _of_a_decision(self, model: Model) -> Iterator[tuple[str, Floats]]:
        grid, last, self._last = self._grid, self._last, model
        if not (last and self._is_slight_repair(last, model)):
            self._streak = 0
        while self._streak < np.clip(
            _PROBES_A_STATE * sum(grid.n_states), _LEAST_PROBES, _MOST_PROBES
        ):
            self._streak += _BATCH
            # A band that raises a score shows only below a cut-off, and one that lowers it only
            # above. So each outcome has its own record of the values that were tried.
            cells, batch = self._near_boundary(model), []
            outcomes = model(grid.settings_of(cells)) @ np.arange(1, 1 + grid.answers.shape[1])
            for outcome in np.unique(outcomes).tolist():
                tried = self._probed.get(outcome, self.fresh[:0])
                batch.append(draws.within(grid, cells[outcomes == outcome], self._rng, tried))
                self._probed[outcome] = np.vstack([tried, batch[-1]])
            yield "probe", np.vstack(batch)
        drawn = self._natural(self._n_wanted("check", _CHECKS_OF_A_DECISION))
        yield from (("check", drawn[part]) for part in batches(len(drawn), 2 * _BATCH))

    def _is_slight_repair(self, last: Model, model: Model) -> bool:
        if isinstance(model.formula, Decision) and model.formula.score.is_whole:
            return False  # Rules and whole points need only so many repairs, so each one counts.
        if sum(map(len, self._probed.values())) <= _PATIENCE or last.bands != model.bands:
            return False
        drawn = self._natural(_CANDIDATES)
        return bool((distances(last(drawn), model(drawn)) > 0).mean() <= _SLIGHT)

    def _n_wanted(self, kind: str, in_all: int) -> int:
        return max(in_all - self._n_passed[kind], in_all // 3, LEAST_CHECKS)

    def _natural(self, count: int) -> Floats:
        """Uniform settings. Where there are examples, every other one is like those instead."""
        drawn = uniform(self._grid.axes, count, self._rng)
        if len(self._examples):
            drawn[::2] = draws.like_examples(self._examples, len(drawn[::2]), self._rng)
        return drawn

    def _near_boundary(self, model: Model) -> Ints:
        """A batch of cells, of which a quarter are aimed at nothing that the model knows of."""
        grid, rng, n_aimed = self._grid, self._rng, _BATCH * 3 // 4
        varied = draws.varied_cells(grid, _CANDIDATES // 2, rng)
        if not isinstance(model.formula, Decision):
            return varied[:_BATCH]
        # Without a score, some of the aimed cells go to the rules that seldom get to decide.
        n_seldom = 0 if model.formula.score.terms else _BATCH // 8
        answered = draws.of_each_outcome(grid, _CANDIDATES // 8, rng)
        near = draws.neighbours(grid, answered, rng)
        drawn = np.vstack([varied, near, grid.cells(self._natural(_CANDIDATES // 2))])
        aimed = boundary_cells(model.formula, rng.permutation(drawn), answered[:256], n_aimed, rng)
        seldom = seldom_reached(model.formula, drawn, n_seldom, rng)
        return np.vstack(
            [rng.permutation(aimed)[: n_aimed - n_seldom], seldom, varied[: _BATCH // 4]]
        )
