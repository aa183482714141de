"""The model that `expect` returns."""

from __future__ import annotations

import copy
import os
import pickle
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from hiddenwood.arrays import Floats, batches
from hiddenwood.density.lookup import intervals
from hiddenwood.errors import InputError, check_count, check_share
from hiddenwood.expected import spread
from hiddenwood.expected.expectation import Expectation, Rows
from hiddenwood_adapters.densities.columns import Unseen, warn_of_unseen
from hiddenwood_adapters.densities.fitted import TableDensity
from hiddenwood_adapters.densities.frames import Frame, is_partitioned
from hiddenwood_adapters.randomness import Seed

if TYPE_CHECKING:
    from hiddenwood_adapters.forests.importers import Unwrapped

PRECISIONS: dict[str, type] = {"single": np.float32, "double": np.float64}
_CELLS_A_BATCH, _MOST_ROWS, _FEWEST_ROWS_A_THREAD = 2**20, 16384, 256


@dataclass(frozen=True)
class Origin:
    """What is kept about the source model, besides its trees."""

    classes: Any  # an array, or None for a regressor
    learning_rate: float | None
    score_scale: float
    fingerprint: str

    @classmethod
    def of(cls, model: Unwrapped) -> Origin:
        own = model.imported
        classes = None if own.classes is None else np.array(own.classes)
        return cls(classes, own.learning_rate, own.score_scale, own.fingerprint())


class _Packed(bytes):
    """A source model, as pickled along with ours."""


class ExpectedModel:
    """A tree model that answers rows with gaps by its expected prediction. `expect` makes one.

    Every method takes numpy, pandas or polars tables, in which a gap is NaN, None or null.
    Columns are matched by name. Predicting from several threads at once is safe.

    Attributes
    ----------
    density_ : Mixture, Circuit or NetworkDensity
    classes_ : ndarray
        For a classifier.
    n_jobs : int or None
    method_, l2_
        How `refit` made the leaves: ``"none"`` if they are the source model's own.
    """

    def __init__(
        self,
        expectation: Expectation,
        table: TableDensity,
        origin: Origin,
        n_jobs: int | None = None,
        source: Any = None,
        density: Any = None,
    ) -> None:
        self._expectation, self._table, self._origin = expectation, table, origin
        self._source, self._density = source, density
        self.n_jobs = n_jobs
        self.n_features_in_ = len(table.columns)
        self.method_, self.l2_ = "none", 0.0
        if table.columns.named:
            self.feature_names_in_ = np.array(table.columns.names, dtype=object)
        if origin.classes is not None:
            self.classes_ = origin.classes

    @property
    def density_(self) -> Any:
        if self._density is None:  # after `load`; made on demand, as it imports scikit-learn
            from hiddenwood_adapters.estimators.saved import density_estimator

            self._density = density_estimator(self._table)
        return self._density

    def predict(self, X: Any) -> Any:
        """The expected prediction; for a classifier, the class of highest expected probability."""
        if is_partitioned(X):
            return self._on_partitions("predict", X)
        predictions = self._map(X, self._expectation.predict)
        if self._origin.classes is None:
            return _squeezed(predictions)
        return self.classes_[predictions.argmax(axis=1)]

    def predict_proba(self, X: Any) -> Floats:
        """The expected probability of each class: (rows, classes).

        Exact for forests. For boosted trees it is a mean over fixed completions, the same on
        every call, and within 0.01 on average.
        """
        self._need_classes("predict_proba")
        if is_partitioned(X):
            return self._on_partitions("predict_proba", X)
        return np.clip(self._map(X, self._expectation.predict), 0, 1)

    def decision_function(self, X: Any) -> Floats:
        """The exact expected margin, before the link. For a forest, which has none, its share."""
        if is_partitioned(X):
            return self._on_partitions("decision_function", X)
        margins = self._map(X, self._expectation.margins) * self._origin.score_scale
        if (
            self._origin.classes is not None
            and self._expectation.link == "identity"
            and margins.shape[1] == 2
        ):
            return np.asarray(margins[:, 1] - margins[:, 0])
        return _squeezed(margins)

    def predict_std(self, X: Any) -> Floats:
        """The spread of the model's output over each row's gaps; 0 for a whole row.

        It has the shape of `predict`, or of `predict_proba` for a classifier. It leaves out the
        model's own error.
        """
        return self._shaped(
            self._map(X, lambda rows: spread.standard_deviation(self._expectation, rows))
        )

    def predict_interval(self, X: Any, level: float = 0.9) -> tuple[Floats, Floats]:
        """Bounds that hold the model's prediction for the whole row with chance `level`."""
        level = check_share("level", level)
        bounds = self._map(X, lambda rows: spread.interval(self._expectation, rows, level))
        return self._shaped(bounds[..., 0]), self._shaped(bounds[..., 1])

    def rank_missing(self, X: Any) -> Any:
        """A DataFrame (rows, columns): the variance that fetching each value would remove.

        It is 0 for observed values. ``.idxmax(axis=1)`` names each row's best buy.
        """
        import pandas as pd

        removed = self._map(X, lambda rows: spread.value_of_fetching(self._expectation, rows))
        if self._origin.classes is not None and len(self.classes_) == 2:
            removed /= 2  # the two probabilities are one number
        index = X.index if isinstance(X, pd.DataFrame) else None
        return pd.DataFrame(removed, index, list(self._table.columns.names))

    def expected_loss(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The mean over rows of E[loss(y, f(x)) | observed values]: squared error, or log-loss.

        Exact for one tree, whose closed-form refit minimises it. Estimated for several.
        """
        from hiddenwood_adapters.estimators.refitting import expected_loss

        return expected_loss(self, X, y, sample_weight)

    def refit(
        self,
        X: Any,
        y: Any,
        *,
        method: str = "auto",
        l2: float | None = None,
        validation: tuple[Any, Any] | None = None,
        sample_weight: Any = None,
        random_state: Seed = 0,
    ) -> ExpectedModel:
        """A new model with the same splits, and leaves learned from incomplete rows.

        Parameters
        ----------
        method : {"auto", "closed_form", "bagging", "boosting", "joint", "none"}
            "closed_form" is the formula of Khosravi et al. (2020), for one tree or for each tree
            of a forest; "bagging" gives each tree its own resample. "boosting" goes stage by
            stage. "joint" fits all leaves to the loss of the expected prediction. "auto" chooses
            on held-out rows, and keeps the present leaves unless a refit is clearly better.
        l2 : float, optional
            A pull towards the present leaves; for "boosting", towards 0.
        validation : (X, y), optional
            For "auto", which otherwise holds out a fifth of X. The trees should not have been
            trained on these rows, or the choice favours them.
        """
        from hiddenwood_adapters.estimators.refitting import refit

        return refit(self, X, y, method, l2, validation, sample_weight, random_state)

    def to_native(self, source: Any = None) -> Any:
        """A copy of the source library's model, with this model's leaves.

        A model from `load` does not hold its source, which must then be passed in.
        """
        from hiddenwood_adapters.forests.importers import with_leaves

        source = self._source if source is None else source
        if isinstance(source, _Packed):
            source = pickle.loads(source)
        if source is None:
            raise InputError("This model does not hold its source: call to_native(source).")
        return with_leaves(source, self._expectation.forest, self._origin.fingerprint)

    def __getstate__(self) -> dict[str, Any]:
        """The source stays packed until `to_native`: unpickling a booster after a fork can hang."""
        source = self._source
        if source is not None and not isinstance(source, _Packed):
            try:
                source = _Packed(pickle.dumps(source))
            except (pickle.PicklingError, AttributeError, TypeError):  # a lambda in a pipeline
                source = None
        return vars(self) | {"_source": source}

    def __copy__(self) -> ExpectedModel:
        twin = object.__new__(type(self))
        vars(twin).update(vars(self))
        return twin

    def __repr__(self) -> str:
        kind = "regressor" if self._origin.classes is None else "classifier"
        n_trees = self._expectation.forest.n_trees
        return f"<ExpectedModel: {kind}, {n_trees} trees, {self.n_features_in_} columns>"

    def _with_leaves(self, values: Floats, method: str, l2: float) -> ExpectedModel:
        changed = copy.copy(self)
        changed._expectation = self._expectation.with_values(values)
        if method != "none":
            changed.method_, changed.l2_ = method, l2
        return changed

    def _with_classes(self, classes: Any) -> ExpectedModel:
        changed = copy.copy(self)
        changed._origin, changed.classes_ = replace(self._origin, classes=classes), classes
        return changed

    def _rows(self, values: Floats) -> Rows:
        """Rows of the columns' matrix, whose one-hot blocks this settles in place."""
        variables = self._table.variables
        if np.isnan(values).any():
            bins = variables.settle(values)
        else:  # nothing will be drawn, so any bins do
            bins = np.zeros((len(values), len(variables.bins)), dtype=np.int32)
        return Rows(intervals(values, self._expectation.forest.edges), bins)

    def _map(self, X: Any, function: Callable[[Rows], Floats]) -> Floats:
        """Apply `function` batch by batch, so that working memory does not grow with the rows."""
        frame, columns = Frame(X), self._table.columns
        places = columns.match(frame)
        unseen: Unseen = {}

        def work(part: slice) -> Floats:
            return function(self._rows(columns.encode(frame.rows(part), places, unseen)))

        n_threads = min(count_threads(self.n_jobs), frame.n_rows // _FEWEST_ROWS_A_THREAD)
        largest = min(_MOST_ROWS, _CELLS_A_BATCH // len(columns) + 1)
        n_parts = max(1, n_threads) * -(-frame.n_rows // (largest * max(1, n_threads)))
        parts = batches(frame.n_rows, -(-frame.n_rows // max(1, n_parts)))
        if n_threads > 1:
            # A pool for each call: one that outlived the call would be dead after a fork.
            with ThreadPoolExecutor(n_threads) as pool:
                results = list(pool.map(work, parts))
        else:
            results = list(map(work, parts))
        warn_of_unseen(unseen)
        return results[0] if len(results) == 1 else np.concatenate(results)

    def _on_partitions(self, method: str, X: Any) -> Floats:
        """A lazy Dask array. Workers get the model without its source, and so need no booster."""
        import dask.array

        light = copy.copy(self)
        light._source = light._density = None
        meta = getattr(light, method)(X._meta)
        shared = dask.delayed(light, traverse=False)
        parts = [getattr(shared, method)(part) for part in X.to_delayed()]
        shape = (np.nan, *meta.shape[1:])
        lazy: Floats = dask.array.concatenate(
            [dask.array.from_delayed(part, shape, meta=meta) for part in parts]
        )

        return lazy

    def _need_classes(self, method: str) -> None:
        if self._origin.classes is None:
            raise InputError(f"{method} is for classifiers, and this model is a regressor.")

    def _shaped(self, outputs: Floats) -> Floats:
        return _squeezed(outputs) if self._origin.classes is None else outputs


def count_threads(n_jobs: int | None) -> int:
    """As in scikit-learn: None is 1, and -1 is every processor."""
    if n_jobs is None:
        return 1
    if isinstance(n_jobs, int) and n_jobs < 0:
        usable = (
            len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
        )
        return max(1, (usable or 1) + 1 + n_jobs)
    return check_count("n_jobs", n_jobs)


def _squeezed(outputs: Floats) -> Floats:
    return outputs[:, 0] if outputs.shape[1] == 1 else outputs
