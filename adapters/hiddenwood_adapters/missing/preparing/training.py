"""A model's training table, read as a matrix, and the density that is learned from it."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from hiddenwood.arrays import Floats, Ints
from hiddenwood.errors import InputError, listing
from hiddenwood.missing.expected.averaged import answers
from hiddenwood_adapters.missing.densities.base import Auxiliary, DensityEstimator
from hiddenwood_adapters.missing.densities.binning import empty_columns
from hiddenwood_adapters.missing.densities.fitted import TableDensity
from hiddenwood_adapters.missing.forests.importers import Unwrapped
from hiddenwood_adapters.missing.forests.inputs import encoder_categories
from hiddenwood_adapters.missing.forests.interface import Categories
from hiddenwood_adapters.missing.frames.columns import Columns, Unseen, warn_of_unseen
from hiddenwood_adapters.missing.frames.fingerprints import telling_fingerprints
from hiddenwood_adapters.missing.frames.frame import Frame

_CHECKED_ROWS = 256


@dataclass(frozen=True)
class Training:
    columns: Columns
    column_at: Mapping[int, int]  # the matrix's column, for each place in `frame` that is used
    frame: Frame  # the rows that `values` encodes, as the user gave them
    values: Floats
    seen: list[Floats]  # each column's finite values
    empty: tuple[int, ...]  # the columns that have none
    sample: Floats  # some rows of `values`, with their gaps filled in
    sampled: Ints  # which

    @classmethod
    def of(
        cls,
        model: Unwrapped,
        frame: Frame,
        density: DensityEstimator,
        rng: np.random.Generator,
        known: Categories | None = None,
    ) -> "Training":
        """`known` adds categories to those of the table and the model, by place in `frame`."""
        columns = _columns(model, frame, density, known or {})
        matched = columns.match(frame, quiet=True)
        column_at = {
            place: matched.index(place) for place in range(frame.n_columns) if place in matched
        }
        if absent := set(range(frame.n_columns)) - {*column_at, *model.unused}:
            names = [(frame.names or range(frame.n_columns))[place] for place in sorted(absent)]
            raise InputError(f"The fitted density has no column {listing(names)}.")
        frame = frame.take(density._sample_rows(frame.n_rows, rng))
        values = _encoded(columns, frame, matched)
        seen = [np.unique(column[np.isfinite(column)]) for column in values.T]
        fitted = getattr(density, "fitted_", None)
        empty = empty_columns(values) if fitted is None else fitted.empty
        sampled = rng.permutation(len(values))[:_CHECKED_ROWS]
        sample = _filled(values[sampled], seen, rng)
        return cls(columns, column_at, frame, values, seen, empty, sample, sampled)

    @property
    def whole(self) -> Any:
        """Which rows of `values` any model takes."""
        return (np.isfinite(self.values) | np.isnan(self.sample[0])).all(axis=1)

    @property
    def fingerprints(self) -> Ints:
        return telling_fingerprints(self.values)

    def filled(self, rng: np.random.Generator) -> Floats:
        """All rows of `values`, with their gaps filled in as the sample's are."""
        return _filled(self.values.copy(), self.seen, rng)

    def sample_as_given(self) -> Any:
        """The sample's rows of the user's table. Only their gaps are filled in."""
        frame, filled = self.frame, ~np.isfinite(self.values[self.sampled]) & ~np.isnan(self.sample)
        fills = {
            (frame.names or range(frame.n_columns))[place]: (
                filled[:, own],
                self.columns.decode(own, self.sample[filled[:, own], own]),
            )
            for place, own in self.column_at.items()
            if filled[:, own].any()
        }
        return frame.rebuilt(self.sampled, fills)

    def learn(
        self,
        density: DensityEstimator,
        predict: Callable[[Floats], Floats],
        is_classifier: bool,
        categorical: Collection[int],
        rng: np.random.Generator,
    ) -> TableDensity:
        """The density, unless it is fitted already. The model's own prediction guides it."""
        if (fitted := getattr(density, "fitted_", None)) is None:
            guide, is_class, whole = np.full(len(self.values), np.nan), False, self.whole
            if whole.any():
                predicted = predict(self.values[whole])
                is_class = is_classifier and predicted.shape[1] > 2
                guide[whole] = predicted.argmax(axis=1) if is_class else predicted[:, -1]
            judge = partial(answers, predict, n_outputs=predict(self.sample[:1]).shape[1])
            auxiliary = Auxiliary(guide, is_class, judge)
            joint = density._train(self.columns, self.values, rng, categorical, auxiliary)
            fitted = joint.without_auxiliary()
        return replace(fitted, columns=self.columns)


def _columns(
    model: Unwrapped, frame: Frame, density: DensityEstimator, known: Categories
) -> Columns:
    """A density that is fitted already brings its own."""
    marker = model.interface.gap_marker
    if (fitted := getattr(density, "fitted_", None)) is not None:
        columns: Columns = replace(fitted.columns, gap_marker=marker, domains={})
        return columns
    columns = Columns.of(frame, {**known, **encoder_categories(model, frame)}, marker, model.unused)
    codes = {place: np.asarray(own, dtype=object).tolist() for place, own in model.codes.items()}
    return density._widen_columns(frame, columns.with_categories(codes))


def _encoded(columns: Columns, frame: Frame, matched: list[int | None]) -> Floats:
    unseen: Unseen = {}
    values = columns.encode(frame, matched, unseen)
    for (name, _), strays in unseen.items():
        if np.isnan(values[:, own := columns.names.index(name)]).all():
            raise InputError(
                f"The column {name!r} holds {listing(strays, 4)}, but its categories are "
                f"{listing(columns.categories[own] or (), 4)}."
            )
    warn_of_unseen(unseen)
    return values


def _filled(rows: Floats, seen: list[Floats], rng: np.random.Generator) -> Floats:
    """Infinities are replaced too, which a model may refuse, unless a column has nothing else."""
    for column, finite in zip(rows.T, seen, strict=True):
        gaps, own = ~np.isfinite(column), finite if len(finite) else column[np.isinf(column)]
        column[gaps] = rng.choice(own, gaps.sum()) if len(own) else np.nan
    return rows
