"""Prediction with imported trees: plain arrays, and nothing of the source library."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from hiddenwood.arrays import Floats
from hiddenwood.missing.density.bins import Ragged
from hiddenwood.missing.density.lookup import intervals
from hiddenwood.missing.expected.expectation import Expectation, Rows
from hiddenwood.missing.expected.forest import BOTH_WAYS, Forest
from hiddenwood.missing.expected.sides import Coupling
from hiddenwood_adapters.missing.densities.fitted import TableDensity
from hiddenwood_adapters.missing.predictors.base import Predictor

PRECISIONS: dict[str, type] = {"single": np.float32, "double": np.float64}


@dataclass(frozen=True)
class Origin:
    """What is kept about the source model, besides its trees. `Imported` explains the fields."""

    learning_rate: float | None
    score_scale: float
    fingerprint: str
    aim: str | None


@dataclass(frozen=True)
class TreePredictor(Predictor):
    expectation: Expectation
    origin: Origin
    refitted: tuple[str, float] = ("none", 0.0)  # the method that made the leaves, and its l2

    def with_leaves(self, values: Floats, method: str, l2: float) -> "TreePredictor":
        if method == "none":
            return self
        return replace(
            self, expectation=self.expectation.with_values(values), refitted=(method, l2)
        )

    def keeping(self, kept: tuple[int, ...]) -> Self:
        forest = self.expectation.forest
        gap_goes = np.where(np.isin(forest.column, kept), forest.gap_goes, BOTH_WAYS)
        forest = replace(forest, gap_goes=gap_goes.astype(forest.gap_goes.dtype))
        return replace(self, expectation=replace(self.expectation, forest=forest), kept=kept)

    def rows(self, values: Floats) -> Rows:
        variables = self.density.variables
        if np.isnan(values).any():
            bins = variables.settle(values)
        else:  # nothing will be drawn, so any bins do
            bins = np.zeros((len(values), len(variables.bins)), dtype=np.int32)
        return Rows(intervals(values, self.expectation.forest.edges), bins)

    def rare_and_untold(self, column: int) -> Floats:
        return self.density.rare(column)

    def outputs(self, rows: Rows) -> Floats:
        outputs = self.expectation.predict(rows)
        if self.classes is None:
            return outputs
        chances = np.clip(outputs, 0, 1)
        totals = chances.sum(axis=1, keepdims=True)  # single precision leaves them a little off 1
        return np.where(np.abs(totals - 1) > 1e-12, chances / totals, chances)

    def scores(self, rows: Rows) -> Floats:
        margins = self.expectation.margins(rows) * self.origin.score_scale
        return self.shares_as_scores(margins) if self.expectation.link == "identity" else margins


def couple(forest: Forest, density: TableDensity) -> Coupling:
    variable, held = density.variables.by_column()
    cells = [np.searchsorted(forest.edges[column], own) for column, own in enumerate(held)]
    return Coupling(variable, Ragged.of(cells, np.int32))
