"""What is known about a node's table beyond its numbers: which were not given, and any caveats.

pgmpy and most file formats need a number in every cell. So a row that nobody gave holds a
placeholder, and the node's notes mark it, so that no answer is ever made from it.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from hiddenwood.arrays import Bools, Floats
from hiddenwood.errors import listing


@dataclass(frozen=True)
class Unknown:
    """The rows of a table that were not given."""

    reason: str  # sentences that say why and what to do, with ``{}`` where nodes' names go
    placeholder: tuple[float, ...]  # one row that they all hold; or else all of their numbers
    rows: tuple[int, ...] | None = None  # None stands for every row of the table.
    from_examples: bool = False  # whether the placeholder is an input's frequencies in examples

    def rows_in(self, table: Floats) -> Bools:
        """The marked rows that still hold the placeholder. Any others were filled in since."""
        found = np.ones(len(table), dtype=bool)
        if self.rows is not None:
            found = np.isin(np.arange(len(table)), self.rows)
        marked = table[found]
        if len(self.placeholder) not in (table.shape[1], marked.size):  # It is another table.
            return np.zeros(len(table), dtype=bool)
        placeholder = np.reshape(self.placeholder, (-1, table.shape[1]))
        found[found.copy()] = np.isclose(marked, placeholder, rtol=1e-12, atol=0).all(axis=1)
        return found

    def on_rows(self, table: Floats, marked: Bools | None = None) -> Unknown:
        """The same reason, with some rows of a table as the placeholders, or else all of them."""
        rows = None if marked is None or marked.all() else tuple(np.flatnonzero(marked).tolist())
        held = table if marked is None else table[marked]
        held = held[:1] if (held == held[:1]).all() else held
        return replace(self, placeholder=tuple(held.ravel().tolist()), rows=rows)


@dataclass(frozen=True)
class Notes:
    """What is known of a node beside its numbers. It is false if there is nothing to note."""

    unknown: Unknown | None = None
    caveats: tuple[str, ...] = ()  # sentences, with ``{}`` where nodes' names go
    noisy: bool = False  # whether the table was fitted to noisy outcomes
    excluded: tuple[Mapping[str, Any], ...] = ()  # on a study's target: states ruled out together
    label: str = ""  # what the node stands for, in words
    # On a learned formula's target: the tables' `digest`, any kind of decision, and the text.
    formula: tuple[str, ...] = ()
    shares: tuple[float, ...] = ()  # on the bands of a list: each one's share of its values

    def __bool__(self) -> bool:
        return self != Notes()

    def for_table(self, table: Floats) -> Notes:
        """These notes, without the mark on unknown rows if the user has since given them all."""
        if self.unknown is None or self.unknown.rows_in(table).any():
            return self
        return replace(self, unknown=None)


def sentences(remarks: Iterable[tuple[Any, str]]) -> list[str]:
    """From pairs of a node and a remark on it, each remark once, with the names of its nodes.

    >>> sentences([("a", "No prior for {}."), ("b", "No prior for {}.")])
    ["No prior for 'a', 'b'."]
    """
    names: dict[str, list[Any]] = {}
    for name, remark in remarks:
        names.setdefault(remark, []).append(name)
    return [remark.replace("{}", listing(own, 12)) for remark, own in names.items()]
