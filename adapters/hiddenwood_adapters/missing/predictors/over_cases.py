"""Draws for rows with partly known one-hot blocks: first one of the row's cases, then its gaps."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from hiddenwood.arrays import GAP, Bools, Floats, Ints
from hiddenwood.missing.density.protocol import Density
from hiddenwood.missing.expected.averaged import blaming
from hiddenwood.missing.expected.kernels.completions import DRAWS, fixed_uniforms
from hiddenwood.missing.expected.protocol import Drawing
from hiddenwood_adapters.missing.densities.open_blocks import Cases


@dataclass(frozen=True)
class OpenRows:
    """Some of the rows that the cases come from."""

    places: Ints
    gaps: Bools  # (rows, columns)

    def __len__(self) -> int:
        return len(self.places)

    def __getitem__(self, chosen: slice | Ints) -> "OpenRows":
        return OpenRows(self.places[chosen], self.gaps[chosen])

    @property
    def has_gaps(self) -> Bools:
        return np.ones(len(self), dtype=bool)


@dataclass(frozen=True)
class OverCases:
    expectation: Drawing[Any]
    cases: Cases
    case_rows: Any  # the cases' values, as `expectation` takes them

    @property
    def density(self) -> Density:
        return self.expectation.density

    @property
    def variable(self) -> Ints:
        return self.expectation.variable

    def predict(self, rows: OpenRows) -> Floats:
        if not len(rows):
            return self.expectation.predict(self.case_rows[:0])
        return self.cases.mean(self.expectation.predict(self.case_rows))[rows.places]

    def draw_batches(self, n_rows: int, n_batches: int = 1) -> list[slice]:
        return self.expectation.draw_batches(n_rows, max(n_batches, DRAWS))

    def draw(self, rows: OpenRows, batch: int) -> tuple[Ints, Floats]:
        uniforms = fixed_uniforms(self.density.n_uniforms + 1, batch)[-1]
        case = self.cases.draw(uniforms.repeat(self.cases.row[-1] + 1, axis=0))[rows.places]
        used, place = np.unique(case, return_inverse=True)
        with blaming(self.cases.row):
            drawn, outputs = self.expectation.draw(self.case_rows[used], batch)
        chosen, draw = self.cases.chosen[case].transpose(2, 0, 1), np.arange(DRAWS)
        drawn = np.where(chosen == GAP, drawn[:, place, draw], chosen).astype(drawn.dtype)
        return drawn, np.ascontiguousarray(outputs[place, :, draw].transpose(0, 2, 1))
