"""From the table that `expect` or `evaluate` is given to the one that the model was trained on.

The former may come from a file or from Dask, which change some cells, and may have further columns
or another order.
"""

from collections.abc import Hashable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from hiddenwood.errors import InputError, listing
from hiddenwood_adapters.aliases import TableOrFile
from hiddenwood_adapters.files.tables.reading import as_file, in_memory
from hiddenwood_adapters.labels import GAP_SPELLINGS
from hiddenwood_adapters.missing.forests.source_model import SourceModel
from hiddenwood_adapters.missing.frames.frame import Frame, holds_booleans_as_text
from hiddenwood_adapters.missing.pipelines.steps import encoder_categories, encoders
from hiddenwood_adapters.missing.pipelines.unused_columns import unused_by


@contextmanager
def training_table(model: SourceModel | None, X: TableOrFile) -> Iterator[Any]:
    """`X`; or for a file, its content. A category that the model knows, even "NA", stays text."""
    with in_memory(X) as table:
        file = as_file(X)
        if model is not None and file:
            known = _known_categories(model, table).items()
            misread = {str(name): own for name, own in known if _is_misread(table[name], own)}
            if misread:
                table = file.read(misread)
            if model.steps:
                table = as_in_training(table, model)
        yield table


def _known_categories(model: SourceModel, table: pd.DataFrame) -> dict[Hashable, Sequence[Any]]:
    """By a column's name, the categories that the booster or an encoder was trained with."""
    known = {}
    names = _matching_names(model.interface.names or (), list(table.columns))
    if names and None not in names:
        for place, own in model.interface.categories(Frame(table[names])).items():
            known[names[place]] = own
    if model.steps:
        for place, own in encoder_categories(model, Frame(table)).items():
            known[table.columns[place]] = [each for each in own if not pd.isna(each)]
    return known


def _is_misread(column: pd.Series, categories: Sequence[Any]) -> bool:
    """Whether some of these categories may have been read from a file as gaps or as numbers."""
    if all(isinstance(each, Real | np.bool_) for each in categories):
        return False
    looks_like_a_gap = any(str(each).strip().lower() in GAP_SPELLINGS for each in categories)
    return looks_like_a_gap or not set(column.dropna().unique()) <= set(categories)


def as_in_training(table: pd.DataFrame, model: SourceModel) -> pd.DataFrame:
    """Rows from Dask or from a file, with the objects that were turned into text on the way.

    "True" and "False" become Booleans again, unless an encoder knows those texts. A gap becomes
    what the column's encoder knows it as, since an encoder tells None from NaN.
    """
    booleans, steps = {"True": True, "False": False}, [*model.steps, model.interface.inner_step]
    all_known = {each for step in encoders(steps) for own in step.categories_ for each in own}
    known, table = encoder_categories(model, Frame(table)), table.copy(deep=False)
    for place, (_, column) in enumerate(table.items()):
        is_text = isinstance(column.dtype, pd.StringDtype)
        if not (is_text or column.dtype == object) or column.isna().all():
            continue
        if holds_booleans_as_text(column) and all_known.isdisjoint(booleans):
            column = column.astype(object).map(booleans)
        gap = next(filter(pd.isna, known.get(place, ())), np.nan)
        objects = column.to_numpy(dtype=object, na_value=gap)
        # Left to itself, pandas gives text its own dtype, in which every gap is NaN.
        may_infer = isinstance(gap, float) and column.dtype != object
        table.isetitem(place, pd.Series(objects, table.index, None if may_infer else object))
    return table


def model_table(model: SourceModel, frame: Frame) -> Frame:
    """The columns of the training table that the model takes, in its order."""
    names, n_columns = model.interface.names, model.interface.n_features
    if model.steps:
        names = getattr(model.steps[0], "feature_names_in_", None)
        n_columns = getattr(model.steps[0], "n_features_in_", None)
    if names is None or frame.names is None:
        if n_columns not in (None, frame.n_columns):
            raise InputError(
                f"The model takes {n_columns} columns, but the table has {frame.n_columns}."
            )
        if names is None:
            return frame
        return Frame(pd.DataFrame(frame.native, columns=list(names)).infer_objects())

    chosen = _matching_names(names, frame.names)
    absent = [name for name, match in zip(names, chosen, strict=True) if match is None]
    if absent and model.steps:  # The steps may never look at what is absent.
        widened = Frame(frame.to_pandas().reindex(columns=names))
        unused = {names[place] for place in unused_by(model.steps, widened)}
        absent = [name for name in absent if name not in unused]
        if not absent:
            return widened
    if absent:
        raise InputError(f"The training table lacks the model's column {listing(absent)}.")
    if chosen == frame.names:
        return frame
    table = frame.native
    return Frame(table[chosen] if isinstance(table, pd.DataFrame) else table.select(chosen))


def _matching_names(wanted: Sequence[Hashable], columns: Sequence[Hashable]) -> list[Hashable]:
    """For each of a model's names, the table's column of that name, or None.

    LightGBM writes spaces in a name as underscores, and XGBoost joins a name's levels with spaces.
    """
    spelled = {str(name).replace(" ", "_"): name for name in columns}
    spelled |= {" ".join(map(str, name)): name for name in columns if isinstance(name, tuple)}
    spelled |= {str(name): name for name in columns}
    return [spelled.get(str(name)) for name in wanted]


def with_column_roles(model: SourceModel, frame: Frame) -> SourceModel:
    """The model with its `unused` columns and its `codes` set, for a table from `model_table`."""
    if model.steps:
        return replace(model, unused=unused_by(model.steps, frame))
    return replace(model, codes=model.interface.categories(frame))
