"""The model that `expect` returns: its attributes, its source model, and its display.

Its predictions are in `methods.py`.
"""

from __future__ import annotations

from typing import Any

from hiddenwood.errors import InputError, warn
from hiddenwood_adapters.aliases import Model
from hiddenwood_adapters.formatting import notebook_card
from hiddenwood_adapters.missing.densities.kinds import estimator_around, kind_of
from hiddenwood_adapters.missing.estimators.methods import ExpectedMethods
from hiddenwood_adapters.missing.estimators.prefitted import Prefitted
from hiddenwood_adapters.missing.forests.snapshot import Snapshot
from hiddenwood_adapters.missing.predictors.base import Predictor
from hiddenwood_adapters.missing.predictors.trees import TreePredictor


class ExpectedModel(ExpectedMethods, Prefitted):
    """A model that handles missing values by expected prediction. `expect` makes one.

    Every method takes a numpy, pandas or polars table, or a file. A missing value is NaN, None or
    null, and columns are matched by name. Predicting from several threads at once is safe. To
    scikit-learn it is a frozen estimator: always fitted, and unchanged by `fit` and `clone`.

    Attributes
    ----------
    imported_ : bool
        Whether the model's trees were imported. If not, the model is called on imputed copies of
        each row, and the `repr` says why.
    exact_ : bool
        Whether every prediction is an exact sum over leaves. If not, some are means over fixed
        draws. That holds for a model that is not imported, has a link or predicts a quantile, and
        for rows that lack several values under a `Mixture` with correlated components.
    keep_default_ : list
        The columns whose missing values are informative, and are passed to the model as they are.
    adapted_ : bool
        Whether `adapt` found a correction that helps.
    classes_ : ndarray
        The classes of a classifier.
    feature_names_in_ : ndarray
        The training table's column names, if it had any.
    n_features_in_ : int
        The number of columns that the model takes.
    method_ : str
        How `refit` made the leaf values, or ``"none"`` if they are the source model's own.
    l2_ : float
        The ridge penalty that `refit` used.
    n_jobs : int or None
        The number of threads for prediction. It may be changed.

    Examples
    --------
    >>> import hiddenwood as hw
    >>> from sklearn.tree import DecisionTreeRegressor
    >>> X, y = [[1.0], [2.0]] * 50, [0.0, 10.0] * 50
    >>> model = hw.expect(DecisionTreeRegressor().fit(X, y), X)
    >>> low, high = model.predict_interval([[2.0], [None]], level=0.9)
    >>> low.tolist(), high.tolist()
    ([10.0, 0.0], [10.0, 10.0])
    """

    def __init__(
        self, predictor: Predictor, n_jobs: int | None, source: Any = None, density: Any = None
    ) -> None:
        columns = predictor.columns
        self.predictor_, self.n_jobs, self._density = predictor, n_jobs, density
        self.imported_, self.exact_ = isinstance(predictor, TreePredictor), predictor.is_exact
        self._source = source if self.imported_ else None  # Otherwise the predictor holds it.
        kept = (column for column in predictor.kept if column not in predictor.density.empty)
        self.keep_default_ = [columns.names[column] for column in kept]
        self.adapted_ = bool(predictor.corrections)
        self.method_, self.l2_ = predictor.refitted
        self.n_features_in_ = len(columns.inputs)
        if columns.named:
            self.feature_names_in_ = columns.feature_names()
        self._is_classifier = predictor.classes is not None
        if self._is_classifier:
            self.classes_ = predictor.classes

    @property
    def density_(self) -> Any:
        """The fitted `Mixture`, `Circuit` or `NetworkDensity`."""
        if self._density is None:  # A loaded model makes it on demand, as it imports scikit-learn.
            self._density = estimator_around(self.predictor_.density)
        return self._density

    def to_native(self, source: Model = None) -> Model:
        """A copy of the source library's model, with this model's leaves.

        A model from `load` does not hold its source, which must then be passed in.
        """
        from hiddenwood_adapters.missing.forests.source_model import with_leaves

        trees = self._trees("to_native")
        source = self._source if source is None else source
        if isinstance(source, Snapshot):
            source = source.restore()
        if source is None:
            raise InputError("This model does not hold its source: call to_native(source).")
        if self.adapted_:
            warn("The library's model holds the trees alone, without what adapt adds to them.")
        return with_leaves(source, trees.expectation.forest, trees.source_info.fingerprint)

    def _with(self, predictor: Predictor) -> ExpectedModel:
        return ExpectedModel(predictor, self.n_jobs, self._source, self._density)

    def __getstate__(self) -> dict[str, Any]:
        """In a pickle the source is a snapshot, which only `to_native` opens."""
        if isinstance(self._source, Snapshot | None):
            return vars(self).copy()
        return vars(self) | {"_source": Snapshot.of(self._source)}

    def __repr__(self) -> str:
        parts = [self.predictor_.description, f"{self.n_features_in_} column(s)"]
        kind = "classifier" if self._is_classifier else "regressor"
        # The reason for averaging is long, so it comes last.
        return f"<ExpectedModel: {kind}, {', '.join(parts if self.imported_ else parts[::-1])}>"

    def _repr_html_(self) -> str:
        facts = {
            "predicts": self.classes_.tolist() if self._is_classifier else "a number",
            "model": self.predictor_.description,
            "columns": list(self.predictor_.columns.names),
            "density": kind_of(self.predictor_.density),
            "missing values left to the model": self.keep_default_ or "none",
            "adapted": "yes" if self.adapted_ else "no",
            "refitted": "no" if self.method_ == "none" else self.method_,
        }
        return notebook_card("ExpectedModel", facts)


def as_expected(model: object) -> ExpectedModel:
    """The model itself, or that of a fitted `ExpectedRegressor` or `ExpectedClassifier`."""
    inner = getattr(model, "model_", model)
    if not isinstance(inner, ExpectedModel):
        raise InputError(
            f"Expected a model from expect, or a fitted estimator of ours; got {model!r:.80}."
        )
    return inner
