"""Prediction with imported trees: plain arrays, and nothing of the source library."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from hiddenwood.arrays import Floats, Ints
from hiddenwood.errors import InputError
from hiddenwood.missing.density.bins import Ragged
from hiddenwood.missing.density.coupling import Coupling
from hiddenwood.missing.expected.expectation import Rows
from hiddenwood.missing.expected.forest import Forest
from hiddenwood.missing.expected.links import INVERSE_LINKS
from hiddenwood.missing.expected.of_forest import ForestExpectation
from hiddenwood_adapters.missing.densities.fitted import TableDensity
from hiddenwood_adapters.missing.forests.snapshot import Snapshot
from hiddenwood_adapters.missing.pipelines.binding import Binding
from hiddenwood_adapters.missing.predictors.base import SINGLE_ROUNDING, Predictor

# The exact kernel's dtype, by the option `precision`.
PRECISIONS: dict[str, type] = {"single": np.float32, "double": np.float64}


@dataclass(frozen=True)
class SourceInfo:
    """What is kept about the source model, besides its trees. See `ImportedModel`."""

    learning_rate: float | None
    score_scale: float
    fingerprint: str


@dataclass(frozen=True)
class TreePredictor(Predictor):
    expectation: ForestExpectation
    source_info: SourceInfo
    # A copy of the model's `Preprocessor`, and its binding. New text or a day far ahead cannot be
    # tried at the import, and goes through those when a row has it. A saved model has neither.
    pipeline: tuple[Snapshot, Binding] | None = field(default=None, kw_only=True)

    @property
    def description(self) -> str:
        summing = "imported exactly" if self.is_exact else "imported, and averaged over draws"
        return f"{self.expectation.forest.n_trees} tree(s) {summing}"

    @cached_property
    def largest_term(self) -> float:
        is_sum = self.expectation.link == "identity" and self.classes is None
        return float(np.abs(self.expectation.forest.values).max(initial=0)) if is_sum else 0.0

    def with_leaves(self, values: Floats, recipe: tuple[str, float]) -> "TreePredictor":
        return replace(self, expectation=self.expectation.with_values(values), refitted=recipe)

    def with_unseen(self, column: int, new: Sequence[Any]) -> Self:
        """Each new value gets a cell of its own, which takes the branches that its features do."""
        forest, n_known = self.expectation.forest, self.columns.n_categories(column)
        if not (forest.column == column).any():
            return self
        if self.pipeline is None:
            raise InputError(
                "Only the model's own steps could tell its answer, and a saved model lacks them."
            )
        steps, binding = self.pipeline
        # Each call has its own copy of the steps, which need not be safe in several threads.
        cells = binding.cells(column, steps.restore().features_with({column: new}))
        values = n_known + np.arange(len(new)) if n_known else np.array(new)
        binding = binding.with_values(column, values.astype(np.float64), cells)
        forest = replace(binding.over_columns({}), values=forest.values, gap_goes=forest.gap_goes)
        expectation = replace(
            self.expectation, forest=forest, coupling=couple(forest, self.density)
        )
        return replace(self, expectation=expectation, pipeline=(steps, binding))

    def is_constant(self, values: Floats, column: int, numbers: Floats) -> bool:
        """Trees split only between training values."""
        return True

    def coupling_to(self, density: TableDensity) -> Coupling:
        return couple(self.expectation.forest, density)

    def removable_categories(self, column: int) -> Floats:
        return self.density.rare(column)

    def outputs(self, rows: Rows) -> Floats:
        outputs = self.expectation.predict(rows)
        if self.classes is None:
            return outputs
        chances = np.clip(outputs, 0, 1)
        # Single precision leaves a sum a little off 1. A whole row's stays as the model gives it.
        totals = chances.sum(axis=1, keepdims=True)
        return np.where(np.abs(totals - 1) > 1e-12, chances / totals, chances)

    def choose(self, chances: Floats) -> Ints:
        """A forest's votes often tie. The first class then wins, however the sums were rounded."""
        if self.threshold is not None or self.expectation.link != "identity":
            return super().choose(chances)
        return super().choose(np.minimum(chances, chances.max(1, keepdims=True) - SINGLE_ROUNDING))

    def scores(self, rows: Rows) -> Floats:
        margins = self.expectation.margins(rows) * self.source_info.score_scale
        return self.shares_as_scores(margins) if self.expectation.link == "identity" else margins

    def scores_of(self, outputs: Floats) -> Floats:
        if self.expectation.link == "identity":
            return self.shares_as_scores(outputs)
        return INVERSE_LINKS[self.expectation.link](outputs) * self.source_info.score_scale


def couple(forest: Forest, density: TableDensity) -> Coupling:
    """The density's coupling, with the forest's cells in place of the numbers."""
    coupling = density.variables.coupling
    cells = [np.searchsorted(forest.edges[c], coupling.held[c]) for c in range(len(forest.edges))]
    return replace(coupling, held=Ragged.of(cells, np.int32))
