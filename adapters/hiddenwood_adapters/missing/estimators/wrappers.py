"""scikit-learn estimators that train a tree model on incomplete rows and predict by expectation."""

import copy
from dataclasses import replace
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin, is_classifier
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.pipeline import Pipeline
from sklearn.utils import assert_all_finite, column_or_1d
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted

from hiddenwood.arrays import Floats
from hiddenwood.errors import InputError
from hiddenwood_adapters.aliases import Model, Table, TableOrFile, Values
from hiddenwood_adapters.labels import Labels, aligned
from hiddenwood_adapters.missing.densities.base import DensityEstimator
from hiddenwood_adapters.missing.densities.kinds import checked_density
from hiddenwood_adapters.missing.estimators.fitting import cloned
from hiddenwood_adapters.missing.estimators.growing import MOST_STEPS, Grower, Labelled
from hiddenwood_adapters.missing.estimators.model import ExpectedModel
from hiddenwood_adapters.missing.explanation.result import Explanation
from hiddenwood_adapters.missing.forests.importers import is_frozen, taken_apart
from hiddenwood_adapters.missing.forests.inputs import unused_in_training
from hiddenwood_adapters.missing.frames.columns import Columns
from hiddenwood_adapters.missing.frames.frame import Frame, is_partitioned
from hiddenwood_adapters.missing.frames.gaps import Unknown
from hiddenwood_adapters.missing.frames.totals import check_no_totals
from hiddenwood_adapters.missing.learning.labelled import checked_weights
from hiddenwood_adapters.missing.learning.refitting import check_recipe
from hiddenwood_adapters.missing.predictors.averaged import AveragingPredictor
from hiddenwood_adapters.missing.preparing.keep_default import KeepDefault
from hiddenwood_adapters.progress import steps
from hiddenwood_adapters.randomness import Seed, generator


class _Expected(BaseEstimator):
    def __init__(
        self,
        estimator: Model = None,
        *,
        density: DensityEstimator | None = None,
        method: str = "auto",
        l2: float | None = None,
        keep_default: KeepDefault = "auto",
        random_state: Seed = None,
        n_jobs: int | None = None,
        progress: bool = False,
    ) -> None:
        self.estimator = estimator
        self.density = density
        self.method = method
        self.l2 = l2
        self.keep_default = keep_default
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.progress = progress

    def fit(self, X: Table, y: Values | None, sample_weight: Values | None = None) -> Self:
        """Train a clone of the estimator, a density and, where X has gaps, new leaves."""
        check_recipe(self.method, self.l2)
        frame = Frame(X)
        if y is None:
            raise InputError(
                f"{type(self).__name__} requires y to be passed, but the target y is None."
            )
        y, sample_weight = aligned(y, X, "y"), aligned(sample_weight, X, "sample_weight")
        targets = self._targets(column_or_1d(y, warn=True))
        if len(targets) != frame.n_rows:
            raise InputError(f"X has {frame.n_rows} rows, but y has {len(targets)}.")
        weights = None if sample_weight is None else checked_weights(sample_weight, len(targets))
        check_no_totals(frame)
        columns = Columns.of(frame, unused=unused_in_training(self.estimator, frame, targets))
        if not (
            isinstance(self.estimator, Pipeline) or is_frozen(self.estimator) or columns.unused
        ):
            frame = frame.with_categorical(columns.categories)  # tree models take no bare text
        data = Labelled(frame, targets, weights, is_classifier(self))
        with steps("Fitting", MOST_STEPS, shown=self.progress) as done:
            grower = Grower(
                self._default() if self.estimator is None else self._for_targets(),
                checked_density(self.density),
                self.keep_default,
                self.n_jobs,
                self.random_state,
                generator(self.random_state),
                columns,
                done,
            )
            model, self.trained_on_ = grower.fit(data, self.method, self.l2)
        self._finish(model)
        return self

    def _finish(self, model: ExpectedModel) -> None:
        self.model_, self.density_ = model, model.density_
        self.method_, self.l2_ = model.method_, model.l2_
        self.n_features_in_ = model.n_features_in_
        self.__dict__.pop("feature_names_in_", None)
        if hasattr(model.density_, "feature_names_in_"):
            self.feature_names_in_ = model.density_.feature_names_in_

    def _model(self, X: Table) -> ExpectedModel:
        check_is_fitted(self)
        if not is_partitioned(X):
            columns = self.model_.predictor_.columns
            columns.check_width(columns.frame(X), type(self).__name__)
        return self.model_

    def predict(self, X: Table, *, unknown: Unknown = None, strict: bool = False) -> Any:
        """The expected prediction; for a classifier, the class of highest expected probability."""
        return self._model(X).predict(X, unknown=unknown, strict=strict)

    def score(self, X: Table, y: Values, sample_weight: Values | None = None) -> float:
        """R² for a regressor, and accuracy for a classifier."""
        return self._model(X).score(X, y, sample_weight)

    def predict_std(self, X: Table, *, unknown: Unknown = None, strict: bool = False) -> Floats:
        """See `ExpectedModel.predict_std`."""
        return self._model(X).predict_std(X, unknown=unknown, strict=strict)

    def predict_interval(
        self, X: Table, *, level: float = 0.9, unknown: Unknown = None, strict: bool = False
    ) -> tuple[Floats, Floats]:
        """See `ExpectedModel.predict_interval`."""
        return self._model(X).predict_interval(X, level=level, unknown=unknown, strict=strict)

    def rank_missing(self, X: Table, *, unknown: Unknown = None) -> Any:
        """See `ExpectedModel.rank_missing`."""
        return self._model(X).rank_missing(X, unknown=unknown)

    def explain(self, X: TableOrFile, *, progress: bool = False) -> Explanation:
        """See `ExpectedModel.explain`."""
        check_is_fitted(self)
        return self.model_.explain(X, progress=progress)

    def to_native(self) -> Any:
        """The trained estimator, with the final leaves. A classifier's labels are 0, 1, ..."""
        check_is_fitted(self)
        if isinstance(predictor := self.model_.predictor_, AveragingPredictor):
            return copy.deepcopy(predictor.box.model)
        return self.model_.to_native()

    def _default(self) -> Any:
        raise NotImplementedError

    def _targets(self, y: Any) -> Any:
        raise NotImplementedError

    def _for_targets(self) -> Any:
        """The estimator, to be trained on what `_targets` returns."""
        return self.estimator

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "model_")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags


class ExpectedRegressor(RegressorMixin, _Expected):
    """A tree regressor that learns from incomplete rows and answers them by expectation.

    On whole rows, `fit` trains the estimator as usual. Where rows have gaps, it holds some out
    and chooses on them: between growing the trees on the rows as they are and on completions
    drawn given the target, and among the ways to refit the leaves. Then it trains on all rows.

    Parameters
    ----------
    estimator : unfitted model or pipeline, optional
        The default is scikit-learn's histogram gradient boosting. Only imported trees are refitted.
        A booster that stops early gets a tenth of the rows to stop by.
        Unless it is a pipeline, it gets a pandas table's text columns with the categorical dtype.
    density, keep_default, n_jobs, progress
        As for `expect`.
    method, l2
        As for `ExpectedModel.refit`.
    random_state : int or numpy Generator, optional
        Also seeds an estimator that has no seed of its own.

    Attributes
    ----------
    model_ : ExpectedModel
        It has `keep_default_`, `adapt`, `calibrate` and `gap_report`.
    density_ : Mixture, Circuit or NetworkDensity
    method_, l2_ : str, float
        How the leaves were refitted.
    trained_on_ : {"rows", "completions"}
        What the trees were grown on.

    Examples
    --------
    >>> from sklearn.tree import DecisionTreeRegressor
    >>> X, y = [[1.0], [2.0]] * 50, [0.0, 10.0] * 50
    >>> ExpectedRegressor(DecisionTreeRegressor()).fit(X, y).predict([[None]]).round(1).tolist()
    [5.0]
    """

    score = _Expected.score

    def _default(self) -> Any:
        return HistGradientBoostingRegressor()

    def _targets(self, y: Any) -> Floats:
        targets = np.asarray(y, dtype=np.float64)
        assert_all_finite(targets, input_name="y")
        return targets


class ExpectedClassifier(ClassifierMixin, _Expected):
    """The classifier that corresponds to `ExpectedRegressor`, with the same parameters.

    Examples
    --------
    >>> from sklearn.tree import DecisionTreeClassifier
    >>> X, y = [[1.0], [2.0]] * 50, ["ash", "oak"] * 50
    >>> classifier = ExpectedClassifier(DecisionTreeClassifier()).fit(X, y)
    >>> classifier.predict_proba([[2.0], [None]]).round(1).tolist()
    [[0.0, 1.0], [0.5, 0.5]]
    """

    score = _Expected.score

    def predict_proba(self, X: Table, *, unknown: Unknown = None, strict: bool = False) -> Floats:
        """The expected probability of each class."""
        return self._model(X).predict_proba(X, unknown=unknown, strict=strict)

    def decision_function(
        self, X: Table, *, unknown: Unknown = None, strict: bool = False
    ) -> Floats:
        """See `ExpectedModel.decision_function`."""
        return self._model(X).decision_function(X, unknown=unknown, strict=strict)

    def _default(self) -> Any:
        return HistGradientBoostingClassifier()

    def _targets(self, y: Any) -> Any:
        assert_all_finite(y, input_name="y")
        check_classification_targets(y)
        self.classes_, places = np.unique(y, return_inverse=True)
        return y if is_frozen(self.estimator) else places

    def _for_targets(self) -> Any:
        """Options that name classes must name their places instead."""
        if is_frozen(self.estimator):
            return self.estimator
        estimator, labels = cloned(self.estimator), Labels(self.classes_.tolist())
        trees = taken_apart(estimator)[1]
        for option, given in trees.get_params(deep=False).items():
            named = option in ("class_weight", "class_weights") and isinstance(given, dict)
            if named or (option == "class_names" and given is not None):
                places = [labels.code(label) for label in given]
                if min(places, default=-1) >= 0:  # else they are places already, or an error
                    moved = dict(zip(places, given.values(), strict=True)) if named else places
                    trees.set_params(**{option: moved})
        return estimator

    def _finish(self, model: ExpectedModel) -> None:
        is_place = not is_frozen(self.estimator)
        self.classes_ = self.classes_[model.classes_.astype(int)] if is_place else model.classes_
        model.predictor_ = replace(model.predictor_, classes=self.classes_)
        model.classes_ = self.classes_
        super()._finish(model)
