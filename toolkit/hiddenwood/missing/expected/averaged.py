"""Any function under a density: its mean over fixed, quasi-random completions of each row."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np

from hiddenwood.arrays import Bools, Floats, Ints, batches
from hiddenwood.errors import InputError
from hiddenwood.missing.density.protocol import Density
from hiddenwood.missing.expected.kernels.completions import DRAWS
from hiddenwood.missing.expected.rare_values import MOST_DRAWS, draws_for_rare_values

_FEWEST_DRAWS, _MOST_DRAWS, _LAST_TRY = 32, 1024, 256
_STANDARD_ERROR = 0.025  # at which a row has had enough draws, in units of the predictions' spread
_ENTRIES_A_CALL = 2**20


class Unanswered(InputError):
    """The function fails on a row, however it is completed."""

    def __init__(self, reason: str, place: int = 0) -> None:
        super().__init__(reason)
        self.place = place


@contextmanager
def blaming(rows: Ints) -> Iterator[None]:
    """A block that works on rows made from others. A failure names the one at fault in `rows`."""
    try:
        yield
    except Unanswered as error:
        error.place = rows[error.place]
        raise


@dataclass(frozen=True)
class ValueRows:
    """The same rows for the function, (rows, columns), and for the density, (rows, variables)."""

    values: Floats
    bins: Ints
    gaps: Bools  # those to fill in; the function gets any others as NaN
    places: Ints  # by which an `Unanswered` names a row

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, chosen: slice | Ints) -> "ValueRows":
        parts = self.values, self.bins, self.gaps, self.places
        return ValueRows(*(part[chosen] for part in parts))

    @property
    def has_gaps(self) -> Bools:
        return np.asarray(self.gaps.any(axis=1))


@dataclass(frozen=True)
class Averaged:
    """`function` takes (rows, columns) to (rows, outputs), or raises an `InputError`.

    A completion that it refuses, or has no finite answer to, is one that cannot occur, such as an
    end before its start. The row's other completions stand in for it.
    """

    function: Callable[[Floats], Floats]
    scale: Floats  # (outputs,): how much the function varies between rows
    density: Density
    variable: Ints  # of each column
    held: Sequence[Floats]  # for each column, what it holds at each of its variable's values
    least_draws: Ints | None = None  # by variable

    is_exact = is_quick = False

    def minding_rare_values(self) -> "Averaged":
        """The same, but that it takes more draws where a rare value would otherwise be lost."""

        def predict(places: Ints) -> Floats:
            pairs = zip(self.held, self.variable, strict=True)
            values = np.column_stack([held[places[:, variable]] for held, variable in pairs])
            return answers(self.function, values, len(self.scale))

        variables = np.unique(self.variable)
        return replace(self, least_draws=draws_for_rare_values(self.density, predict, variables))

    def predict(self, rows: ValueRows) -> Floats:
        predictions = np.empty((len(rows), len(self.scale)))
        whole, gappy = np.flatnonzero(~rows.has_gaps), np.flatnonzero(rows.has_gaps)
        if len(whole):
            predictions[whole] = self._own(rows[whole])
        if len(gappy):
            predictions[gappy] = self._mean_over_draws(rows[gappy])
        return predictions

    def _own(self, rows: ValueRows) -> Floats:
        """The function of whole rows."""
        try:
            return self.function(rows.values)
        except InputError as error:
            if len(rows) == 1:
                raise Unanswered(str(error), rows.places[0]) from error.__cause__
        return np.concatenate([self._own(rows[part]) for part in _halves(len(rows))])

    def on_completions(self, rows: ValueRows, uniforms: Floats) -> Floats:
        return self._outputs(rows, self.density.draw(rows.bins, uniforms))

    def draw(self, rows: ValueRows, batch: int) -> tuple[Ints, Floats]:
        drawn = self.density.draw(rows.bins, self._uniforms[..., batch * DRAWS :][..., :DRAWS])
        return drawn, self._outputs(rows, drawn)

    def draw_batches(self, n_rows: int, n_batches: int = 1) -> list[slice]:
        return self._calls(n_rows, n_batches * DRAWS)

    def _calls(self, n_rows: int, n_draws: int) -> list[slice]:
        """Slices of rows whose completions take little memory."""
        return batches(n_rows, _ENTRIES_A_CALL // (n_draws * (len(self.held) + len(self.scale))))

    def _completed(self, rows: ValueRows, drawn: Ints) -> Floats:
        """(rows × draws, columns)."""
        completed = np.repeat(rows.values.T[:, :, None], drawn.shape[2], axis=2)
        for column in np.flatnonzero(rows.gaps.any(axis=0)).tolist():
            gaps = rows.gaps[:, column]
            completed[column, gaps] = self.held[column][drawn[self.variable[column], gaps]]
        return completed.reshape(len(self.held), -1).T

    @property
    def _uniforms(self) -> Floats:
        return sobol_uniforms(self.density.n_uniforms)

    def _mean_over_draws(self, rows: ValueRows) -> Floats:
        """A row's draws are doubled until their quarters, each evenly spread, agree well enough."""
        quarters = np.empty((len(rows), len(self.scale), 4))  # the means of a row's draws
        active, start, stop = np.arange(len(rows)), 0, _FEWEST_DRAWS
        least = np.zeros(len(rows))
        if self.least_draws is not None:
            least = (rows.gaps * self.least_draws[self.variable]).max(axis=1)
        while len(active):
            for part in self._calls(len(active), stop - start):
                own = active[part]
                outputs = self.on_completions(rows[own], self._uniforms[..., start:stop])
                new = outputs.reshape(*outputs.shape[:2], -1, stop // 4).mean(axis=3)
                old = (
                    (quarters[own, :, 0::2] + quarters[own, :, 1::2]) / 2 if start else new[..., :0]
                )
                quarters[own] = np.concatenate([old, new], axis=2)
            errors = quarters[active].std(axis=2, ddof=1) / 2
            uncertain = (errors > _STANDARD_ERROR * self.scale).any(axis=1)
            active = active[(uncertain & (stop < _MOST_DRAWS)) | (stop < least[active])]
            start, stop = stop, 2 * stop
        return np.asarray(quarters.mean(axis=2))

    def _outputs(self, rows: ValueRows, drawn: Ints) -> Floats:
        """(rows, outputs, draws). Draws that cannot occur are replaced, in `drawn` too."""
        if not len(rows):
            return np.empty((0, len(self.scale), drawn.shape[2]))
        completed = self._completed(rows, drawn)
        if len(rows) == 1:
            outputs = answers(self.function, completed, len(self.scale))
        else:
            try:
                outputs = self.function(completed)
            except InputError:
                parts = _halves(len(rows))
                return np.concatenate([self._outputs(rows[part], drawn[:, part]) for part in parts])
        outputs = outputs.reshape(len(rows), drawn.shape[2], -1)
        for row in np.flatnonzero(~np.isfinite(outputs).all(axis=(1, 2))).tolist():
            failed = ~np.isfinite(outputs[row]).all(axis=1)
            spare, found = drawn[:, row, ~failed], outputs[row, ~failed]
            if failed.all():
                spare, found = self._possible(rows[row : row + 1])
            chosen = np.linspace(0, len(found), 2 * failed.sum() + 1)[1::2].astype(np.intp)
            drawn[:, row, failed], outputs[row, failed] = spare[:, chosen], found[chosen]
        return np.ascontiguousarray(outputs.transpose(0, 2, 1))

    def _possible(self, row: ValueRows) -> tuple[Ints, Floats]:
        """Among many draws for one row, those that have an answer, and their answers."""
        drawn = self.density.draw(
            row.bins, self._uniforms[..., _MOST_DRAWS - _LAST_TRY : _MOST_DRAWS]
        )
        completed = self._completed(row, drawn)
        outputs = answers(self.function, completed, len(self.scale))
        if not (possible := np.isfinite(outputs).all(axis=1)).any():
            self._own(replace(row, values=completed[:1]))  # for the function's own words, if any
            raise Unanswered("The model has no finite prediction for this row.", row.places[0])
        return drawn[:, 0, possible], outputs[possible]


def answers(function: Callable[[Floats], Floats], values: Floats, n_outputs: int) -> Floats:
    """(rows, outputs), with NaN for the rows that the function refuses."""
    try:
        return function(values) if len(values) else np.empty((0, n_outputs))
    except InputError:
        if len(values) == 1:
            return np.full((1, n_outputs), np.nan)
    return np.concatenate(
        [answers(function, values[part], n_outputs) for part in _halves(len(values))]
    )


@lru_cache(maxsize=8)
def sobol_uniforms(n_uniforms: int) -> Floats:
    """A scrambled Sobol sequence, (n_uniforms, 1, draws), in (0, 1].

    Every row gets the same, so its prediction depends neither on the call nor on the other rows.
    """
    from scipy.stats import qmc

    points = qmc.Sobol(n_uniforms, rng=np.random.default_rng(0)).random(MOST_DRAWS)
    return np.ascontiguousarray(1 - points.T[:, None])


def _halves(n_rows: int) -> list[slice]:
    return batches(n_rows, (n_rows + 1) // 2)
