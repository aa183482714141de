"""From a density's draws to the columns that a model reads."""

from dataclasses import dataclass

import numpy as np

from hiddenwood.arrays import Bools, Floats, Ints
from hiddenwood.missing.density.bins import Ragged


@dataclass(frozen=True)
class Coupling:
    """How a model's columns derive from a density's variables.

    Each column has a variable of its own, but the columns of a one-hot block share one. A density
    draws *places* in a variable's `Bins.values`.
    """

    variable: Ints  # (columns,)
    # For each column, what it holds at each place: a number, or for a forest that number's cell.
    held: Ragged

    def columns_at(self, places: Ints) -> Floats:
        """From places (rows, variables) to whole rows (rows, columns)."""
        return np.asarray(self.held.flat[self.held.starts[:-1] + places[:, self.variable]])

    def completed(self, rows: Floats, gaps: Bools, drawn: Ints) -> Floats:
        """Each row once for each draw, with its `gaps` filled in: (rows × draws, columns).

        `rows` and `gaps` are (rows, columns), and `drawn` is (variables, rows, draws).
        """
        completed = np.repeat(rows.T[:, :, None], drawn.shape[2], axis=2)
        for column in np.flatnonzero(gaps.any(axis=0)).tolist():
            lacking = gaps[:, column]
            completed[column, lacking] = self.held[column][drawn[self.variable[column], lacking]]
        return completed.reshape(len(self.variable), -1).T

    def by_variable(self, marked: Bools) -> Bools:
        """From (rows, columns) to (rows, variables): whether any of its columns is marked."""
        found = np.zeros((len(marked), self.variable.max() + 1), dtype=bool)
        np.logical_or.at(found.T, self.variable, marked.T)
        return found
