"""A model that is only called: on rows of the columns' matrix, in the layout of its training."""

import threading
from collections.abc import Sequence
from typing import Any

import numpy as np
import sklearn

from hiddenwood.arrays import Floats, Ints
from hiddenwood.errors import InputError, listing
from hiddenwood_adapters.labels import Labels
from hiddenwood_adapters.missing.forests.importers import unwrap
from hiddenwood_adapters.missing.forests.inputs import first_line, transformed
from hiddenwood_adapters.missing.frames.columns import Columns
from hiddenwood_adapters.missing.frames.layout import Layout


class BlackBox:
    """`labels` are a classifier's classes, as its own `predict` gives them."""

    def __init__(
        self, model: Any, layout: Layout, columns: Columns, labels: Sequence[Any] | None = None
    ) -> None:
        self.model, self.layout, self.columns, self.labels = model, layout, columns, labels
        self.unwrapped = unwrap(model)
        self._turns = threading.Lock()  # nothing says that the model is safe in several threads
        # scikit-learn's setting holds in one thread only, and a pipeline may rely on it.
        self._output = sklearn.get_config()["transform_output"]

    def __reduce__(self) -> tuple[Any, ...]:
        arguments = self.model, self.layout, self.columns, self.labels
        return BlackBox, arguments, {"_output": self._output}

    def with_columns(self, columns: Columns) -> "BlackBox":
        """One that calls the model with other names for some categories."""
        return self._with(self.layout.renamed(self.columns, columns), columns)

    def with_more_categories(self, column: int, new: Sequence[Any]) -> "BlackBox":
        layout = self.layout.with_more_categories(column, new)
        return self._with(layout, self.columns.with_more_categories(column, new))

    def _with(self, layout: Layout, columns: Columns) -> "BlackBox":
        """It takes turns with this one."""
        twin = object.__new__(BlackBox)
        vars(twin).update(vars(self), layout=layout, columns=columns)
        return twin

    def has(self, method: str) -> bool:
        interface = self.unwrapped.interface
        if interface.is_bare:
            return method == ("predict" if interface.classes is None else "predict_proba")
        return hasattr(self.model, method)

    def outputs(self, values: Floats) -> Floats:
        """(rows, outputs): a regressor's values, or else chances, if only those of 0 and 1."""
        if self.labels is None:
            return self.numbers("predict", values)
        if self.has("predict_proba"):
            return self.numbers("predict_proba", values)
        return self.votes(values)

    def scores(self, values: Floats) -> Floats:
        return self.numbers("decision_function", values)

    def votes(self, values: Floats) -> Floats:
        """(rows, classes): 1 for the class that the model predicts."""
        return np.equal.outer(self.places(values), range(len(self.labels or ()))).astype(np.float64)

    def places(self, values: Floats) -> Ints:
        predicted = self.call("predict", values)[:, 0]
        places = Labels(self.labels or ()).codes(predicted)
        if (places < 0).any():
            raise InputError(
                f"The {self.unwrapped.name} predicts {listing(predicted[places < 0][:1])}, which "
                f"is not among its classes {listing(self.labels or ())}."
            )
        return places

    def numbers(self, method: str, values: Floats) -> Floats:
        return np.array(self.call(method, values), dtype=np.float64)

    def call(self, method: str, values: Floats) -> Any:
        """What a method gives for each row: (rows, outputs), of any dtype."""
        rows, tables = zip(*self.layout.tables(values, self.columns), strict=True)
        answers = [self.on_table(method, table) for table in tables]
        if len(answers) == 1:
            return answers[0]
        return np.concatenate(answers)[np.argsort(np.concatenate(rows))]

    def on_table(self, method: str, table: Any) -> Any:
        model, n_rows = self.unwrapped, table.shape[0]
        try:
            with (
                self._turns,
                np.errstate(all="ignore"),
                sklearn.config_context(transform_output=self._output),
            ):
                if model.interface.is_bare:
                    answer = model.interface.predict(transformed(model.steps, table))
                else:
                    answer = getattr(self.model, method)(table)
        except (ValueError, ArithmeticError) as error:  # how a model refuses a value
            raise InputError(f"The {model.name} fails on this row: {first_line(error)}") from error
        answer = np.asarray(answer)
        if answer.shape[:1] != (n_rows,) or answer.ndim > 2:
            raise TypeError(f"its {method} gave the shape {answer.shape} for {n_rows} rows.")
        return answer.reshape(n_rows, -1)


def share_differing(found: Any, wanted: Any) -> float:
    """The share of rows that differ by more than the rounding of single precision."""
    if found.shape != wanted.shape:
        return 1.0
    same = found == wanted
    if wanted.dtype.kind == "f" and found.dtype.kind == "f":
        finite = np.ma.masked_invalid(wanted)
        allowed = (1e-4 * finite.std(axis=0) + 1e-7 * np.abs(finite).max(axis=0)).filled(0)
        same = np.isclose(found, wanted, rtol=1e-6, atol=allowed, equal_nan=True)
    return float(1 - same.all(axis=1).mean())
