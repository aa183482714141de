"""Any function under a density: its mean over fixed completions of each row."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from hiddenwood.arrays import Bools, Floats, Ints
from hiddenwood.errors import InputError
from hiddenwood.missing.batching import halves
from hiddenwood.missing.expected.expectation import Expectation, Rows
from hiddenwood.missing.sampling import SPREAD_DRAWS, fixed_hypercube

# A row has had enough draws once its mean has this standard error, in standard deviations of the
# predictions between rows. The manual's benchmarks give the resulting error.
_TOLERANCE = 0.06


class Unanswered(InputError):
    """The function fails on a row, however it is completed. `number` is its `Rows.numbers`."""

    def __init__(self, reason: str, number: int = 0) -> None:
        super().__init__(reason)
        self.number = number


@dataclass(frozen=True)
class FunctionExpectation(Expectation):
    """`function` takes (rows, columns) to (rows, outputs), or raises an `InputError`.

    A completion that it refuses, or has no finite answer to, is taken to be impossible, such as an
    end date before the start date. The row's other completions stand in for it.
    """

    function: Callable[[Floats], Floats]
    scale: Floats  # (outputs,): the standard deviation of the function between rows

    pilot_draws = 32

    def inputs_of(self, values: Floats, gaps: Bools) -> Floats:
        return values

    def evaluate(self, inputs: Floats) -> Floats:
        return answers(self.function, inputs, len(self.scale))

    def tolerance(self, means: Floats) -> Floats:
        return _TOLERANCE * self.scale

    @property
    def cells_a_draw(self) -> int:
        return len(self.coupling.variable) + len(self.scale)

    def on_whole_rows(self, rows: Rows) -> Floats:
        """The outputs on rows without gaps. A refusal is traced to its row by bisection."""
        try:
            return self.function(rows.inputs) if len(rows) else self.evaluate(rows.inputs)
        except InputError as error:
            if len(rows) == 1:
                raise Unanswered(str(error), rows.numbers[0]) from error.__cause__
        return np.concatenate([self.on_whole_rows(half) for half in halves(rows)])

    def on_draws(self, rows: Rows, drawn: Ints) -> Floats:
        """The outputs (rows, outputs, draws) on the completions `drawn`, (variables, rows, draws).

        Impossible draws are replaced by possible ones, which changes `drawn` in place.
        """
        completed = self.coupling.completed(rows.inputs, rows.gaps, drawn)
        outputs = self.evaluate(completed).reshape(*drawn.shape[1:], len(self.scale))
        has_failed = np.asarray(~np.isfinite(outputs).all(axis=2))
        for row in np.flatnonzero(has_failed.any(axis=1)).tolist():
            failed = has_failed[row]
            spare_draws, spare_outputs = drawn[:, row, ~failed], outputs[row, ~failed]
            if failed.all():
                spare_draws, spare_outputs = self._possible(rows[row : row + 1])
            # The replacements are evenly spaced among the spare draws.
            chosen = np.linspace(0, len(spare_outputs), 2 * failed.sum() + 1)[1::2].astype(int)
            drawn[:, row, failed] = spare_draws[:, chosen]
            outputs[row, failed] = spare_outputs[chosen]
        return np.ascontiguousarray(outputs.mT)

    def _possible(self, row: Rows) -> tuple[Ints, Floats]:
        """Among many draws for one row, those that have an answer, and their answers."""
        uniforms = fixed_hypercube(self.density.n_uniforms, SPREAD_DRAWS)
        drawn = self.density.draw(row.bins, uniforms)
        completed = self.coupling.completed(row.inputs, row.gaps, drawn)
        outputs = self.evaluate(completed)
        is_possible = np.isfinite(outputs).all(axis=1)
        if not is_possible.any():
            # If the function raises an error, this reports it in the function's own words.
            self.on_whole_rows(replace(row, inputs=completed[:1]))
            raise Unanswered("The model has no finite prediction for this row.", row.numbers[0])
        return drawn[:, 0, is_possible], outputs[is_possible]


def answers(function: Callable[[Floats], Floats], values: Floats, n_outputs: int) -> Floats:
    """The function's outputs (rows, outputs), with NaN for the rows that it refuses.

    One such row makes a whole call fail, so a failed call is split in two and tried again.
    """
    try:
        return function(values) if len(values) else np.empty((0, n_outputs))
    except InputError:
        if len(values) == 1:
            return np.full((1, n_outputs), np.nan)
    return np.concatenate([answers(function, half, n_outputs) for half in halves(values)])
