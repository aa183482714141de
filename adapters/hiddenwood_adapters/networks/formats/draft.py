"""The network that a reader fills in as it goes through a file, with the checks of all formats.

A reader only knows its format's syntax. It calls `Draft.declare` for each node, then one of the
`define` methods for each table, and at last `Draft.finish`. Whatever is wrong with names, sizes or
numbers is refused here, with the line of the file.
"""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from graphlib import CycleError, TopologicalSorter
from itertools import accumulate
from operator import mul
from typing import NamedTuple, TypeAlias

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
from hiddenwood_adapters.networks.formats.limits import MAX_ENTRIES, MAX_NODES, MAX_PARENTS
from hiddenwood_adapters.networks.formats.orders import ROW_MAJOR, Order
from hiddenwood_adapters.networks.formats.scanner import Span
from hiddenwood_adapters.networks.nodes import MAX_STATES, Node, Nodes, first_bad_row, renormalised

# A row of a table: the parents' states, or None for the default row; and the row's numbers.
Row: TypeAlias = tuple[Sequence[str] | None, Span]


class Header(NamedTuple):
    """What a file says of a table before its numbers. `Draft.header` makes a checked one."""

    name: str
    parents: Sequence[str]
    counts: list[int]  # the number of states of each parent
    shape: tuple[int, int]  # (rows, states)
    line: int


class Draft:
    """A network whose tables are still being read.

    `weights` is for Hugin's files. There, a row need not sum to 1 and is scaled, a row of all ones
    is one that nobody filled in, and a file may have no numbers at all.
    """

    def __init__(self, *, weights: bool = False) -> None:
        self.states: dict[str, list[str]] = {}
        self.caveats = Caveats()
        self._weights = weights
        self._lines: dict[str, int] = {}  # where each node is declared
        self._positions: dict[str, dict[str, int]] = {}  # of each node's states
        self._nodes: dict[str, Node] = {}  # those that have their table
        self._entries = 0  # A node whose table is still to come counts with one row.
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
        elif twice := [state for state, count in Counter(states).items() if count > 1]:
            fault = f"{name!r} has the state {listing(twice)} twice."
        if fault:
            raise InputError(fault, line=line)
        self._reserve(len(states), name, line)
        self.states[name], self._lines[name] = list(states), line

    def header(self, name: str, parents: Sequence[str], line: int) -> Header:
        """Check a table's nodes and its size, before any memory is taken for it."""
        fault = None
        if unknown := [each for each in (name, *parents) if each not in self.states]:
            fault = f"{unknown[0]!r}, at the table of {name!r}, is no node."
        elif len(parents) > MAX_PARENTS:
            fault = f"{name!r} passes the limit of {MAX_PARENTS} parents."
        elif len(set(parents)) < len(parents):
            fault = f"{name!r} has the same parent twice."
        if fault:
            raise InputError(fault, line=line)
        counts = [len(self.states[parent]) for parent in parents]
        n_rows, n_states = math.prod(counts), len(self.states[name])
        self._reserve((n_rows - 1) * n_states, name, line)
        return Header(name, parents, counts, (n_rows, n_states), line)

    def define(self, header: Header, table: Floats, line_of: Callable[[int], int]) -> None:
        """Set a table from an array (rows, states). `line_of` finds the line of a wrong row."""
        is_unknown = _is_blank(table)
        reasons = [BLANK_ROWS] if is_unknown.any() else []
        is_unfilled = (table == 1).all(axis=1)
        if self._weights and table.shape[1] > 1 and is_unfilled.any():
            is_unknown |= is_unfilled
            reasons.append(UNFILLED)
        if reasons:
            table = np.where(is_unknown[:, None], 1 / table.shape[1], table)
            self.caveats.add_unknown(" ".join(reasons), header.name, table, is_unknown)
        with np.errstate(all="ignore"):
            totals = table.sum(axis=1, keepdims=True)
            if self._weights and first_bad_row(table) is not None:
                table = table / np.where((totals > 0) & np.isfinite(totals), totals, 1)
                self.caveats.add(WEIGHTS, header.name)
        if (row := first_bad_row(table)) is not None:
            fault = f"sums to {totals[row, 0]:.6g}, not 1"
            if not (table[row] >= 0).all():
                fault = f"has {'a negative' if table[row].min() < 0 else 'an undefined'} entry"
            where = f" for {self._row_label(header, row)}" if header.parents else ""
            raise InputError(f"the row of {header.name!r}{where} {fault}.", line=line_of(row))
        self._has_numbers = True
        self._store(header, renormalised(table))

    def define_unknown(self, header: Header, reason: str = NO_TABLE) -> None:
        """Set a table of placeholders."""
        table = np.full(header.shape, 1 / header.shape[1])
        self._store(header, table)
        self.caveats.add_unknown(reason, header.name, table)

    def define_absent(self, header: Header) -> None:
        """The file has no numbers for this table. That is allowed only for the prior of a root."""
        if header.parents:
            raise InputError(f"{header.name!r} has parents but no table.", line=header.line)
        self.define_unknown(header)

    def define_flat(self, header: Header, numbers: Span, order: Order = ROW_MAJOR) -> None:
        """Set a table from one list of numbers."""
        if not numbers.text.strip(" \t\n()"):
            self.define_absent(header)
            return
        table = _as_table(header, numbers, order)
        if order is ROW_MAJOR and not _parentheses_fit(header, numbers):
            self.define_unknown(header, NESTING)
            self._has_numbers = True
            return

        def line_of(row: int) -> int:
            positions = order.table(np.arange(table.size), header.counts)
            return numbers.line_of(int(positions[row, 0]))

        self.define(header, table, line_of)

    def define_all_flat(
        self, tables: Sequence[tuple[Header, Span]], likely: Order, other: Order | None = None
    ) -> None:
        """Set tables in the `likely` order, unless only the `other` one gives distributions.

        Where the other order makes sense and gives other numbers, a caveat says which was taken.
        """
        if other is not None:
            children = [(header, numbers) for header, numbers in tables if header.parents]
            first, second = (
                [_as_table(*each, order) for each in children] for order in (likely, other)
            )
            if all(map(_holds_distributions, second)):
                because = "which would give other numbers"
                if not all(map(_holds_distributions, first)):
                    likely, other, because = other, likely, "where rows miss 1"
                caveat = (
                    f"The tables of {{}} were read in {likely.description}, not in "
                    f"{other.description}, {because}. Check one against its source."
                )
                for (header, _), one, another in zip(children, first, second, strict=True):
                    if not np.array_equal(one, another, equal_nan=True):
                        self.caveats.add(caveat, header.name)
        for header, numbers in tables:
            self.define_flat(header, numbers, likely)

    def define_rows(self, header: Header, rows: Sequence[Row]) -> None:
        """Set a table from rows in any order. The default row stands for all that are left out."""
        if not rows:
            self.define_absent(header)
            return
        source: dict[int | None, int] = {}  # for each row of the table, its place in `rows`
        for place, (states, numbers) in enumerate(rows):
            row = None if states is None else self._row_number(header, states, numbers)
            if source.setdefault(row, place) != place:
                label = "the default" if row is None else self._row_label(header, row)
                raise numbers.error(f"{header.name!r} has two rows for {label}.")
        default = source.get(None, -1)
        chosen = np.array([source.get(row, default) for row in range(header.shape[0])])
        if chosen.min() < 0:
            label = self._row_label(header, int(chosen.argmin()))
            raise InputError(f"{header.name!r} has no row for {label}.", line=header.line)
        spans = [numbers for _, numbers in rows]
        self.define(header, _stacked(header, spans)[chosen], lambda row: spans[chosen[row]].line)

    def define_function(self, header: Header, results: Sequence[str | None], line: int) -> None:
        """Set a deterministic table from each row's resulting state, or None where it has none."""
        name, n_rows = header.name, header.shape[0]
        if len(results) != n_rows:
            raise InputError(f"{name!r} has {len(results)} results, not {n_rows}.", line=line)
        table, positions = np.zeros(header.shape), self._positions_in(name)
        for row, state in enumerate(results):
            if state in positions:
                table[row, positions[state]] = 1
            elif state is not None:
                raise InputError(f"{name!r} has no state {state[:80]!r}.", line=line)
        self.define(header, table, lambda _: line)

    def finish(self, *, closed: bool = False) -> Nodes:
        """The checked network. A `closed` file has an end mark, and so was not cut short."""
        if not self.states:
            raise InputError("the file holds no nodes.")
        # Where arcs come only with tables, a node without a table is either a root without a prior,
        # or its table was lost. It passes for a root if it has a child. The last node does not,
        # because its table is the one that a file loses first when it is cut short.
        roots = {parent for node in self._nodes.values() for parent in node.parents}
        if not closed:
            roots.discard(next(reversed(self.states)))
        for name, line in self._lines.items():
            if name not in self._nodes:
                if name not in roots:
                    raise InputError(f"{name!r} has no table.", line=line)
                self.define_unknown(self.header(name, [], line))
        if not (self._has_numbers or self._weights):
            raise InputError(f"the file has no table for any of {listing(self.states)}.")
        nodes = {name: self._nodes[name] for name in self.states}
        parents_first(nodes)  # This refuses a cycle.
        return self.caveats.report(nodes)

    def _reserve(self, n_entries: int, name: str, line: int) -> None:
        self._entries += n_entries
        if self._entries > MAX_ENTRIES:
            raise InputError(
                f"with {name!r}, the tables pass the limit of {MAX_ENTRIES:,} entries.", line=line
            )

    def _store(self, header: Header, table: Floats) -> None:
        if header.name in self._nodes:
            raise InputError(f"{header.name!r} has a second table.", line=header.line)
        self._nodes[header.name] = Node(self.states[header.name], list(header.parents), table)

    def _positions_in(self, name: str) -> dict[str, int]:
        if name not in self._positions:
            self._positions[name] = {state: place for place, state in enumerate(self.states[name])}
        return self._positions[name]

    def _row_number(self, header: Header, states: Sequence[str], where: Span) -> int:
        """The row that a state of each parent picks."""
        name, parents = header.name, header.parents
        if len(states) != len(parents):
            raise where.error(f"a row of {name!r} names {len(states)} states, not {len(parents)}.")
        row = 0
        for parent, state in zip(parents, states, strict=True):
            positions = self._positions_in(parent)
            if state not in positions:
                raise where.error(f"{parent!r} has no state {state!r}, in the table of {name!r}.")
            row = row * len(positions) + positions[state]
        return row

    def _row_label(self, header: Header, row: int) -> str:
        """A row's name for a message, such as ``(rain=yes, pump=off)``."""
        states = []
        for parent in reversed(header.parents):
            row, state = divmod(row, len(self.states[parent]))
            states.append(f"{parent}={self.states[parent][state]}")
        return f"({', '.join(reversed(states))})"


def parents_first(nodes: Nodes) -> list[str]:
    """The names in topological order."""
    try:
        return list(
            TopologicalSorter({n: node.parents for n, node in nodes.items()}).static_order()
        )
    except CycleError as error:
        raise InputError(f"the arcs form a cycle: {listing(error.args[1], 12)}.") from None


def numbered_states(count: str, name: str, line: int) -> list[str]:
    """The states ``0``, ``1``, ... for a node of which the file gives only a count."""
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


def _is_blank(table: Floats) -> Bools:
    """Which rows are blank. Programs write zeros or NaN where the parents' states cannot occur."""
    return np.asarray(((table == 0) | np.isnan(table)).all(axis=1))


def _holds_distributions(table: Floats) -> bool:
    return first_bad_row(table[~_is_blank(table)]) is None


def _as_table(header: Header, numbers: Span, order: Order) -> Floats:
    values, size = numbers.numbers(header.name), math.prod(header.shape)
    if len(values) != size:
        raise numbers.error(
            f"the table of {header.name!r} has {len(values)} numbers, but needs {size}."
        )
    return order.table(values, header.counts)


def _parentheses_fit(header: Header, numbers: Span) -> bool:
    """Whether the nested parentheses around the numbers agree with the table's shape.

    They are judged only if they have a level for the node and for each of its parents.
    """
    sizes = numbers.group_sizes() if header.parents else []
    fitting = list(accumulate([header.shape[1], *reversed(header.counts)], mul))
    return len(sizes) != len(fitting) or set(sizes) <= set(fitting)


def _stacked(header: Header, rows: Sequence[Span]) -> Floats:
    """The rows' numbers, (rows, states)."""
    name, n_states = header.name, header.shape[1]
    for row in rows:
        if (count := len(row.words())) != n_states:
            raise row.error(f"a row of {name!r} has {count} numbers, not {n_states}.")
    # Converting all rows at once is quick. If that fails, the slow way finds the line at fault.
    with suppress(InputError):
        return Span(" ".join(row.text for row in rows), 0).numbers(name).reshape(-1, n_states)
    return np.array([row.numbers(name) for row in rows])
