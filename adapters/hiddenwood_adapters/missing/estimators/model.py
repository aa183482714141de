"""The model that `expect` returns."""

from __future__ import annotations

import pickle
from collections.abc import Callable, Hashable
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from hiddenwood.arrays import Floats
from hiddenwood.errors import InputError, check_share, unknown_name, warn
from hiddenwood_adapters.aliases import Model, Table, TableOrFile, Values
from hiddenwood_adapters.formatting import notebook_card
from hiddenwood_adapters.missing.densities.kinds import estimator_around, kind_of
from hiddenwood_adapters.missing.estimators.prefitted import Prefitted, for_classifiers
from hiddenwood_adapters.missing.frames.frame import is_partitioned
from hiddenwood_adapters.missing.frames.gaps import Reading, Unknown
from hiddenwood_adapters.missing.predictors import intervals
from hiddenwood_adapters.missing.predictors.base import Predictor
from hiddenwood_adapters.missing.predictors.batches import in_batches
from hiddenwood_adapters.missing.predictors.trees import TreePredictor
from hiddenwood_adapters.randomness import Seed, generator

if TYPE_CHECKING:
    from hiddenwood_adapters.missing.explanation.result import Explanation


class _Packed(bytes):
    """A source model, as pickled along with ours."""


class ExpectedModel(Prefitted):
    """A model that answers rows with gaps by its expected prediction. `expect` makes one.

    Every method takes numpy, pandas or polars tables, in which a gap is NaN, None or null.
    Columns are matched by name. Predicting from several threads at once is safe.
    To scikit-learn it is a frozen estimator: always fitted, and left as it is by `fit` and `clone`.

    Attributes
    ----------
    imported_ : bool
        Whether the model's trees were imported. If not, it is called on completions of each row,
        and its `repr` says why.
    exact_ : bool
        Whether every prediction is an exact sum over leaves. If not, some are averages over fixed
        draws: those of a model that is not imported, has a link or predicts a quantile, and under
        a `Mixture` with correlated components, those of rows that lack several values.
    keep_default_ : list
        The columns whose gaps are left to the model.
    adapted_ : bool
        Whether `adapt` found something to change.
    classes_ : ndarray
        For a classifier.
    feature_names_in_ : ndarray
        If the training table had names.
    n_features_in_ : int
        The columns that the model takes.
    method_ : str
        How `refit` made the leaves: ``"none"`` if they are the source model's own.
    l2_ : float
        The strength that `refit` used.
    n_jobs : int or None
        Threads for prediction. It may be changed.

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
        self.predictor_, self._density, self.n_jobs = predictor, density, n_jobs
        self.n_features_in_ = len(predictor.columns.inputs)
        self.imported_ = isinstance(predictor, TreePredictor)
        self.exact_ = predictor.is_exact
        self._source = source if self.imported_ else None  # else the predictor holds it
        kept = (each for each in predictor.kept if each not in predictor.density.empty)
        self.keep_default_ = [predictor.columns.names[each] for each in kept]
        self.adapted_ = bool(predictor.corrections)
        self.method_, self.l2_ = "none", 0.0
        if isinstance(predictor, TreePredictor):
            self.method_, self.l2_ = predictor.refitted
        if predictor.columns.named:
            self.feature_names_in_ = np.fromiter(predictor.columns.inputs, dtype=object)
        if predictor.classes is not None:
            self.classes_ = predictor.classes

    @property
    def density_(self) -> Any:
        """The fitted `Mixture`, `Circuit` or `NetworkDensity`."""
        if self._density is None:  # after `load`; made on demand, as it imports scikit-learn
            self._density = estimator_around(self.predictor_.density)
        return self._density

    def predict(self, X: Table, *, unknown: Unknown = None, strict: bool = False) -> Any:
        """The expected prediction; for a classifier, the class of highest expected probability.

        Parameters
        ----------
        X : table
        unknown : list of columns, or a mask of X's shape, optional
            Gaps that say nothing, as when a feed is down. They are filled in even in the columns
            of `keep_default_`. Values stay as they are, and a column named here may be absent.
        strict : bool
            Refuse any absent column or key, and any value that training did not show.
        """
        if not self._is_classifier:
            return _squeezed(self._map(X, Predictor.answers, unknown, strict))
        return self._map(X, Predictor.decisions, unknown, strict)

    @for_classifiers
    def predict_proba(self, X: Table, *, unknown: Unknown = None, strict: bool = False) -> Floats:
        """The expected probability of each class: (rows, classes). The options are `predict`'s.

        Unless `exact_`, it is a mean over fixed completions, the same on every call, and within
        0.01 on average. For a classifier without probabilities, it is the
        share of the completions that get each class.
        """
        return self._map(X, Predictor.answers, unknown, strict)

    def decision_function(
        self, X: Table, *, unknown: Unknown = None, strict: bool = False
    ) -> Floats:
        """The expected margin, before the link. For a model that shows none, its share.

        For a row that `adapt` changes, it is the margin that gives the adapted prediction.
        """
        return _squeezed(self._map(X, Predictor.decision_scores, unknown, strict))

    def predict_std(self, X: Table, *, unknown: Unknown = None, strict: bool = False) -> Floats:
        """The spread of the model's output over each row's gaps; 0 for a whole row.

        It has the shape of `predict`, or of `predict_proba` for a classifier. It leaves out the
        model's own error. A gap in `keep_default_` counts too, since its value is unknown.
        """
        return self._shaped(self._map(X, intervals.standard_deviation, unknown, strict))

    def predict_interval(
        self,
        X: Table,
        *,
        level: float = 0.9,
        of: Literal["prediction", "outcome"] = "prediction",
        unknown: Unknown = None,
        strict: bool = False,
    ) -> tuple[Floats, Floats]:
        """Bounds that hold, with chance `level`, the model's prediction for the whole row.

        They always hold the present prediction too.
        With ``of="outcome"`` they hold y itself, which needs `calibrate` first.
        """
        level = check_share("level", level)
        if of == "prediction":
            bounds = self._map(
                X, partial(intervals.prediction_interval, level=level), unknown, strict
            )
        elif of != "outcome":
            raise unknown_name("interval of", of, ["prediction", "outcome"])
        elif self.predictor_.calibration is None:
            raise InputError(
                "Intervals for the outcome need a regressor that is calibrated: model = "
                "model.calibrate(X_held, y_held), or `hiddenwood fit --calibrate`."
            )
        else:
            bounds = self._map(X, partial(intervals.outcome_interval, level=level), unknown, strict)
        return self._shaped(bounds[..., 0]), self._shaped(bounds[..., 1])

    def gap_report(self, X: Table, *, unknown: Unknown = None) -> Any:
        """A DataFrame with a line for each gap of X, and each value that training did not show.

        `row` is a position from 0, not a label, and `column` is a name. `cause` is "missing";
        "absent", for a column or key; or "unseen", with its `value`. `filled` is False where the
        cell is left to the model. It also lists what `predict` would refuse.

        Examples
        --------
        >>> import pandas as pd, hiddenwood as hw
        >>> from sklearn.tree import DecisionTreeRegressor
        >>> X = pd.DataFrame({"age": [1, 2] * 50, "size": [3, 4] * 50})
        >>> model = hw.expect(DecisionTreeRegressor().fit(X, X.age), X)
        >>> model.gap_report({"age": None, "sise": 3})
           row column    cause value  filled
        0    0    age  missing  None    True
        1    0   size   absent  None    True
        """
        from hiddenwood_adapters.missing.estimators.gap_report import gap_report

        return gap_report(self.predictor_, Reading.of(self.predictor_.columns, X, unknown))

    def rank_missing(self, X: Table, *, unknown: Unknown = None) -> Any:
        """A DataFrame (rows, columns): the variance that fetching each value would remove.

        It is 0 for observed values, and a hair more at least for a gap. So ``.idxmax(axis=1)``
        names the best buy of each row that has gaps.
        """
        import pandas as pd

        columns, index = self.predictor_.columns, X.index if isinstance(X, pd.DataFrame) else None
        variances = in_batches(
            self.predictor_, intervals.value_of_fetching, X, self.n_jobs, unknown
        )
        ranked = pd.DataFrame(variances, index, list(columns.names))
        return ranked.reindex(columns=columns.inputs, fill_value=0.0)

    def explain(self, X: TableOrFile, *, progress: bool = False) -> Explanation:
        """Conditional Shapley values of `predict`; for a classifier, of `predict_proba`.

        A set of columns is worth the expected prediction with all others missing. So a column gets
        credit for what it tells about the prediction, even if the model itself never reads it.
        Up to 11 known columns a row, every set is tried. Beyond that they are sampled.

        Parameters
        ----------
        X : table, path, TableFile or Dask DataFrame
            The partitions of the last are explained by its workers, and gathered.
        progress : bool
            Show a bar on standard error.

        Examples
        --------
        >>> import hiddenwood as hw
        >>> from sklearn.linear_model import LinearRegression
        >>> X, y = [[1.0], [2.0]] * 50, [0.0, 10.0] * 50
        >>> explanation = hw.expect(LinearRegression().fit(X, y), X).explain([[2.0], [None]])
        >>> explanation.base_values.round().tolist(), explanation.values.round().tolist()
        ([5.0, 5.0], [[5.0], [0.0]])
        """
        from hiddenwood_adapters.missing.explanation.explaining import explain

        return explain(self.predictor_, X, self.n_jobs, progress)

    def expected_loss(self, X: Table, y: Values, *, sample_weight: Values | None = None) -> float:
        """The mean over rows of E[loss(y, f(x)) | observed values]: squared error, or log-loss.

        Exact for one tree if `exact_`, and otherwise estimated. One tree's closed-form refit
        minimises it.
        """
        from hiddenwood_adapters.missing.learning.refitting import expected_loss

        return expected_loss(self.predictor_, X, y, sample_weight)

    def refit(
        self,
        X: Table,
        y: Values,
        *,
        method: str = "auto",
        l2: float | None = None,
        validation: tuple[Table, Values] | None = None,
        sample_weight: Values | None = None,
        trust_y: bool = False,
        random_state: Seed = 0,
    ) -> ExpectedModel:
        """A new model with the same splits, and leaves learned from incomplete rows.

        Parameters
        ----------
        method : {"auto", "closed_form", "bagging", "boosting", "joint", "none"}
            "closed_form" is the formula of Khosravi et al. (2020), for one tree or for each tree
            of a forest; "bagging" gives each tree its own resample. "boosting" goes stage by
            stage. "joint" fits all leaves to the loss of the expected prediction. "auto" chooses
            on held-out rows, and keeps the present leaves unless a refit is clearly better. Each
            fits a mean, so none is used on a model that was trained for anything else.
        l2 : float, optional
            A pull towards the present leaves; for "boosting", towards 0.
        validation : (X, y), optional
            For "auto", which otherwise holds out a fifth of X. The trees should not have been
            trained on these rows, or the choice favours them.
        trust_y : bool
            As for `adapt`. Only "auto" checks y.
        """
        from hiddenwood_adapters.missing.learning.refitting import refit

        rng = generator(random_state)
        refitted = refit(
            self._trees("refit"), X, y, method, l2, validation, sample_weight, rng, trust_y
        )
        has_additions = self.predictor_.corrections or self.predictor_.calibration
        if has_additions and refitted is not self.predictor_:
            warn("What adapt and calibrate learned does not hold for new leaves. Run them again.")
        return self._with(refitted)

    def adapt(
        self,
        X: TableOrFile,
        y: Values | Hashable,
        *,
        like: Unknown | TableOrFile = None,
        trust_y: bool = False,
        random_state: Seed = 0,
        progress: bool = False,
    ) -> ExpectedModel:
        """A new model that has learned what the expectation leaves over under one kind of gaps.

        It blends the expectation with boosters trained on rows with such gaps, if held-out rows
        clearly gain by that; `adapted_` tells. Rows with other gaps, or none, are answered as
        before. Call it again for another kind.

        Parameters
        ----------
        X : table, path or TableFile
            The rows that `expect` was given, or rows that the model has not seen. After `load`,
            the former are recognised only as the whole table.
        y : a target for each row, or the name of X's column that holds them
        like : list of columns; or a table, Path or TableFile, optional
            The columns of an outage, or recent rows whose gaps are laid over X. By default, X's
            own gaps. An outage in `keep_default_` is one only to ``predict(X, unknown=...)``.
        trust_y : bool
            Take a y that the model predicts so badly that it would be refused as another target.
        progress : bool
            Show bars on standard error.

        Examples
        --------
        >>> import numpy as np, hiddenwood as hw
        >>> from sklearn.linear_model import LinearRegression
        >>> X = np.random.default_rng(0).normal(size=(200, 2))
        >>> y = X[:, 0] + 3 * X[:, 1] ** 2
        >>> model = hw.expect(LinearRegression().fit(X[:100], y[:100]), X[:100])
        >>> model.adapt(X[100:], y[100:], like=[0]).adapted_
        True
        """
        from hiddenwood_adapters.missing.learning.adapting import adapt

        return self._with(
            adapt(self.predictor_, X, y, like, generator(random_state), progress, trust_y)
        )

    def calibrate(
        self, X: TableOrFile, y: Values | Hashable, *, trust_y: bool = False, random_state: Seed = 0
    ) -> ExpectedModel:
        """A new regressor whose ``predict_interval(X, of="outcome")`` holds y itself.

        The arguments are as for `adapt`, but `expect`, `adapt` and `refit` must not have got X.
        A few hundred do; 5,000 at most are used. They are tried with gaps at random, in an outage
        of each column, and in each outage that was adapted to. No prediction changes.

        Examples
        --------
        >>> import numpy as np, hiddenwood as hw
        >>> from sklearn.linear_model import LinearRegression
        >>> x, noise = np.random.default_rng(0).normal(size=(2, 2000, 1))
        >>> y = (3 * x + noise).ravel()
        >>> model = hw.expect(LinearRegression().fit(x[:999], y[:999]), x[:999])
        >>> model = model.calibrate(x[999:], y[999:])
        >>> low, high = model.predict_interval([[0.0], [None]], of="outcome")
        >>> (high - low).round().tolist()
        [3.0, 10.0]
        """
        from hiddenwood_adapters.missing.learning.calibrating import calibrate

        calibration = calibrate(self.predictor_, X, y, generator(random_state), trust_y)
        return self._with(replace(self.predictor_, calibration=calibration))

    def to_native(self, source: Model = None) -> Model:
        """A copy of the source library's model, with this model's leaves.

        A model from `load` does not hold its source, which must then be passed in.
        """
        from hiddenwood_adapters.missing.forests.importers import with_leaves

        predictor = self._trees("to_native")
        source = self._source if source is None else source
        if isinstance(source, _Packed):
            source = pickle.loads(source)
        if source is None:
            raise InputError("This model does not hold its source: call to_native(source).")
        if self.adapted_:
            warn("The library's model holds the trees alone, without what adapt adds to them.")
        return with_leaves(source, predictor.expectation.forest, predictor.origin.fingerprint)

    def __getstate__(self) -> dict[str, Any]:
        """The source stays packed until `to_native`: unpickling a booster after a fork can hang."""
        source = self._source
        if source is not None and not isinstance(source, _Packed):
            try:
                source = _Packed(pickle.dumps(source))
            except (pickle.PicklingError, AttributeError, TypeError):  # a lambda in a pipeline
                source = None
        return vars(self) | {"_source": source}

    def __repr__(self) -> str:
        kind, predictor = "classifier" if self._is_classifier else "regressor", self.predictor_
        columns = f"{self.n_features_in_} column(s)"
        if isinstance(predictor, TreePredictor):
            n_trees = predictor.expectation.forest.n_trees
            return f"<ExpectedModel: {kind}, {n_trees} tree(s) {self._summing}, {columns}>"
        return f"<ExpectedModel: {kind}, {columns}, {self._averaging}>"

    def _repr_html_(self) -> str:
        predictor = self.predictor_
        facts = {
            "predicts": self.classes_.tolist() if self._is_classifier else "a number",
            "columns": list(predictor.columns.names),
            "density": kind_of(predictor.density),
            "gaps left to the model": self.keep_default_ or "none",
            "adapted": "yes" if self.adapted_ else "no",
        }
        if not isinstance(predictor, TreePredictor):
            return notebook_card("ExpectedModel", facts | {"model": self._averaging})
        facts["trees"] = f"{predictor.expectation.forest.n_trees}, {self._summing}"
        facts["leaves"] = (
            "the model's own" if self.method_ == "none" else f"refitted: {self.method_}"
        )
        return notebook_card("ExpectedModel", facts)

    @property
    def _summing(self) -> str:
        return "imported exactly" if self.exact_ else "imported, and averaged over draws"

    @property
    def _averaging(self) -> str:
        return f"averaged over completions ({getattr(self.predictor_, 'reason', '').rstrip('.')})"

    def _trees(self, method: str) -> TreePredictor:
        if not isinstance(self.predictor_, TreePredictor):
            raise InputError(
                f"{method} needs the leaves of trees. This model is {self._averaging}."
            )
        return self.predictor_

    def _with(self, predictor: Predictor) -> ExpectedModel:
        return ExpectedModel(predictor, self.n_jobs, self._source, self._density)

    def _map(
        self, X: Table, function: Callable[..., Floats], unknown: Unknown, strict: bool
    ) -> Floats:
        """For a Dask DataFrame, a lazy array. Workers get imported trees alone, and no booster."""
        work = partial(in_batches, self.predictor_, function, n_jobs=self.n_jobs, strict=strict)
        if not is_partitioned(X):
            return work(X, unknown=unknown)
        from hiddenwood_adapters.missing.frames.partitions import lazily

        return lazily(work, X, unknown)

    def _shaped(self, outputs: Floats) -> Floats:
        return outputs if self._is_classifier else _squeezed(outputs)


def as_expected(model: object) -> ExpectedModel:
    """The model itself, or that of a fitted `ExpectedRegressor` or `ExpectedClassifier`."""
    if not isinstance(inner := getattr(model, "model_", model), ExpectedModel):
        raise InputError(
            f"Expected a model from expect, or a fitted estimator of ours; got {model!r:.80}."
        )
    return inner


def _squeezed(outputs: Floats) -> Floats:
    return outputs[:, 0] if outputs.shape[1] == 1 else outputs
