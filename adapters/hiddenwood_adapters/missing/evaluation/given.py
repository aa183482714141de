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
from hiddenwood_adapters.missing.evaluation.dataset import Dataset
from hiddenwood_adapters.missing.evaluation.methods import Methods, usual_booster
from hiddenwood_adapters.missing.forests.importers import Unwrapped, unwrap
from hiddenwood_adapters.missing.forests.inputs import model_table, read_with, training_table
from hiddenwood_adapters.missing.forests.preprocessing import with_codes
from hiddenwood_adapters.missing.frames.frame import Frame, in_dtype
from hiddenwood_adapters.missing.learning.label_checks import fitting_order


@dataclass(frozen=True)
class Given:
    """`data` has the rows of every table, with their categories and classes coded alike."""

    source: Unwrapped | None
    columns: pd.DataFrame  # those of the first table that the model takes, in the user's dtypes
    target: Hashable
    data: Dataset
    n_first: int  # of `data`'s rows, those from the first table
    has_test: bool

    @classmethod
    def of(
        cls, source: Unwrapped | None, tables: Sequence[Sequence[Any]], classify: bool | None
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
        X = pd.concat([each[used] for each, _ in parts], ignore_index=True)
        y = pd.concat([each for _, each in parts], ignore_index=True).rename(target)
        data = Dataset.of(X, y, classify=classify)
        given = cls(source, columns, target, data, int(parts[0][1].notna().sum()), len(parts) > 1)
        return given if source is None or data.classes is None else given._in_classes_of(source)

    def _in_classes_of(self, model: Unwrapped) -> "Given":
        """A bare booster knows its classes only as 0, 1, ... Its predictions tell their labels."""
        data = self.data
        own, labels = np.asarray(model.interface.classes).tolist(), data.classes or []
        places = Labels(own).codes(labels)
        if (places < 0).any():
            if own != list(range(len(labels))):
                raise InputError(
                    f"The model's classes are {listing(own)}, but y holds {listing(labels)}."
                )
            first = data.take(np.s_[: self.n_first : self.n_first // dataset.MOST_ROWS + 1])
            methods, order = self.methods(first, 0), own
            if methods.gives_chances and len(first.y) > 1:
                chances = methods.peer(MEDIAN, "own")(first.X)
                order = fitting_order(chances, np.eye(len(labels))[first.y])
            own, places = [labels[place] for place in order], np.argsort(order)
            warn(f"The model's classes are numbers, and were taken to be {listing(own)} in turn.")
        return replace(self, data=replace(data, y=places[data.y], classes=own))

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

        return Methods(source, as_given, train, seed)


def _labelled(model: Unwrapped | None, X: TableOrFile, y: Any) -> tuple[pd.DataFrame, pd.Series]:
    """The columns that the model takes, and the target."""
    with training_table(model, X) as table:
        frame = Frame(table).to_pandas()
        if np.ndim(y) == 0:
            frame, y = dataset.apart(frame, y)
        values = np.asarray(aligned(y, table, "y"), dtype=object)
        if values.shape not in ((len(frame),), (len(frame), 1)):
            raise InputError(f"X has {len(frame)} rows, but y has shape {values.shape}.")
        if model is not None:
            named = isinstance(frame.columns, pd.RangeIndex) and model.interface.names is not None
            frame = model_table(model, Frame(frame.to_numpy() if named else frame)).to_pandas()
    return frame, pd.Series(values.ravel(), name=getattr(y, "name", None)).infer_objects()
