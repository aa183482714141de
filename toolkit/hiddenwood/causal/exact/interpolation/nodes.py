"""What is known of each node: its pivots, its contexts, and its table in terms of pivots.

A *pivot* is a setting of the inputs below a node that stands for one of its states. A *context* is
a whole setting under which the node shows at the target. A table row takes one pivot of each
parent, and says which pivot of the node, or which mix of them, gives the same answers.

The *baseline* is the setting that learning starts from. A node's `bound` is the most states, and so
pivots, that it may have. Methods that return a `Work` are generators, which yield settings and are
sent their answers.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from hiddenwood.arrays import Floats, Ints, all_states
from hiddenwood.causal.exact.batching import Work
from hiddenwood.causal.exact.task import Task
from hiddenwood.causal.model.settings import uniform_settings

Row = tuple[int, ...]  # one pivot of each parent

RARE = 1e-4  # Beside a probability this small, its complement has lost four of its digits.
_OPEN_BOUND = 64  # An open node may get so many states. Two such make a table of 4,096 rows.
_SPARE_TRIES = 2  # A node that is not full tries random contexts until so many show nothing new.


def make_gates(
    task: Task, baseline: Ints, is_deterministic: bool, rng: np.random.Generator
) -> "dict[int, Gate]":
    """By node, the hidden nodes and the target, each with the baseline as its only pivot."""
    wiring, gates = task.wiring, dict[int, Gate]()
    inputs = [Input(node, count, baseline) for node, count in enumerate(wiring.input_states)]
    spare = uniform_settings(wiring, 50, rng).astype(wiring.dtype)
    for node in wiring.gates:
        bound = _OPEN_BOUND if node in task.open_nodes else wiring.n_states[node]
        parents = [gates.get(parent) or inputs[parent] for parent in wiring.parents[node]]
        basics = wiring.below[node], parents, bound, baseline
        if node == wiring.target:
            gates[node] = Target(*basics)
        elif is_deterministic:
            gates[node] = DeterministicGate(*basics)
        else:
            gates[node] = LinearGate(*basics, task.tolerance, spare, rng.spawn(1)[0])
    return gates


class Input:
    """An input's pivots are its states."""

    is_complete = True

    def __init__(self, node: int, n_states: int, baseline: Ints) -> None:
        self.inputs = np.array([node])
        self.pivots = np.arange(n_states)[:, None]
        self.usual = int(baseline[node])


class Gate(ABC):
    """A hidden node or the target. Its first pivot is the baseline setting."""

    usual = 0  # the pivot that the node has at the baseline

    def __init__(
        self, inputs: Ints, parents: Sequence["Input | Gate"], bound: int, baseline: Ints
    ) -> None:
        self.inputs, self.parents, self.bound, self._baseline = inputs, parents, bound, baseline
        self.pivots = baseline[None, inputs]  # (states, the inputs below the node)
        # For each pivot, the row of the table that it was made from.
        self.pivot_rows: list[Row] = [tuple(parent.usual for parent in parents)]
        self.contexts: list[Ints] = []
        self.table = np.ones((1, 1))  # (table rows, pivots)
        self.excess = 0.0  # the largest error that is left because `bound` pivots are too few
        self.has_flat_sides = False  # whether a context hides states that others show, as caps do
        self.is_complete = False  # whether it and all nodes below it are full

    @property
    def counts(self) -> list[int]:
        """The number of pivots of each parent."""
        return [len(parent.pivots) for parent in self.parents]

    @property
    def is_full(self) -> bool:
        """Whether the node can have no more states, given its parents' states."""
        return len(self.pivots) >= min(self.bound, len(self.table))

    @property
    def may_gain_states(self) -> bool:
        """A node with a single row is full only because its parents are still taken as constant."""
        return not self.is_full or (len(self.table) == 1 and not self.is_complete)

    def settings(self, rows: Ints, context: Ints) -> Ints:
        """Whole settings that put the parents in `rows`, and the rest of the tree in `context`."""
        settings = np.tile(context, (len(rows), 1))
        for parent, pivots in zip(self.parents, rows.T, strict=True):
            settings[:, parent.inputs] = parent.pivots[pivots]
        return settings

    def row_numbers(self, rows: Sequence[Row]) -> Ints:
        return np.asarray(np.ravel_multi_index(tuple(np.transpose(rows)), self.counts))

    @abstractmethod
    def fill(self) -> Work[None]:
        """Bring the table up to date with the parents' pivots."""

    @abstractmethod
    def refute(self, row: Row, context: Ints) -> Work[None]:
        """Take note that the table's `row` predicts wrongly in `context`."""

    def _add_pivot(self, row: Row) -> None:
        self.pivot_rows.append(row)
        setting = self.settings(np.array([row]), self._baseline)
        self.pivots = np.concatenate([self.pivots, setting[:, self.inputs]])

    def _one_step_rows(self) -> Ints:
        """The baseline's row, then those that differ from it in one parent.

        They tell whether the baseline shows this node, before a whole table is paid for. For a
        hidden parent they are free: it was measured with the same settings.
        """
        usual = self.pivot_rows[0]
        steps = [
            (*usual[:place], pivot, *usual[place + 1 :])
            for place, count in enumerate(self.counts)
            for pivot in range(count)
        ]
        return np.array(list(dict.fromkeys([usual, *steps])))


class Target(Gate):
    """The target is seen directly, so its table is the answers."""

    def fill(self) -> Work[None]:
        self.contexts = [self._baseline]
        self.table = yield self.settings(all_states(self.counts), self._baseline)

    def refute(self, row: Row, context: Ints) -> Work[None]:
        yield from ()


class LinearGate(Gate):
    """A gate for answers that are probabilities: a row's are a signed mix of the pivots'."""

    def __init__(
        self,
        inputs: Ints,
        parents: Sequence[Input | Gate],
        bound: int,
        baseline: Ints,
        tolerance: float,
        spare_contexts: Ints,
        rng: np.random.Generator,
    ) -> None:
        super().__init__(inputs, parents, bound, baseline)
        self._tolerance, self._spare, self._rng = tolerance, spare_contexts, rng
        self._misses = 0  # how many random spare contexts have shown nothing new

    def fill(self) -> Work[None]:
        rows = all_states(self.counts)
        self.table = np.ones((len(rows), 1))
        if not self.contexts:
            answers = yield self.settings(self._one_step_rows(), self._baseline)
            if np.abs(answers - answers[0]).max() > 4 * self._tolerance:
                self.contexts.append(self._baseline)
        yield from self._interpolate(rows)
        while not self.is_full and self._misses < _SPARE_TRIES:
            context = self._spare[self._rng.integers(len(self._spare))]
            if (yield from self._shows_more(rows, context)):
                self.contexts.append(context)
                yield from self._interpolate(rows)
            else:
                self._misses += 1

    def refute(self, row: Row, context: Ints) -> Work[None]:
        self.contexts.append(context)
        yield from ()

    def _interpolate(self, rows: Ints) -> Work[None]:
        """Make pivots of the rows that the pivots explain worst, until all are explained."""
        if not self.contexts:
            return
        answers = yield np.concatenate([self.settings(rows, each) for each in self.contexts])
        by_context = np.split(answers, len(self.contexts))
        columns = np.hstack(by_context)  # (table rows, contexts × target states)
        # A probability near 1 says what the others do, but has lost the digits of a rare one.
        precise = np.hstack([each.min(axis=0) < 1 - RARE for each in by_context])
        while True:
            # Each row is fitted as the first pivot, plus steps towards the others.
            at_pivots = columns[self.row_numbers(self.pivot_rows)]
            shifts, moves = at_pivots[1:] - at_pivots[0], columns - at_pivots[0]
            weights = np.linalg.lstsq(shifts.T[precise], moves.T[precise], rcond=None)[0].T
            self.table = np.column_stack([1 - weights.sum(axis=1), weights])
            unexplained = self._unexplained(columns, self.table, at_pivots)
            if not unexplained.any() or len(self.pivots) >= self.bound:
                self.excess = float(unexplained.max())
                at_contexts = np.split(at_pivots, len(self.contexts), axis=1)
                self.has_flat_sides = len(self.pivots) > 2 and any(
                    len(np.unique(each.round(12), axis=0)) < len(each) for each in at_contexts
                )
                return
            self._add_pivot(tuple(rows[unexplained.argmax()]))

    def _shows_more(self, rows: Ints, context: Ints) -> Work[bool]:
        """Whether, in this context, the table fails to explain either of two random rows."""
        pivots = self.row_numbers(self.pivot_rows)
        others = self._rng.permutation(np.setdiff1d(np.arange(len(rows)), pivots))[:2]
        answers = yield self.settings(rows[[*pivots, *others]], context)
        at_pivots, at_others = np.split(answers, [len(pivots)])
        return bool(self._unexplained(at_others, self.table[others], at_pivots).any())

    def _unexplained(self, answers: Floats, weights: Floats, at_pivots: Floats) -> Floats:
        """Each row's residual, or 0 where errors within the tolerance could account for it."""
        residuals = np.abs(answers - weights @ at_pivots).max(axis=1)
        noise = 2 * self._tolerance * (1 + np.abs(weights).sum(axis=1))
        return np.where(residuals > noise, residuals, 0)


@dataclass
class _Branch:
    """A node of a discrimination tree: a pivot, or a context whose answer picks the next branch."""

    pivot: int
    context: Ints | None = None
    branches: dict[int, "_Branch"] = field(default_factory=dict)


class DeterministicGate(Gate):
    """A gate for answers that are states: each row behaves as exactly one pivot does.

    A discrimination tree finds which, so a row is asked only in the contexts that concern it
    (compare Kearns and Vazirani's learner of automata).
    """

    def __init__(
        self, inputs: Ints, parents: Sequence[Input | Gate], bound: int, baseline: Ints
    ) -> None:
        super().__init__(inputs, parents, bound, baseline)
        self._root = _Branch(0)
        self._place: dict[Row, _Branch] = {}  # where each row is in the discrimination tree

    def fill(self) -> Work[None]:
        if not self.contexts and self.bound > 1:
            outcomes = (yield self.settings(self._one_step_rows(), self._baseline)).argmax(axis=1)
            if (outcomes != outcomes[0]).any():
                self._split(self._root, self._baseline, outcomes[0])
        rows = [tuple(row) for row in all_states(self.counts).tolist()]
        for row in rows:
            self._place.setdefault(row, self._root)
        # Each row moves down the discrimination tree, a level a round, until it is at a leaf.
        while moving := [row for row in rows if self._place[row].context is not None]:
            contexts = np.array([self._place[row].context for row in moving])
            own = self.settings(np.array(moving), self._baseline)
            contexts[:, self.inputs] = own[:, self.inputs]
            for row, outcome in zip(moving, (yield contexts).argmax(axis=1), strict=True):
                self._place[row] = self._follow(self._place[row], outcome, row)
        self.table = np.eye(len(self.pivots))[[self._place[row].pivot for row in rows]]

    def refute(self, row: Row, context: Ints) -> Work[None]:
        if len(self.pivots) >= self.bound:
            self.excess = 1.0
            return
        leaf = self._place[row]
        answers = yield self.settings(np.array([self.pivot_rows[leaf.pivot]]), context)
        self._split(leaf, context, int(answers.argmax()))

    def _split(self, leaf: _Branch, context: Ints, outcome_of_pivot: int) -> None:
        """Make a leaf ask in this context. Rows that answer unlike its pivot will part from it."""
        leaf.context, leaf.branches = context, {outcome_of_pivot: _Branch(leaf.pivot)}
        self.contexts.append(context)

    def _follow(self, branch: _Branch, outcome: int, row: Row) -> _Branch:
        """The next branch. An outcome that no pivot gave makes the row a new pivot."""
        if outcome not in branch.branches:
            if len(self.pivots) >= self.bound:
                self.excess = 1.0
                return next(iter(branch.branches.values()))
            branch.branches[outcome] = _Branch(len(self.pivots))
            self._add_pivot(row)
        return branch.branches[outcome]
