"""A network as a reader finds it, piece by piece, and the checks that all formats share."""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from graphlib import CycleError, TopologicalSorter

import numpy as np

from hiddenwood.arrays import Floats
from hiddenwood.errors import InputError, listing, warn
from hiddenwood_adapters.networks.formats.scanner import Span
from hiddenwood_adapters.networks.nodes import MAX_STATES, Node, Nodes, first_bad_row, renormalised

MAX_ENTRIES = 2**25  # in all tables together
MAX_PARENTS = 60  # numpy's arrays, and so pgmpy's tables, have at most 64 axes
MAX_NODES = 200_000


class Draft:
    """Declare every node first, then give each its table.

    With `weights`, rows are scaled to sum to 1 however far off they are, as Hugin does.
    """

    def __init__(self, *, weights: bool = False) -> None:
        self.states: dict[str, list[str]] = {}
        self._lines: dict[str, int] = {}
        self._nodes: dict[str, Node] = {}
        self._entries = 0
        self._weights = weights
        self._rescaled: list[str] = []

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
            raise InputError(f"{fault}", line=line)
        self.states[name], self._lines[name] = list(states), line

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
        with np.errstate(all="ignore"):
            totals = table.sum(axis=1, keepdims=True)
            if self._weights and first_bad_row(table) is not None:
                table = table / np.where((totals > 0) & np.isfinite(totals), totals, 1)
                self._rescaled.append(name)
        if (row := first_bad_row(table)) is not None:
            negative = table[row].min() < 0
            fault = "has a negative entry" if negative else f"sums to {totals[row, 0]:.6g}, not 1"
            where = f" for {self.row_label(parents, row)}" if parents else ""
            raise InputError(f"the row of {name!r}{where} {fault}.", line=line_of(row))
        self._entries += table.size
        self._nodes[name] = Node(self.states[name], list(parents), renormalised(table))

    def define_flat(
        self, name: str, parents: Sequence[str], numbers: Span, *, state_slowest: bool = False
    ) -> None:
        """Set a table from one list, in which the node's own state changes fastest by default."""
        n_rows, n_states = self.shape(name, parents, numbers.line)
        values = numbers.numbers(name)
        if len(values) != n_rows * n_states:
            raise numbers.error(
                f"the table of {name!r} has {len(values)} numbers, but needs {n_rows * n_states}."
            )
        if state_slowest:
            self.define(name, parents, values.reshape(n_states, n_rows).T, numbers.line_of)
        else:
            table = values.reshape(n_rows, n_states)
            self.define(name, parents, table, lambda row: numbers.line_of(row * n_states))

    def define_rows(
        self,
        name: str,
        parents: Sequence[str],
        rows: Sequence[tuple[int | None, Span]],
        line: int,
    ) -> None:
        """Set a table from numbered rows. The row numbered None fills those that are not listed."""
        n_rows, n_states = self.shape(name, parents, line)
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
        self, name: str, parents: Sequence[str], results: Sequence[str], line: int
    ) -> None:
        """Set a deterministic table from one resulting state a row."""
        n_rows, n_states = self.shape(name, parents, line)
        number = {state: index for index, state in enumerate(self.states[name])}
        if len(results) != n_rows:
            raise InputError(f"{name!r} has {len(results)} results, not {n_rows}.", line=line)
        if unknown := [state for state in results if state not in number]:
            raise InputError(f"{name!r} has no state {unknown[0][:80]!r}.", line=line)
        table = np.zeros((n_rows, n_states))
        table[np.arange(n_rows), [number[state] for state in results]] = 1
        self.define(name, parents, table, lambda _: line)

    def row_label(self, parents: Sequence[str], row: int) -> str:
        states = []
        for parent in reversed(parents):
            row, state = divmod(row, len(self.states[parent]))
            states.append(f"{parent}={self.states[parent][state]}")
        return f"({', '.join(reversed(states))})"

    def finish(self) -> Nodes:
        if not self.states:
            raise InputError("the file holds no nodes.")
        for name in self.states:
            if name not in self._nodes:
                raise InputError(f"{name!r} has no table.", line=self._lines[name])
        nodes = {name: self._nodes[name] for name in self.states}
        parents_first(nodes)
        if self._rescaled:
            warn(f"Rows of {listing(self._rescaled)} were weights, and now sum to 1.")
        return nodes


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
