"""A user's model and labelled tables, read into the form in which methods are compared."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from hiddenwood.errors import InputError, listing, warn
from hiddenwood_adapters.aliases import TableOrFile
from hiddenwood_adapters.labels import Labels, aligned
from hiddenwood_adapters.missing.evaluation import dataset
from hiddenwood_adapters.missing.evaluation.advice import MEDIAN
from hiddenwood_adapters.missing.evaluation.copies import retrained
from hiddenwood_adapters.missing.evaluation.dataset import Dataset
from hiddenwood_adapters.missing.evaluation.methods import Methods, usual_booster
from hiddenwood_adapters.missing.forests.importers import Unwrapped, unwrap
from hiddenwood_adapters.missing.forests.inputs import (
    ModelFailure,
    encoder_categories,
    model_table,
    read_with,
    training_table,
)
from hiddenwood_adapters.missing.forests.preprocessing import with_codes
from hiddenwood_adapters.missing.frames.frame import Frame, in_dtype
from hiddenwood_adapters.missing.frames.totals import check_no_totals
from hiddenwood_adapters.missing.learning.label_checks import best_order, is_clear


@dataclass(frozen=True)
class Given:
    """`data` has the rows of every table, with their categories and classes coded alike."""

    source: Unwrapped | None
    columns: pd.DataFrame  # those of the first table that the model takes, in the user's dtypes
    target: Hashable
    data: Dataset
    n_first: int  # of `data`'s rows, those from the first table
    has_test: bool
    others: tuple[str, ...]  # the names of all the first table's columns
    missing: float | None  # as the user gave it

    @classmethod
    def of(
        cls,
        source: Unwrapped | None,
        tables: Sequence[Sequence[Any]],
        classify: bool | None,
        classes: Sequence[Hashable] | None = None,
        missing: float | None = None,
    ) -> "Given":
        """`tables` are pairs (X, y). A model knows better than `classify`."""
        parts = [_labelled(source, *each) for each in tables]
        columns, target = parts[0][0], parts[0][1].name
        if source is None:
            columns = dataset.without_ids(columns)
        else:
            source = read_with(source, Frame(columns))
            classify = source.interface.classes is not None
        used = columns.columns.delete(list(source.unused) if source else [])
        if absent := [name for name in used if name not in parts[-1][0]]:
            raise InputError(f"The test table has no column {listing(absent)}.")
        X = pd.concat([each[used] for each, _, _ in parts], ignore_index=True)
        y = pd.concat([each for _, each, _ in parts], ignore_index=True).rename(target)
        if source is not None and (marker := source.interface.gap_marker) is not None:
            X = X.mask(X.isin([marker]))
        data, n_first = Dataset.of(X, y, classify=classify), int(parts[0][1].notna().sum())
        given = cls(source, columns, target, data, n_first, len(parts) > 1, parts[0][2], missing)
        if classes is not None and (source is None or data.classes is None):
            raise InputError("classes names those of a given classifier, and there is none.")
        if source is None:
            return given
        if data.classes is not None:
            given = given._in_classes_of(source, classes)
        return replace(given, data=_scored_for(source, given.data))

    def _in_classes_of(self, model: Unwrapped, named: Sequence[Hashable] | None) -> "Given":
        """A bare booster knows its classes only as 0, 1, ... Its predictions may tell which."""
        data, known = self.data, np.asarray(model.interface.classes).tolist()
        own, labels = known if named is None else list(named), data.classes or []
        if len(set(own)) != len(known) or len(own) != len(known):
            raise InputError(f"classes must give each of {listing(known)} a name of its own.")
        if ((places := Labels(own).codes(labels)) < 0).any():
            if own != list(range(len(labels))):
                raise InputError(
                    f"The model's classes are {listing(own)}, but y holds {listing(labels)}."
                )
            order = self._shown_order()
            own, places = [labels[place] for place in order], np.argsort(order)
        return replace(self, data=replace(data, y=places[data.y], classes=own))

    def _shown_order(self) -> list[int]:
        """For each of the model's classes, its place among y's labels."""
        first = self.data.take(np.s_[: self.n_first : self.n_first // dataset.MOST_ROWS + 1])
        if (methods := self.methods(first, 0)).gives_chances and len(first.y) > 1:
            chances = methods.peer(MEDIAN, "own")(first.X)
            if is_clear(chances, first.outcomes, order := best_order(chances, first.outcomes)):
                return order
        raise InputError(
            "The model knows its classes only as numbers, and its predictions do not show which of "
            f"{listing(first.classes or ())} is which. Name them in its order, with classes= or "
            "--classes."
        )

    def split(self, most: int | None, rng: np.random.Generator) -> tuple[Dataset, Dataset]:
        """Rows to learn from, and rows to test on."""
        data, n_first = self.data, self.n_first
        if most is not None and n_first > most:
            warn(
                f"{most:,} of the {n_first:,} rows were drawn to work on. Raise max_rows to use "
                "more."
            )
        if not self.has_test:
            return data.split(rng, most)
        if min(n_first, len(data.y) - n_first) < 2:
            raise InputError("X and the test table each need rows with a target.")
        train = data.take(np.sort(rng.permutation(n_first)[:most]))
        if self.source is None and data.classes and (lacking := set(data.y) - set(train.y)):
            names = listing(data.classes[place] for place in sorted(lacking))
            raise InputError(f"No row to train on has the class {names}.")
        return train, data.take(np.arange(n_first, len(data.y)))

    def with_gaps(self, train: Dataset, held: Dataset, rng: np.random.Generator) -> Dataset:
        """The test rows that have gaps. Those may be few, so rows that were not drawn join them."""
        has_gaps = self.data.X.isna().any(axis=1)
        tested = held.X.index[has_gaps[held.X.index]]
        undrawn = has_gaps.index[has_gaps].difference(train.X.index).difference(tested)
        n_more = 0 if self.has_test else len(held.y) - len(tested)
        return self.data.take(np.concatenate([tested, rng.permutation(undrawn)[:n_more]]))

    def with_a_copy(
        self, tested: Sequence[Dataset], rng: np.random.Generator
    ) -> tuple["Given", list[Dataset]]:
        """With a copy of the model that is trained on all rows but the `tested` ones, and those.

        If the copy refuses a category that only tested rows have, such rows are left out.
        """
        assert self.source is not None
        data, known = self.data, self.source.interface.classes
        rest = data.take(~data.X.index.isin(np.concatenate([each.X.index for each in tested])))
        if data.classes and (lacking := set(range(len(data.classes))) - set(rest.y)):
            raise InputError(
                f"No row has the class {listing(data.classes[place] for place in lacking)}, so no "
                "copy of the model can be trained. Give rows that it has not seen as test=."
            )
        y = rest.y if known is None else np.asarray(known)[rest.y]
        copy = retrained(self.source, self.methods(rest, 0).as_given(rest.X), y, rng)
        source = read_with(unwrap(copy, self.missing), Frame(self.columns))
        given = replace(self, source=source)

        encoded = self.columns.columns[list(encoder_categories(source, Frame(self.columns)))]
        is_new = pd.Series(False, data.X.index)
        for name, column in data.X.items():
            if column.dtype == "category" or name in encoded:
                is_new |= column.notna() & ~column.isin(rest.X[name])
        try:
            if is_new.any():
                given.methods(rest, 0).usual_predictions(data.X[is_new])
        except ModelFailure:
            tested = [each.take(~is_new[each.X.index].to_numpy()) for each in tested]
        return given, list(tested)

    def methods(self, train: Dataset, seed: int) -> Methods:
        """Around the user's model, or else around one that is trained on `train`."""
        source, columns = self.source, self.columns
        if source is None:
            source, columns = unwrap(usual_booster(train, seed).fit(train.X, train.y)), train.X
        unused = columns.iloc[:1, list(source.unused)]

        def as_given(rows: pd.DataFrame) -> pd.DataFrame:
            """A model may tell the user's dtypes from ours."""
            constant = unused.take(np.zeros(len(rows), dtype=int))
            typed = {
                name: constant[name].array if name in unused else in_dtype(rows[name], kind)
                for name, kind in columns.dtypes.items()
            }
            return with_codes(source, pd.DataFrame(typed))

        return Methods(source, as_given, train, seed, self.missing)


def _scored_for(model: Unwrapped, data: Dataset) -> Dataset:
    """With the loss that rewards what the model was trained for."""
    aim, weights = model.interface.aim, model.interface.class_weights
    if data.classes is None or weights is None:
        return replace(data, quantile=aim.quantiles[0] if len(aim.quantiles) == 1 else None)
    shares = data.outcomes.mean(axis=0)
    by_class = 1 / np.maximum(shares, 1e-12) if isinstance(weights, str) else np.asarray(weights)
    return replace(data, class_weights=by_class / (by_class @ shares))


def _labelled(
    model: Unwrapped | None, X: TableOrFile, y: Any
) -> tuple[pd.DataFrame, pd.Series, tuple[str, ...]]:
    """The columns that the model takes, the target, and the names of all columns."""
    with training_table(model, X) as table:
        check_no_totals(Frame(table))
        frame = Frame(table).to_pandas()
        names = tuple(map(str, frame.columns))
        if np.ndim(y) == 0:
            frame, y = dataset.apart(frame, y)
        values = np.asarray(aligned(y, table, "y"), dtype=object)
        if values.shape not in ((len(frame),), (len(frame), 1)):
            raise InputError(f"X has {len(frame)} rows, but y has shape {values.shape}.")
        if model is not None:
            named = isinstance(frame.columns, pd.RangeIndex) and model.interface.names is not None
            frame = model_table(model, Frame(frame.to_numpy() if named else frame)).to_pandas()
    return frame, pd.Series(values.ravel(), name=getattr(y, "name", None)).infer_objects(), names
