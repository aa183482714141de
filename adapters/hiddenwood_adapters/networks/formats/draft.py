"""A network as a reader finds it, piece by piece, and the checks that all formats share."""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from graphlib import CycleError, TopologicalSorter
from itertools import accumulate
from operator import mul

import numpy as np

from hiddenwood.arrays import Bools, Floats
from hiddenwood.errors import InputError, listing
from hiddenwood_adapters.networks.formats.caveats import (
    BLANK_ROWS,
    NESTING,
    NO_TABLE,
    UNFILLED,
    WEIGHTS,
    Caveats,
)
from hiddenwood_adapters.networks.formats.orders import ROW_MAJOR, Order
from hiddenwood_adapters.networks.formats.scanner import Span
from hiddenwood_adapters.networks.nodes import MAX_STATES, Node, Nodes, first_bad_row, renormalised
from hiddenwood_adapters.networks.notes import Unknown

MAX_ENTRIES = 2**25  # in all tables together
MAX_PARENTS = 60  # numpy's arrays, and so pgmpy's tables, have at most 64 axes
MAX_NODES = 200_000

FlatTable = tuple[str, Sequence[str], Span]  # a node, its parents and its numbers


class Draft:
    """Declare every node first, then give each its table.

    With `weights`, rows are scaled to sum to 1 however far off they are, and all tables may be
    left empty or at their default of all ones, as in Hugin.
    """

    def __init__(self, *, weights: bool = False) -> None:
        self.states: dict[str, list[str]] = {}
        self.caveats = Caveats()
        self._lines: dict[str, int] = {}
        self._nodes: dict[str, Node] = {}
        self._positions: dict[str, dict[str, int]] = {}
        self._entries = 0
        self._weights = weights
        self._n_states = 0
        self._has_numbers = False

    def declare(self, name: str, states: Sequence[str], line: int) -> None:
        fault = None
        if not name:
            fault = "a node has no name."
        elif name in self.states:
            fault = f"{name!r} is declared twice."
        elif len(self.states) >= MAX_NODES:
            fault = f"there are more nodes than the limit of {MAX_NODES:,}."
        elif not states or not all(states):
            fault = f"{name!r} has no states, or one without a name."
        elif len(states) > MAX_STATES:
            fault = f"{name!r} has more states than the limit of {MAX_STATES:,}."
        elif self._n_states + len(states) > MAX_ENTRIES:
            fault = f"with {name!r}, the tables pass the limit of {MAX_ENTRIES:,} entries."
        elif twice := [state for state, count in Counter(states).items() if count > 1]:
            fault = f"{name!r} has the state {listing(twice)} twice."
        if fault:
            raise InputError(fault, line=line)
        self.states[name], self._lines[name] = list(states), line
        self._n_states += len(states)

    def shape(self, name: str, parents: Sequence[str], line: int) -> tuple[int, int]:
        """A table's (rows, states), checked against the limits before anything is allocated."""
        for each in (name, *parents):
            if each not in self.states:
                raise InputError(f"{each!r}, at the table of {name!r}, is no node.", line=line)
        if name in self._nodes:
            raise InputError(f"{name!r} has a second table.", line=line)
        if len(parents) > MAX_PARENTS:
            raise InputError(f"{name!r} passes the limit of {MAX_PARENTS} parents.", line=line)
        if len(set(parents)) < len(parents):
            raise InputError(f"{name!r} has the same parent twice.", line=line)
        shape = math.prod(len(self.states[parent]) for parent in parents), len(self.states[name])
        if self._entries + math.prod(shape) > MAX_ENTRIES:
            raise InputError(
                f"with {name!r}, the tables pass the limit of {MAX_ENTRIES:,} entries.", line=line
            )
        return shape

    def define(
        self, name: str, parents: Sequence[str], table: Floats, line_of: Callable[[int], int]
    ) -> None:
        """Set a table of the checked `shape`. `line_of` finds a row's line, should it be wrong."""
        blank = _blank_rows(table)
        unfilled = (table == 1).all(axis=1) & (self._weights and table.shape[1] > 1)
        why = [text for text, own in ((BLANK_ROWS, blank), (UNFILLED, unfilled)) if own.any()]
        if (blank := blank | unfilled).any():
            table = np.where(blank[:, None], 1 / table.shape[1], table)
            rows = np.flatnonzero(blank).tolist()
            self.caveats.add_unknown(Unknown.uniform(" ".join(why), table.shape[1], rows), name)
        with np.errstate(all="ignore"):
            totals = table.sum(axis=1, keepdims=True)
            if self._weights and first_bad_row(table) is not None:
                table = table / np.where((totals > 0) & np.isfinite(totals), totals, 1)
                self.caveats.add(WEIGHTS, name)
        if (row := first_bad_row(table)) is not None:
            fault = f"sums to {totals[row, 0]:.6g}, not 1"
            if not (table[row] >= 0).all():
                fault = f"has {'a negative' if table[row].min() < 0 else 'an undefined'} entry"
            where = f" for {self.row_label(parents, row)}" if parents else ""
            raise InputError(f"the row of {name!r}{where} {fault}.", line=line_of(row))
        self._has_numbers = True
        self._store(name, parents, renormalised(table))

    def define_unknown(
        self, name: str, parents: Sequence[str], line: int, reason: str = NO_TABLE
    ) -> None:
        """Set a table of placeholders."""
        shape = self.shape(name, parents, line)
        self._store(name, parents, np.full(shape, 1 / shape[1]))
        self.caveats.add_unknown(Unknown.uniform(reason, shape[1]), name)

    def define_absent(self, name: str, parents: Sequence[str], line: int) -> None:
        """A root may go without its prior. Any other node's table is what the file is for."""
        if parents:
            raise InputError(f"{name!r} has parents but no table.", line=line)
        self.define_unknown(name, parents, line)

    def define_flat(
        self, name: str, parents: Sequence[str], numbers: Span, order: Order = ROW_MAJOR
    ) -> None:
        """Set a table from one list of numbers."""
        if not numbers.text.strip(" \t\n()"):
            self.define_absent(name, parents, numbers.line)
            return
        (table,) = self._readings((name, parents, numbers), [order])
        counts = [len(self.states[each]) for each in (name, *reversed(parents))]

        def line_of(row: int) -> int:
            positions = order.table(np.arange(float(table.size)), counts[:0:-1], counts[0])
            return numbers.line_of(int(positions[row, 0]))

        if order is ROW_MAJOR and parents and "(" in numbers.text:
            sizes = numbers.group_sizes()
            if len(sizes) == len(counts) and not {*sizes} <= {*accumulate(counts, mul)}:
                self.define_unknown(name, parents, numbers.line, NESTING)
                self._has_numbers = True
                return
        self.define(name, parents, table, line_of)

    def define_in_either_order(
        self, tables: Sequence[FlatTable], likely: Order, other: Order
    ) -> None:
        """Set all tables in the `likely` order, unless only the `other` gives distributions."""
        fits, differing = {likely: True, other: True}, []
        for flat in tables:
            if flat[1]:
                first, second = readings = self._readings(flat, [likely, other])
                for order, table in zip(fits, readings, strict=True):
                    fits[order] &= first_bad_row(table[~_blank_rows(table)]) is None
                if not np.array_equal(first, second, equal_nan=True):
                    differing.append(flat[0])
        taken, left = (other, likely) if fits[other] and not fits[likely] else (likely, other)
        for flat in tables:
            self.define_flat(*flat, taken)
        if fits[other]:
            because = "which would give other numbers" if fits[left] else "where rows miss 1"
            for name in differing:
                self.caveats.add(
                    f"The tables of {{}} were read in {taken.description}, not in "
                    f"{left.description}, {because}. Check one against its source.",
                    name,
                )

    def define_rows(
        self,
        name: str,
        parents: Sequence[str],
        rows: Sequence[tuple[int | None, Span]],
        line: int,
    ) -> None:
        """Set a table from numbered rows. The row numbered None fills those that are not listed."""
        n_rows, n_states = self.shape(name, parents, line)
        if not rows:
            self.define_absent(name, parents, line)
            return
        listed: dict[int | None, int] = {}
        for index, (row, numbers) in enumerate(rows):
            if row in listed:
                label = "the default" if row is None else self.row_label(parents, row)
                raise numbers.error(f"{name!r} has two rows for {label}.")
            listed[row] = index
        default = listed.pop(None, None)
        if default is None and len(listed) < n_rows:
            label = self.row_label(parents, next(r for r in range(n_rows) if r not in listed))
            raise InputError(f"{name!r} has no row for {label}.", line=line)
        chosen = np.full(n_rows, default or 0)
        chosen[np.array(list(listed), dtype=np.intp)] = list(listed.values())
        table = _stacked([numbers for _, numbers in rows], name, n_states)[chosen]
        self.define(name, parents, table, lambda row: rows[chosen[row]][1].line)

    def define_function(
        self, name: str, parents: Sequence[str], results: Sequence[str | None], line: int
    ) -> None:
        """Set a deterministic table from one resulting state a row, or None where it has none."""
        n_rows, n_states = self.shape(name, parents, line)
        number = {state: index for index, state in enumerate(self.states[name])}
        if len(results) != n_rows:
            raise InputError(f"{name!r} has {len(results)} results, not {n_rows}.", line=line)
        if unknown := [state for state in results if state is not None and state not in number]:
            raise InputError(f"{name!r} has no state {unknown[0][:80]!r}.", line=line)
        table = np.zeros((n_rows, n_states))
        positions = np.array([-1 if state is None else number[state] for state in results])
        table[np.arange(n_rows), positions] = positions >= 0
        self.define(name, parents, table, lambda _: line)

    def row_label(self, parents: Sequence[str], row: int) -> str:
        states = []
        for parent in reversed(parents):
            row, state = divmod(row, len(self.states[parent]))
            states.append(f"{parent}={self.states[parent][state]}")
        return f"({', '.join(reversed(states))})"

    def row_number(
        self, name: str, parents: Sequence[str], states: Sequence[str], where: Span
    ) -> int:
        """The row that a state of each parent picks."""
        if len(states) != len(parents):
            raise where.error(f"a row of {name!r} names {len(states)} states, not {len(parents)}.")
        row = 0
        for parent, state in zip(parents, states, strict=True):
            if parent not in self._positions:
                self._positions[parent] = {each: i for i, each in enumerate(self.states[parent])}
            positions = self._positions[parent]
            if state not in positions:
                raise where.error(f"{parent!r} has no state {state!r}, in the table of {name!r}.")
            row = row * len(positions) + positions[state]
        return row

    def finish(self, *, closed: bool = False) -> Nodes:
        """The checked network. A `closed` file has an end mark, and so was not cut short."""
        if not self.states:
            raise InputError("the file holds no nodes.")
        # Where arcs come only with tables, a node without one may be a root, or its table lost.
        # It passes for a root if it has a child, and is not where a file cut short would end.
        roots = {parent for node in self._nodes.values() for parent in node.parents}
        if not closed:
            roots.discard(next(reversed(self.states)))
        for name, line in self._lines.items():
            if name not in self._nodes:
                if name not in roots:
                    raise InputError(f"{name!r} has no table.", line=line)
                self.define_unknown(name, [], line)
        if not (self._has_numbers or self._weights):
            raise InputError(f"the file has no table for any of {listing(self.states)}.")
        nodes = {name: self._nodes[name] for name in self.states}
        parents_first(nodes)
        return self.caveats.report(nodes)

    def _readings(self, flat: FlatTable, orders: Sequence[Order]) -> list[Floats]:
        name, parents, numbers = flat
        n_rows, n_states = self.shape(name, parents, numbers.line)
        values = numbers.numbers(name)
        if len(values) != n_rows * n_states:
            raise numbers.error(
                f"the table of {name!r} has {len(values)} numbers, but needs {n_rows * n_states}."
            )
        counts = [len(self.states[parent]) for parent in parents]
        return [order.table(values, counts, n_states) for order in orders]

    def _store(self, name: str, parents: Sequence[str], table: Floats) -> None:
        self._entries += table.size
        self._nodes[name] = Node(self.states[name], list(parents), table)


def parents_first(nodes: Nodes) -> list[str]:
    try:
        return list(
            TopologicalSorter({n: node.parents for n, node in nodes.items()}).static_order()
        )
    except CycleError as error:
        raise InputError(f"the arcs form a cycle: {listing(error.args[1], 12)}.") from None


def numbered_states(count: str, name: str, line: int) -> list[str]:
    """States ``0``, ``1``, ... for a node that has only a count."""
    if not (count.isascii() and count.isdigit() and len(count) < 9 and int(count) <= MAX_STATES):
        raise InputError(
            f"{name!r} has {count[:20]!r} states; the limit is {MAX_STATES:,}.", line=line
        )
    return [str(state) for state in range(int(count))]


def unsupported(name: str, kind: str, line: int) -> InputError:
    return InputError(
        f"{name!r} is a node of the kind {kind!r}. Only discrete chance nodes can "
        "be part of a Bayesian network here.",
        line=line,
    )


def _blank_rows(table: Floats) -> Bools:
    """Programs write zeros or NaN where the parents' states cannot occur, or were never seen."""
    return np.asarray(((table == 0) | np.isnan(table)).all(axis=1))


def _stacked(rows: Sequence[Span], name: str, n_states: int) -> Floats:
    """The rows' numbers, converted in one go unless one of them is at fault."""
    if all(len(row.text.replace(",", " ").split()) == n_states for row in rows):
        try:
            joined = Span(" ".join(row.text for row in rows), 0).numbers(name)
            return joined.reshape(len(rows), n_states)
        except ValueError:
            pass
    converted = [row.numbers(name) for row in rows]
    for row, numbers in zip(rows, converted, strict=True):
        if len(numbers) != n_states:
            raise row.error(f"a row of {name!r} has {len(numbers)} numbers, not {n_states}.")
    return np.array(converted)
