"""Running the user's own model, whose errors and warnings may be of any kind."""

import copy
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import pandas as pd

from hiddenwood.arrays import Floats
from hiddenwood.errors import InputError
from hiddenwood_adapters.labels import Labels
from hiddenwood_adapters.missing.forests.source_model import SourceModel
from hiddenwood_adapters.missing.frames.frame import Frame


class ModelFailure(InputError):
    """The user's own code raised an error on rows that hiddenwood gave it."""


@contextmanager
def failures_of(model: Any) -> Iterator[None]:
    """A block that runs the user's code. Any error in it becomes a `ModelFailure`."""
    try:
        yield
    except MemoryError:
        raise
    except Exception as error:
        # These blocks can nest, and then the user's own error is the cause of ours.
        cause = error.__cause__ if isinstance(error, InputError) and error.__cause__ else error
        raise ModelFailure(f"The {type(model).__name__} fails: {first_line(cause)}") from cause


@contextmanager
def calling(model: Any) -> Iterator[None]:
    """As `failures_of`, for rows of our own making. Warnings about those would only confuse."""
    with failures_of(model), warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
        yield


def first_line(error: BaseException) -> str:
    return str(error).strip().partition("\n")[0][:300]


def transformed(steps: Sequence[Any], table: Any) -> Any:
    """What a pipeline's steps make of a table."""
    for step in steps:
        with calling(step):
            table = step.transform(table)
    return table


def own_predictions(model: SourceModel, table: Any) -> Floats:
    """(rows, outputs): the model's values or class probabilities, for a table that it takes."""
    method = "predict" if model.interface.classes is None else "predict_proba"
    table = copy.deepcopy(table)  # A step may work in place.
    with calling(model.model):
        if model.steps and hasattr(model.model, method):
            predicted = getattr(model.model, method)(table)
        else:
            predicted = model.interface.predict(transformed(model.steps, table))
    return np.asarray(predicted, dtype=np.float64).reshape(len(predicted), -1)


def with_codes(model: SourceModel, table: Any, *, plain_only: bool = False) -> Any:
    """The table, with the categorical dtypes that a booster was trained with.

    With `plain_only`, a column that has a categorical dtype already is left as it is.
    """
    frame = Frame(table)
    places = [
        place for place in model.codes if not plain_only or frame.declared_categories(place) is None
    ]
    if not places:
        return table
    table = frame.to_pandas().copy()
    for place in places:
        known = model.codes[place]
        codes = np.maximum(Labels(list(known)).codes(frame.column(place)), -1)
        table.isetitem(place, pd.Categorical.from_codes(codes, known))
    return table


def share_differing(found: Any, wanted: Any) -> float:
    """The share of rows (rows, outputs) that differ by more than single precision explains."""
    if found.shape != wanted.shape:
        return 1.0
    is_same = found == wanted
    if wanted.dtype.kind == "f" and found.dtype.kind == "f":
        # An output near 0 may be the difference of large sums, and carry their rounding.
        finite = np.ma.masked_invalid(wanted)
        allowed = (1e-4 * finite.std(axis=0) + 1e-7 * np.abs(finite).max(axis=0)).filled(0)
        is_same = np.isclose(found, wanted, rtol=1e-6, atol=allowed, equal_nan=True)
    return float(1 - is_same.all(axis=1).mean())
