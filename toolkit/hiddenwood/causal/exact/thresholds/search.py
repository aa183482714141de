"""Finding the inputs' thresholds together with a model of the cells between them.

Each input is first scanned on its own. Then several kinds of model are tried in turn, the cheapest
first. A model is fitted to the cells and tested. A wrong answer either leads to a new threshold, or
gives a cell that the next fit must get right. If it does neither, the next kind is tried.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice

import numpy as np

from hiddenwood.arrays import Floats, Ints, split_by
from hiddenwood.causal.exact.answers import OutOfBudget, all_certain
from hiddenwood.causal.exact.attempts import Attempt
from hiddenwood.causal.exact.formulas.arithmetic import find_arithmetic
from hiddenwood.causal.exact.formulas.decisions import MOST_RULES, find_decision
from hiddenwood.causal.exact.frugal import NARROW
from hiddenwood.causal.exact.numeric import NumericLog
from hiddenwood.causal.exact.task import Task
from hiddenwood.causal.exact.thresholds import draws
from hiddenwood.causal.exact.thresholds.axis import Axis, uniform
from hiddenwood.causal.exact.thresholds.grid import MOST_JUMPS, Grid
from hiddenwood.causal.exact.thresholds.model import Model, distances
from hiddenwood.causal.exact.thresholds.on_cells import Learn, learn_cells
from hiddenwood.causal.exact.thresholds.tester import LEAST_CHECKS, Tester
from hiddenwood.causal.formula import Decision, Formula, Score, Sum, Term
from hiddenwood.ranges import Range

# Only a sum or a product may have more bands than this in all. In any other model, so many are the
# sign of a threshold that moves with another input.
_MOST_BANDS = 300
_MOST_WITH_RAMPS = 3  # A bend that moves with another input gives each fit or line new ramps.
_N_STARTS = 8  # The scan starts from the largest of so many answers, where no factor is likely 0.
_N_REPAIRS = 6  # So many wrong answers are looked into before a new fit, which may mend the rest.
_FEW_ANSWERS, _MANY_ANSWERS = 8, 64  # A number with few values is likelier a decision than a sum.
_DEEPEST_CASES = 3  # Sex, then age, then treatment: deeper cases would be no easier than a table.
SMALL_SYSTEM = 20_000  # Up to so many settings, conformance tests can range over them all.
_FEW_PARENTS = 4  # If no gate has more, the given wiring is a better guide than any guess.
_N_EXAMPLES = 50  # The learner of tables gets so many, as each costs it an experiment.
_N_COMPARED = 32  # A threshold that changes a tenth of all answers shows 29 times in 30.


@dataclass(frozen=True)
class Finding:
    """What a search has found, before the model gets its tables."""

    grid: Grid
    model: Model
    fresh: Floats  # the settings of the checks that were asked after the model was fitted
    is_verified: bool
    is_rough: bool  # whether the work ended before any fit
    attempt: Attempt | None  # the last run of the learner of tables, if the model is from that


def default_budget(n_inputs: int) -> int:
    """The budget for a tree of unknown wiring, plus 5,000 for a few curves or a hundred rules."""
    return 10_000 + 10 * n_inputs**2


def is_worth_a_guess(task: Task, *, is_wired: bool) -> bool:
    """Whether a formula is likely to save experiments, where no input is a number.

    Grouping the n terms of a sum takes n² experiments, and a long sum against a cut-off needs more
    states than a hidden node may have. Boolean inputs are left to the learners of logic.
    """
    wiring = task.wiring
    if isinstance(task.log, NumericLog):
        return not is_wired
    is_large = math.prod(wiring.input_states) > SMALL_SYSTEM and max(wiring.input_states) > 2
    is_wide = max(map(len, wiring.parents)) > NARROW
    has_few_outcomes = wiring.n_states[-1] <= 3  # More are likelier the grades of a hierarchy.
    may_be_a_score = is_large and is_wide and has_few_outcomes
    return may_be_a_score and all_certain(task.log.ask(task.examples, "example"))


def search(
    task: Task, axes: Sequence[Axis], learn: Learn | None, *, is_guess: bool = False
) -> Finding:
    """Learn a system of these inputs. The task's log and examples hold values, and not states.

    `learn` is the learner of tables that serves where no formula fits. With `is_guess`, only the
    cheapest kind of formula is tried. Raises `ThresholdMoves` if no bands can hold the system.
    """
    work = _Search(task, Grid(axes, task.log, task.tolerance), learn)
    try:
        with task.log.reserving(LEAST_CHECKS):
            is_verified = any(map(work.verified, islice(work.fits(), 1 if is_guess else None)))
    except OutOfBudget:
        is_verified = False
        work.tester.spend_the_rest()
    model = work.model if work.model else _rough_model(work.grid)
    return Finding(work.grid, model, work.tester.fresh, is_verified, not work.model, work.attempt)


class _Search:
    def __init__(self, task: Task, grid: Grid, learn: Learn | None) -> None:
        self._task, self.grid, self._learn = task, grid, learn
        self._rng = np.random.default_rng(task.seed)
        self.tester = Tester(grid, task.examples.astype(float), self._rng)
        self._base = uniform(grid.axes, 1, self._rng)[0]
        self._counterexamples: list[Floats] = []
        self._n_with_ramps = 0
        self.model: Model | None = None
        self.attempt: Attempt | None = None

    def fits(self) -> Iterator[Callable[[], Model | None]]:
        """Scan each input, and then give the ways to fit a model that the answers leave open."""
        grid, task, wiring = self.grid, self._task, self._task.wiring
        is_numeric = isinstance(task.log, NumericLog)
        grid.ask(task.examples, "example")
        starts = uniform(grid.axes, _N_STARTS, self._rng)
        self._base = starts[np.abs(grid.ask(starts, "search")).max(axis=1).argmax()]
        grid.favour(self._base)
        grid.scan((node, self._base) for node in range(wiring.n_inputs))
        if is_numeric:
            yield partial(self._arithmetic, 0)
            # Imprecision that no line has shown may still hide a sum or a product.
            if grid.tolerance < grid.allowed:
                grid.is_strict = False
                yield partial(self._arithmetic, 0)
            if self._n_distinct() <= _FEW_ANSWERS:
                yield partial(self._decision, MOST_RULES)
            yield partial(self._arithmetic, _DEEPEST_CASES)
        elif not any(axis.is_ordered for axis in grid.axes):
            yield partial(self._decision, 0)
        if not wiring.hidden or max(map(len, wiring.parents)) > _FEW_PARENTS:
            yield partial(self._decision, MOST_RULES)
        if self._learn:
            yield partial(self._tables, self._learn)

    def verified(self, fit: Callable[[], Model | None]) -> bool:
        """Fit, test and repair, until the model passes every test or cannot be mended."""
        grid, failed = self.grid, set[tuple[int, bytes]]()
        while model := fit():
            self.model = model
            if not len(wrong := self.tester.wrong_settings(model)):
                return True
            version = grid.version
            for setting in wrong[:_N_REPAIRS]:
                if not grid.explain(setting, model) and grid.version == version:
                    self._counterexamples.append(setting)
            if (grid.version, wrong.tobytes()) in failed:
                break
            failed.add((grid.version, wrong.tobytes()))
        return False

    def _of(self, formula: Formula | None) -> Model | None:
        return None if formula is None else Model(list(self.grid.bands), formula)

    def _arithmetic(self, depth: int) -> Model | None:
        seed = self._task.seed
        return self._of(find_arithmetic(self.grid, self._base, self._counterexamples, depth, seed))

    def _decision(self, most_rules: int) -> Model | None:
        grid = self.grid
        is_number = isinstance(grid.log, NumericLog)
        is_decision = self._n_distinct() <= _MANY_ANSWERS if is_number else grid.is_certain
        if not is_decision or self._has_too_many_bands():
            return None
        return self._of(find_decision(grid, most_rules))

    def _has_too_many_bands(self) -> bool:
        pairs = zip(self.grid.axes, self.grid.bands, strict=True)
        ranged = [bands for axis, bands in pairs if isinstance(axis.values, Range)]
        n_jumps = max((np.count_nonzero(~bands.ramps[1:]) for bands in ranged), default=0)
        return bool(n_jumps > MOST_JUMPS or sum(map(len, ranged)) > _MOST_BANDS)

    def _n_distinct(self) -> int:
        return len(np.unique(np.round(self.grid.answers / (self.grid.goal or 1))))

    def _tables(self, learn: Learn) -> Model | None:
        """The model of the learner of tables, unless that contradicts its own answers."""
        grid, log = self.grid, self.grid.log
        self._find_thresholds()
        self._n_with_ramps += grid.has_ramps
        pairs = zip(grid.n_finds, grid.bands, strict=True)
        counts = [self._n_with_ramps, *(count for count, bands in pairs if bands.has_ramps)]
        if self._has_too_many_bands() or max(counts) > _MOST_WITH_RAMPS:
            return None

        def oracle(cells: Ints, kind: str) -> Floats:
            # An example's answer is free, but that of the setting which stands for it is not.
            return grid.ask(grid.settings_of(cells), "search" if kind == "example" else kind)

        cells = grid.cells(grid.settings)
        known = cells[(grid.settings_of(cells) == grid.settings).all(axis=1)]
        examples = [self._base, *self._counterexamples, *self._task.examples[:_N_EXAMPLES]]
        budget = None if log.budget is None else log.budget - log.n_experiments
        task = replace(self._task, tolerance=grid.tolerance)
        model, attempt = learn_cells(
            learn, task, list(grid.bands), oracle, grid.cells(np.array(examples)), known, budget
        )
        self.model, self.attempt = model, attempt
        log.was_cut |= attempt.result.out_of_budget
        return None if attempt.result.out_of_budget or attempt.contradicts_answers else model

    def _find_thresholds(self) -> None:
        """Compare settings with their cells until a batch agrees. That needs no model."""
        grid, version = self.grid, -1
        while version < grid.version and not grid.has_ramps and not self._has_too_many_bands():
            version = grid.version
            cells = draws.varied_cells(grid, _N_COMPARED, self._rng)
            settings = draws.within(grid, cells, self._rng)
            answers = grid.ask(np.vstack([settings, grid.settings_of(cells)]), "search")
            for setting in settings[distances(*np.split(answers, 2)) > grid.goal]:
                grid.explain(setting, lambda at: np.zeros(1))


def _rough_model(grid: Grid) -> Model:
    """For work that ended before any model: a sum by least squares, or the mean distribution.

    If the answers are certain, the sum is fitted to the place of their state, and then rounded.
    """
    settings, answers = grid.log.settings.astype(float), grid.log.as_given
    n_states, is_numeric = answers.shape[1], isinstance(grid.log, NumericLog)
    if not is_numeric and not (len(answers) and all_certain(answers)):
        chances = (answers.sum(axis=0) + 1) / (answers.sum() + n_states)
        return Model(grid.bands, Decision((), Score((), (), (0,)), chances[None]))
    numbers = answers[:, 0] if is_numeric else answers.argmax(axis=1)
    mean = float(numbers.sum() / max(len(numbers), 1))
    weights = np.linalg.lstsq(np.vstack(grid.messages(settings)).T, numbers - mean)[0]
    by_input = split_by(weights, grid.n_states)
    least = mean + float(sum(map(min, by_input)))
    terms = tuple(Term(node, tuple(own - own.min())) for node, own in enumerate(by_input))
    if is_numeric:
        return Model(grid.bands, Sum(least, terms))
    score = Score(terms, tuple(np.arange(0.5, n_states - 1) - least), tuple(range(n_states)))
    return Model(grid.bands, Decision((), score, np.eye(n_states)))
