"""scikit-learn estimators that train a tree model on incomplete rows and predict by expectation."""

import copy
from collections.abc import Hashable
from dataclasses import replace
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.pipeline import Pipeline
from sklearn.utils import assert_all_finite, column_or_1d
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted

from hiddenwood.errors import InputError
from hiddenwood_adapters.aliases import Model, TableOrFile, Values
from hiddenwood_adapters.labels import Labels
from hiddenwood_adapters.missing.densities.base import DensityEstimator
from hiddenwood_adapters.missing.densities.kinds import checked_density
from hiddenwood_adapters.missing.estimators.fitting import cloned
from hiddenwood_adapters.missing.estimators.methods import ExpectedMethods, for_classifiers
from hiddenwood_adapters.missing.estimators.model import ExpectedModel
from hiddenwood_adapters.missing.estimators.training import MOST_STEPS, Trainer, TrainingData
from hiddenwood_adapters.missing.forests.source_model import is_frozen, library_of, split_pipeline
from hiddenwood_adapters.missing.frames.columns import Columns
from hiddenwood_adapters.missing.frames.frame import Frame, loaded
from hiddenwood_adapters.missing.frames.targets import checked_weights, split_target
from hiddenwood_adapters.missing.learning.refitting import check_recipe
from hiddenwood_adapters.missing.pipelines.unused_columns import unused_in_training
from hiddenwood_adapters.missing.predictors.averaged import AveragingPredictor
from hiddenwood_adapters.missing.predictors.base import Predictor
from hiddenwood_adapters.missing.predictors.batches import count_threads
from hiddenwood_adapters.missing.preparing.keep_default import KeepDefault
from hiddenwood_adapters.progress import steps
from hiddenwood_adapters.randomness import Seed, generator


class _Expected(ExpectedMethods, BaseEstimator):
    """Fitting makes an `ExpectedModel`, whose learned attributes become the estimator's own."""

    def __init__(
        self,
        estimator: Model = None,
        *,
        density: DensityEstimator | None = None,
        method: str = "auto",
        l2: float | None = None,
        keep_default: KeepDefault = "auto",
        random_state: Seed = 0,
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

    def fit(
        self, X: TableOrFile, y: Values | Hashable, sample_weight: Values | None = None
    ) -> Self:
        """Train a clone of the estimator and a density; if X is incomplete, also refit the leaves.

        `y` has a target for each row, or is the name of X's column that holds them.
        """
        check_recipe(self.method, self.l2)
        count_threads(self.n_jobs)
        if y is None:
            raise InputError(
                f"{type(self).__name__} requires y to be passed, but the target y is None."
            )
        with loaded(X) as table:
            frame, y = split_target(Frame(table), y)
        weights = None if sample_weight is None else checked_weights(sample_weight, frame)
        rng = generator(self.random_state)
        estimator = self._seeded_estimator(rng)
        targets, classes = self._targets(column_or_1d(y, warn=True), estimator)
        columns = Columns.of(frame, unused=unused_in_training(estimator, frame, targets))
        if not (isinstance(estimator, Pipeline) or is_frozen(estimator) or columns.unused):
            library = library_of(estimator) if any(columns.categories) else None
            if library in ("xgboost", "lightgbm") and frame.names is not None:
                frame = Frame(frame.to_pandas())  # Text in an Arrow table can abort LightGBM.
            if library == "xgboost":
                estimator.set_params(enable_categorical=True)
            frame = frame.with_categorical(columns.categories)  # Tree models take no bare text.
        data = TrainingData(frame, targets, weights, self._is_classifier)
        with steps("Fitting", MOST_STEPS, shown=self.progress) as done:
            density = checked_density(self.density)
            trainer = Trainer(estimator, density, self.keep_default, rng, columns, done)
            model, self.trained_on_ = trainer.fit(data, self.method, self.l2)
        predictor = model.predictor_
        if classes is not None:  # The trees know the classes only by position.
            predictor = replace(predictor, classes=classes[predictor.classes.astype(int)])
        self.model_: ExpectedModel = model._with(predictor)  # noqa: SLF001
        self.model_.n_jobs = self.n_jobs
        return self

    def to_native(self) -> Any:
        """Return the trained estimator with the final leaves. Its classes are 0, 1, and so on."""
        if isinstance(self.predictor_, AveragingPredictor):
            return copy.deepcopy(self.predictor_.box.model)
        return self.model_.to_native()

    def __getattr__(self, name: str) -> Any:
        """A learned attribute, such as `classes_` or `keep_default_`, is that of `model_`."""
        if name == "model_" or name.startswith("_") or not name.endswith("_"):
            return object.__getattribute__(self, name)  # This raises the usual error.
        check_is_fitted(self)
        return getattr(self.model_, name)

    def __dir__(self) -> list[str]:
        of_model = dir(self.model_) if "model_" in vars(self) else []
        learned = (name for name in of_model if name.endswith("_") and not name.startswith("_"))
        return sorted({*super().__dir__(), *learned})

    def _with(self, predictor: Predictor) -> ExpectedModel:
        return self.model_._with(predictor).set_params(n_jobs=self.n_jobs)  # noqa: SLF001

    def _seeded_estimator(self, rng: np.random.Generator) -> Any:
        """A clone of the estimator, with our seed wherever it has none of its own."""
        default = (
            HistGradientBoostingClassifier if self._is_classifier else HistGradientBoostingRegressor
        )
        estimator = default() if self.estimator is None else cloned(self.estimator)
        if self.random_state is not None and not is_frozen(estimator):
            is_int = isinstance(self.random_state, int)
            seed = self.random_state if is_int else int(rng.integers(2**31))
            for name, value in estimator.get_params().items():
                if name.endswith("random_state") and value is None:
                    estimator.set_params(**{name: seed})
        return estimator

    def _targets(self, y: Any, estimator: Any) -> tuple[Any, Any]:
        """What the estimator is to be trained on; and the classes, if that is their positions.

        XGBoost takes no other labels. The estimator's options that name classes are changed to
        suit.
        """
        if not self._is_classifier:
            y = np.asarray(y, dtype=np.float64)
        assert_all_finite(y, input_name="y")
        if not self._is_classifier or is_frozen(estimator):
            return y, None
        check_classification_targets(y)
        classes, positions = np.unique(y, return_inverse=True)
        _name_classes_by_position(split_pipeline(estimator)[1], Labels(classes.tolist()))
        return positions, classes

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "model_")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags


class ExpectedRegressor(RegressorMixin, _Expected):
    """A regressor that is trained on incomplete rows, and predicts by expected prediction.

    If no value is missing, `fit` trains the estimator as usual. Otherwise it makes two choices on
    held-out rows: whether to train on the rows as they are or on multiple imputations that are
    drawn given the target, and how to refit the leaf values. It then trains on all rows.

    Parameters
    ----------
    estimator : unfitted model or pipeline, optional
        The default is scikit-learn's histogram gradient boosting. Only trees that can be imported
        are refitted. A booster that stops early gets a tenth of the rows for validation. Unless the
        estimator is a pipeline, it gets a pandas table's text columns with the categorical dtype.
    density, keep_default, n_jobs, progress
        As for `expect`.
    method, l2
        As for `ExpectedModel.refit`.
    random_state : int, numpy Generator or None
        Also seeds an estimator that has no seed of its own. With None, every fit differs.

    Attributes
    ----------
    model_ : ExpectedModel
        The fitted model. Its methods and attributes, such as `density_` and `keep_default_`, are
        available on the estimator too. `adapt`, `calibrate` and `refit` return a new
        `ExpectedModel`.
    trained_on_ : {"rows", "completions"}
        Whether the trees were grown on the rows as they are, or on imputed copies.

    Examples
    --------
    >>> from sklearn.tree import DecisionTreeRegressor
    >>> X, y = [[1.0], [2.0]] * 50, [0.0, 10.0] * 50
    >>> ExpectedRegressor(DecisionTreeRegressor()).fit(X, y).predict([[None]]).round(1).tolist()
    [5.0]
    """

    _is_classifier = False
    score = ExpectedMethods.score
    # scikit-learn allows a regressor no such method. That of `model_` gives the margins.
    decision_function = for_classifiers(ExpectedMethods.decision_function)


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

    _is_classifier = True
    score = ExpectedMethods.score


def _name_classes_by_position(estimator: Any, classes: Labels) -> None:
    """Change the options that name classes, unless they hold positions already, or an error."""
    for option, given in estimator.get_params(deep=False).items():
        has_weights = option in ("class_weight", "class_weights") and isinstance(given, dict)
        if has_weights or (option == "class_names" and given is not None):
            positions = [classes.code(label) for label in given]
            if min(positions, default=-1) >= 0:
                changed = (
                    dict(zip(positions, given.values(), strict=True)) if has_weights else positions
                )
                estimator.set_params(**{option: changed})
