"""scikit-learn estimators that train a tree model on incomplete rows and predict by expectation."""

from collections.abc import Collection, Hashable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin, clone
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.pipeline import Pipeline
from sklearn.utils import assert_all_finite, column_or_1d
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted

from hiddenwood.arrays import Floats, Ints
from hiddenwood.errors import InputError
from hiddenwood.expected.recipes import Recipe, choose
from hiddenwood.expected.refit import Design
from hiddenwood_adapters.densities.base import Guide
from hiddenwood_adapters.densities.columns import Columns
from hiddenwood_adapters.densities.fitted import TableDensity
from hiddenwood_adapters.densities.frames import Frame, is_partitioned
from hiddenwood_adapters.estimators.expect import expect, own_density
from hiddenwood_adapters.estimators.model import ExpectedModel
from hiddenwood_adapters.estimators.refitting import (
    check_recipe,
    checked_weights,
    hold_out,
    labelled,
)
from hiddenwood_adapters.randomness import Seed, generator

_COMPLETIONS = 5  # of each row, when trees are grown on completed rows
_FEWEST_TO_CHOOSE = 100  # rows


@dataclass(frozen=True)
class _Data:
    frame: Frame
    y: Any  # numbers, or the places of classes
    weights: Floats | None

    def __getitem__(self, rows: Ints) -> "_Data":
        weights = None if self.weights is None else self.weights[rows]
        return _Data(self.frame.take(rows), self.y[rows], weights)


class _Expected(BaseEstimator):
    def __init__(
        self,
        estimator: Any = None,
        *,
        density: Any = None,
        method: str = "auto",
        l2: float | None = None,
        keep_default: Collection[Hashable] = (),
        random_state: Seed = None,
        n_jobs: int | None = None,
    ) -> None:
        self.estimator = estimator
        self.density = density
        self.method = method
        self.l2 = l2
        self.keep_default = keep_default
        self.random_state = random_state
        self.n_jobs = n_jobs

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Train a clone of the estimator, a density and, where X has gaps, new leaves."""
        check_recipe(self.method, self.l2)
        frame, rng = Frame(X), generator(self.random_state)
        columns = Columns.of(frame)
        if y is None:
            raise InputError(
                f"{type(self).__name__} requires y to be passed, but the target y is None."
            )
        targets = self._targets(column_or_1d(y, warn=True))
        if len(targets) != frame.n_rows:
            raise InputError(f"X has {frame.n_rows} rows, but y has {len(targets)}.")
        weights = None if sample_weight is None else checked_weights(sample_weight, len(targets))
        data, values = _Data(frame, targets, weights), columns.read(frame)

        if not np.isnan(values).any() or _is_frozen(self.estimator):
            model = self._expected(
                self._grow(frame.native, data.y, weights, rng), frame, self.density, rng
            )
            recipe = Recipe("none", 0.0) if self.method == "auto" else None
            self.trained_on_ = "rows"
        else:
            self.trained_on_, recipe = self._plan(data, columns, rng)
            model = self._models(data, columns, [self.trained_on_], rng)[self.trained_on_]
        method, l2 = (self.method, self.l2) if recipe is None else (recipe.method, recipe.l2)
        if method != "none":
            model = model.refit(
                frame.native, data.y, method=method, l2=l2, sample_weight=weights, random_state=rng
            )
        self._finish(model)
        return self

    def _plan(
        self, data: _Data, columns: Columns, rng: np.random.Generator
    ) -> tuple[str, Recipe | None]:
        """What to grow the trees on and how to refit them, judged on rows that they did not see."""
        ways = ["rows"] if self.keep_default else ["completions", "rows"]
        kept, held = (data[part] for part in hold_out(data.frame.n_rows, rng))
        if self.method != "auto":
            return "rows" if self._takes_gaps(data, columns) else "completions", None
        if data.frame.n_rows < _FEWEST_TO_CHOOSE or self._lacks_a_class(kept.y):
            return ways[0], Recipe("none", 0.0)
        if not self._takes_gaps(data, columns):
            ways = ["completions"]
        scored = []
        for way, model in self._models(kept, columns, ways, rng).items():
            parts = [
                labelled(model, part.frame.native, part.y, part.weights) for part in (kept, held)
            ]
            training, validation = ((Design.of(model._expectation, rows), y) for rows, y in parts)
            recipe = choose(training, validation, model._origin.learning_rate, self.l2, rng)
            values = recipe.apply(*training, model._origin.learning_rate, rng)
            predicted = model._expectation.with_values(values).predict(parts[1][0])
            scored.append((validation[1].weights @ validation[1].losses(predicted), way, recipe))
        return min(scored, key=lambda each: each[0])[1:]

    def _models(
        self, data: _Data, columns: Columns, ways: list[str], rng: np.random.Generator
    ) -> dict[str, ExpectedModel]:
        """Trees grown on the rows as they are, or on completions drawn given the target too."""
        density, models = own_density(self.density), {}
        guided: TableDensity
        if hasattr(density, "_fitted"):
            guided = density._fitted
        else:
            chosen, own = (
                density._sample(data.frame.n_rows, rng),
                density._columns_for(data.frame, columns),
            )
            guide = Guide(data.y[chosen].astype(np.float64), isinstance(self, ClassifierMixin))
            guided = density._train(own, own.read(data.frame.take(chosen)), rng, guide=guide)
            density._adopt(guided.unguided())
        for way in ways:
            X, y, weights = data.frame.native, data.y, data.weights
            if way == "completions":
                X = guided.complete(X, _COMPLETIONS, rng, y.astype(np.float64))
                y = np.repeat(y, _COMPLETIONS)
                weights = None if weights is None else np.repeat(weights, _COMPLETIONS)
            models[way] = self._expected(self._grow(X, y, weights, rng), data.frame, density, rng)
        return models

    def _grow(self, X: Any, y: Any, weights: Floats | None, rng: np.random.Generator) -> Any:
        trees = clone(self._default() if self.estimator is None else self.estimator)
        seeds = [
            k for k, v in trees.get_params().items() if k.endswith("random_state") and v is None
        ]
        if self.random_state is not None and not _is_frozen(trees):
            trees.set_params(**dict.fromkeys(seeds, self._seed(rng)))
        key, last = "sample_weight", trees
        while isinstance(last, Pipeline):
            key, last = (
                key.replace("sample_weight", f"{last.steps[-1][0]}__sample_weight"),
                last[-1],
            )
        return trees.fit(X, y, **({} if weights is None else {key: weights}))

    def _seed(self, rng: np.random.Generator) -> int:
        return self.random_state if isinstance(self.random_state, int) else int(rng.integers(2**31))

    def _takes_gaps(self, data: _Data, columns: Columns) -> bool:
        """Estimators have no reliable tag for this, least of all pipelines, so try a few rows."""
        gappy = np.isnan(columns.read(data.frame))
        firsts = np.unique(data.y, return_index=True)[1][:100]
        rows = np.unique([*gappy.argmax(axis=0), *firsts, *range(min(60, len(gappy)))])
        try:
            self._grow(data.frame.take(rows).native, data.y[rows], None, np.random.default_rng(0))
        except Exception as error:  # each library has errors of its own
            return not any(word in str(error).lower() for word in ("nan", "missing", "none"))
        return True

    def _expected(
        self, trees: Any, frame: Frame, density: Any, rng: np.random.Generator
    ) -> ExpectedModel:
        options: dict[str, Any] = {"keep_default": self.keep_default, "n_jobs": self.n_jobs}
        return expect(trees, frame.native, density=density, random_state=rng, **options)

    def _finish(self, model: ExpectedModel) -> None:
        self.model_, self.density_ = model, model.density_
        self.method_, self.l2_ = model.method_, model.l2_
        self.n_features_in_ = model.n_features_in_
        self.__dict__.pop("feature_names_in_", None)
        if hasattr(model.density_, "feature_names_in_"):
            self.feature_names_in_ = model.density_.feature_names_in_

    def _model(self, X: Any) -> ExpectedModel:
        check_is_fitted(self)
        if not is_partitioned(X):
            self.model_._table.columns.check_width(Frame(X), type(self).__name__)
        return self.model_

    def predict(self, X: Any) -> Any:
        """The expected prediction; for a classifier, the class of highest expected probability."""
        return self._model(X).predict(X)

    def predict_std(self, X: Any) -> Floats:
        """See `ExpectedModel.predict_std`."""
        return self._model(X).predict_std(X)

    def predict_interval(self, X: Any, level: float = 0.9) -> tuple[Floats, Floats]:
        """See `ExpectedModel.predict_interval`."""
        return self._model(X).predict_interval(X, level)

    def rank_missing(self, X: Any) -> Any:
        """See `ExpectedModel.rank_missing`."""
        return self._model(X).rank_missing(X)

    def to_native(self) -> Any:
        """The trained estimator, with the final leaves. A classifier's labels are 0, 1, ..."""
        check_is_fitted(self)
        return self.model_.to_native()

    def _default(self) -> Any:
        raise NotImplementedError

    def _targets(self, y: Any) -> Any:
        raise NotImplementedError

    def _lacks_a_class(self, y: Any) -> bool:
        return False

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "model_")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags


def _is_frozen(estimator: Any) -> bool:
    return type(estimator).__name__ == "FrozenEstimator"


class ExpectedRegressor(RegressorMixin, _Expected):
    """A tree regressor that learns from incomplete rows and answers them by expectation.

    On whole rows, `fit` trains the estimator as usual. Where rows have gaps, it holds some out
    and chooses on them: between growing the trees on the rows as they are and on completions
    drawn given the target, and among the ways to refit the leaves. Then it trains on all rows.

    Parameters
    ----------
    estimator : unfitted tree model or pipeline, optional
        Any that `expect` takes. The default is scikit-learn's histogram gradient boosting.
    density, keep_default, n_jobs
        As for `expect`.
    method, l2
        As for `ExpectedModel.refit`.
    random_state : int or numpy Generator, optional
        Also seeds an estimator that has no seed of its own.

    Attributes
    ----------
    model_ : ExpectedModel
    density_ : the fitted density
    method_, l2_ : how the leaves were refitted
    trained_on_ : {"rows", "completions"}

    Examples
    --------
    >>> from sklearn.tree import DecisionTreeRegressor
    >>> X, y = [[1.0], [2.0]] * 50, [0.0, 10.0] * 50
    >>> ExpectedRegressor(DecisionTreeRegressor()).fit(X, y).predict([[None]]).round(1).tolist()
    [5.0]
    """

    def _default(self) -> Any:
        return HistGradientBoostingRegressor()

    def _targets(self, y: Any) -> Floats:
        targets = np.asarray(y, dtype=np.float64)
        assert_all_finite(targets, input_name="y")
        return targets


class ExpectedClassifier(ClassifierMixin, _Expected):
    """The classifier that corresponds to `ExpectedRegressor`, with the same parameters."""

    def predict_proba(self, X: Any) -> Floats:
        """The expected probability of each class."""
        return self._model(X).predict_proba(X)

    def decision_function(self, X: Any) -> Floats:
        """See `ExpectedModel.decision_function`."""
        return self._model(X).decision_function(X)

    def _default(self) -> Any:
        return HistGradientBoostingClassifier()

    def _targets(self, y: Any) -> Any:
        assert_all_finite(y, input_name="y")
        check_classification_targets(y)
        self.classes_, places = np.unique(y, return_inverse=True)
        return y if _is_frozen(self.estimator) else places

    def _lacks_a_class(self, y: Any) -> bool:
        return len(np.unique(y)) < len(self.classes_)

    def _finish(self, model: ExpectedModel) -> None:
        if _is_frozen(self.estimator):
            self.classes_ = model.classes_
        super()._finish(model._with_classes(self.classes_))
