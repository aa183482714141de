"""A pgmpy table (CPD) that keeps its `Notes` when it is copied or changed.

Importing this module imports pgmpy, which is slow.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from pgmpy.factors.discrete import TabularCPD

from hiddenwood.arrays import Bools, Floats
from hiddenwood_adapters.networks.notes import Notes, Unknown

_AVERAGED = (
    "pgmpy's do, remove_node or marginalize has averaged the tables of {} as if all states of the "
    "lost parents were equally likely. Give them new tables, or keep their parents."
)


class NotedCPD(TabularCPD):  # type: ignore[misc]
    """A `TabularCPD` with notes. A row that is marked as unknown stays so wherever it moves."""

    notes = Notes()

    def copy(self) -> NotedCPD:
        copied: NotedCPD = super().copy()
        copied.__class__, copied.notes = type(self), self.notes
        return copied

    def marginalize(self, variables: Any, inplace: bool = True) -> NotedCPD | None:
        """pgmpy averages over the parents' states as if they were equally likely.

        That makes up a prior, so the rows that depend on it are marked as unknown.
        """
        cpd = self if inplace else self.copy()
        if not variables:  # This happens when `do` sets a root.
            return None if inplace else cpd
        axes = tuple(axis for axis, name in enumerate(cpd.variables) if axis and name in variables)
        values = np.asarray(cpd.values)
        lowest = values.min(axis=axes, keepdims=True)
        differs = ~np.isclose(values, lowest, rtol=1e-12, atol=0).all(axis=0).ravel()
        _change(cpd, lambda table: TabularCPD.marginalize(table, variables), averaged=differs)
        return None if inplace else cpd

    def reduce(
        self, values: Any, inplace: bool = True, show_warnings: bool = True
    ) -> NotedCPD | None:
        cpd = self if inplace else self.copy()
        _change(cpd, lambda table: TabularCPD.reduce(table, values, show_warnings=show_warnings))
        return None if inplace else cpd

    def reorder_parents(self, new_order: list[Any], inplace: bool = True) -> Any:
        if not inplace:
            return super().reorder_parents(new_order, inplace=False)
        _change(self, lambda table: TabularCPD.reorder_parents(table, new_order))
        return self.get_values()


def _change(
    cpd: NotedCPD, step: Callable[[TabularCPD], Any], averaged: Bools | None = None
) -> None:
    """Change the table in place by `step`, and move the marks of unknown rows along.

    The same step is taken on a second table, which holds 1 for a marked row and 0 for any other.
    That shows where the marks end up. The rows in `averaged` get a mark too.
    """
    unknown, table = cpd.notes.unknown, _table(cpd)
    marked = unknown.rows_in(table) if unknown else np.zeros(len(table), dtype=bool)
    if averaged is not None and (averaged & ~marked).any():
        reason = f"{unknown.reason} {_AVERAGED}" if unknown and marked.any() else _AVERAGED
        unknown, marked = Unknown(reason, ()), marked | averaged
    if unknown is None or not marked.any():
        step(cpd)
        cpd.notes = replace(cpd.notes, unknown=None)
        return
    names = cpd.state_names | {cpd.variable: [True, False]}
    marks = TabularCPD(
        cpd.variable, 2, [marked, ~marked], cpd.variables[1:], cpd.cardinality[1:], names
    )
    step(cpd)
    step(marks)
    marked = np.asarray(marks.get_values())[0] > 0
    cpd.notes = replace(cpd.notes, unknown=unknown.on_rows(_table(cpd), marked))


def _table(cpd: NotedCPD) -> Floats:
    return np.asarray(cpd.get_values()).T
