"""Prediction with imported trees: plain arrays, and nothing of the source library."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from hiddenwood.arrays import Floats
from hiddenwood.errors import InputError
from hiddenwood.missing.density.bins import Ragged
from hiddenwood.missing.density.coupling import Coupling
from hiddenwood.missing.expected.expectation import Rows
from hiddenwood.missing.expected.forest import BOTH_WAYS, Forest
from hiddenwood.missing.expected.links import INVERSE_LINKS
from hiddenwood.missing.expected.of_forest import ForestExpectation
from hiddenwood_adapters.missing.densities.fitted import TableDensity
from hiddenwood_adapters.missing.forests.following import Follower
from hiddenwood_adapters.missing.predictors.base import Predictor

PRECISIONS: dict[str, type] = {"single": np.float32, "double": np.float64}


@dataclass(frozen=True)
class Origin:
    """What is kept about the source model, besides its trees. `Imported` explains the fields."""

    learning_rate: float | None
    score_scale: float
    fingerprint: str


@dataclass(frozen=True)
class TreePredictor(Predictor):
    expectation: ForestExpectation
    origin: Origin
    refitted: tuple[str, float] = ("none", 0.0)  # the method that made the leaves, and its l2
    follower: Follower | None = field(default=None, kw_only=True)  # a saved model has none

    def with_leaves(self, values: Floats, method: str, l2: float) -> "TreePredictor":
        return replace(
            self, expectation=self.expectation.with_values(values), refitted=(method, l2)
        )

    def keeping(self, kept: tuple[int, ...]) -> Self:
        forest = self.expectation.forest
        gap_goes = np.where(np.isin(forest.column, kept), forest.gap_goes, BOTH_WAYS)
        forest = replace(forest, gap_goes=gap_goes.astype(forest.gap_goes.dtype))
        return replace(self, expectation=replace(self.expectation, forest=forest), kept=kept)

    def following(self, column: int, new: Sequence[Any]) -> Self:
        forest, categories = self.expectation.forest, self.columns.categories[column]
        if not (forest.column == column).any():
            return self
        if self.follower is None:
            raise InputError(
                "Only the model's own steps could tell its answer, and a saved model lacks them."
            )
        binding = self.follower.binding
        cells = binding.cells(column, self.follower.steps.features(column, new))
        values = len(categories) + np.arange(len(new)) if categories else np.array(new)
        binding = binding.with_values(column, values.astype(np.float64), cells)
        follower = replace(self.follower, binding=binding)
        forest = replace(binding.over_columns(), values=forest.values, gap_goes=forest.gap_goes)
        coupling = couple(forest, self.density)
        expectation = replace(self.expectation, forest=forest, coupling=coupling)
        return replace(self, expectation=expectation, follower=follower)

    def needless_names(self, column: int) -> Floats:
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

    def scores_of(self, outputs: Floats) -> Floats:
        if self.expectation.link == "identity":
            return self.shares_as_scores(outputs)
        return INVERSE_LINKS[self.expectation.link](outputs) * self.origin.score_scale


def couple(forest: Forest, density: TableDensity) -> Coupling:
    """The density's coupling, with the forest's cells in place of the numbers."""
    coupling = density.variables.coupling
    cells = [np.searchsorted(forest.edges[c], coupling.held[c]) for c in range(len(forest.edges))]
    return replace(coupling, held=Ragged.of(cells, np.int32))
