"""A model that is only called, as a function of rows of the matrix."""

import threading
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import sklearn

from hiddenwood.arrays import Floats, Ints
from hiddenwood.errors import InputError, listing
from hiddenwood_adapters.labels import Labels
from hiddenwood_adapters.missing.forests.calling import first_line, transformed
from hiddenwood_adapters.missing.forests.source_model import SourceModel, unwrap
from hiddenwood_adapters.missing.frames.layout import Layout


@dataclass(frozen=True, eq=False)
class BlackBox:
    """Its methods take `values` (rows, columns), and hand them to the model in the `layout`.

    They raise an `InputError` if the model refuses a row.
    """

    model: Any
    layout: Layout
    labels: Sequence[Any] | None = None  # a classifier's classes, as its own `predict` gives them
    # scikit-learn's setting holds in one thread only, and a pipeline may rely on it.
    transform_output: str = field(default_factory=lambda: sklearn.get_config()["transform_output"])
    # Nothing says that the model is safe in several threads. Copies of this box share the lock.
    lock: Any = field(default_factory=threading.Lock)

    def __reduce__(self) -> tuple[Any, ...]:
        """A lock cannot be pickled, so a new one is made."""
        return BlackBox, (self.model, self.layout, self.labels, self.transform_output)

    @cached_property
    def source(self) -> SourceModel:
        return unwrap(self.model)

    def has(self, method: str) -> bool:
        """Whether `call` takes this method. A bare booster has the one that suits its outputs."""
        interface = self.source.interface
        if interface.is_bare:
            return method == ("predict" if interface.classes is None else "predict_proba")
        return hasattr(self.model, method)

    def outputs(self, values: Floats) -> Floats:
        """(rows, outputs): a regressor's values, or a classifier's probabilities or `votes`."""
        if self.labels is not None and not self.has("predict_proba"):
            return self.votes(values)
        method = "predict" if self.labels is None else "predict_proba"
        return np.array(self.call(method, values), dtype=np.float64)

    def scores(self, values: Floats) -> Floats:
        return np.array(self.call("decision_function", values), dtype=np.float64)

    def votes(self, values: Floats) -> Floats:
        """(rows, classes): 1 for the class that the model predicts, and 0 for the others."""
        return np.equal.outer(self.choices(values), range(len(self.labels or ()))).astype(float)

    def soft_votes(self, values: Floats) -> Floats:
        """(rows, classes): the softmax of the `scores`. It is not calibrated as a probability."""
        scores = self.scores(values)
        if scores.shape[1] == 1:  # Of two classes, only the second has a score.
            scores = np.hstack([np.zeros_like(scores), scores])
        if scores.shape[1] != len(self.labels or ()):
            raise InputError(
                "Prediction sets need a score for each class. Pass a model with "
                "decision_function_shape='ovr', or wrap it in CalibratedClassifierCV."
            )
        odds = np.exp(scores - scores.max(axis=1, keepdims=True))
        return np.asarray(odds / odds.sum(axis=1, keepdims=True))

    def choices(self, values: Floats) -> Ints:
        """(rows,): the position among `labels` of the class that the model predicts."""
        predicted = self.call("predict", values)[:, 0]
        choices = Labels(self.labels or ()).codes(predicted)
        if (choices < 0).any():
            raise InputError(
                f"The {self.source.name} predicts {listing(predicted[choices < 0][:1])}, which "
                f"is not among its classes {listing(self.labels or ())}."
            )
        return choices

    def call(self, method: str, values: Floats) -> Any:
        """What a method of the model gives for each row: (rows, outputs), of any dtype."""
        rows, tables = zip(*self.layout.tables(values), strict=True)
        answers = np.concatenate([self.on_table(method, table) for table in tables])
        return answers if len(tables) == 1 else answers[np.argsort(np.concatenate(rows))]

    def on_table(self, method: str, table: Any) -> Any:
        """As `call`, for a table that the model takes as it is."""
        source, n_rows = self.source, table.shape[0]
        settings = sklearn.config_context(transform_output=self.transform_output)
        try:
            with self.lock, np.errstate(all="ignore"), settings:
                if source.interface.is_bare:
                    answer = source.interface.predict(transformed(source.steps, table))
                else:
                    answer = getattr(self.model, method)(table)
        except (ValueError, ArithmeticError) as error:  # That is how a model refuses a value.
            raise InputError(f"The {source.name} fails on this row: {first_line(error)}") from error
        answer = np.asarray(answer)
        if answer.shape[:1] != (n_rows,) or answer.ndim > 2:
            raise TypeError(f"its {method} gave the shape {answer.shape} for {n_rows} rows.")
        return answer.reshape(n_rows, -1)
