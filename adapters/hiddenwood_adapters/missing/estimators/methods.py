"""The methods that `ExpectedModel` and the two estimators have in common.

Each only checks its options and hands the work on. What is slow to import, such as pandas or
scikit-learn, is imported by the method that needs it.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any, Literal, TypeVar, cast

import numpy as np

from hiddenwood.arrays import Bools, Floats
from hiddenwood.errors import InputError, check_share, unknown_name
from hiddenwood_adapters.aliases import TableOrFile, Values
from hiddenwood_adapters.frames import is_partitioned
from hiddenwood_adapters.missing.frames.frame import loaded
from hiddenwood_adapters.missing.frames.matching import MatchedTable, Unknown
from hiddenwood_adapters.missing.frames.targets import ByRow, split_target
from hiddenwood_adapters.missing.learning.labelled import read_labelled, states_with_classes
from hiddenwood_adapters.missing.predictors import intervals
from hiddenwood_adapters.missing.predictors.base import Predictor
from hiddenwood_adapters.missing.predictors.batches import in_batches
from hiddenwood_adapters.missing.predictors.trees import TreePredictor
from hiddenwood_adapters.randomness import Seed, generator
from hiddenwood_adapters.rows import aligned

if TYPE_CHECKING:
    from hiddenwood_adapters.missing.deciding.curve import CostCurve
    from hiddenwood_adapters.missing.deciding.question import Costs
    from hiddenwood_adapters.missing.estimators.model import ExpectedModel
    from hiddenwood_adapters.missing.explanation.result import Explanation

Method = TypeVar("Method", bound=Callable[..., Any])


class _NoSuchMethod(InputError, AttributeError):
    """A refusal that `hasattr` understands too, by which scikit-learn picks a method."""


class _ForClassifiers:
    def __init__(self, method: Any) -> None:
        self._method = method

    def __get__(self, model: Any, owner: type) -> Any:
        if model is not None and not model._is_classifier:  # noqa: SLF001
            name = self._method.__name__
            raise _NoSuchMethod(f"{name} is for classifiers, and this model is a regressor.")
        return self._method.__get__(model, owner)


def for_classifiers(method: Method) -> Method:
    """A method that a regressor does not have."""
    return cast(Method, _ForClassifiers(method))


class ExpectedMethods:
    """A subclass provides the four members that are declared first."""

    predictor_: Predictor
    n_jobs: int | None
    _is_classifier: bool

    def _with(self, predictor: Predictor) -> ExpectedModel:
        """A new model that differs from this one by its predictor."""
        raise NotImplementedError

    def predict(
        self, X: TableOrFile, *, offset: ByRow = None, unknown: Unknown = None, strict: bool = False
    ) -> Any:
        """Predict each row, averaging the model over the row's missing values.

        A classifier returns the class that follows from the expected probabilities. A complete row
        gets the model's own prediction.

        Parameters
        ----------
        X : table, path, TableFile or Dask DataFrame
            A missing value is NaN, None or null. A value may also be partly known: a `Range`, a
            `pandas.Interval`, a set, or text such as "<0.3".
        offset : a number for each row, or the name of X's column that holds them, optional
            Added on the link's scale, such as the log of an exposure. Pass what the model's
            training took as LightGBM's `init_score`, XGBoost's `base_margin` or CatBoost's
            `baseline`.
        unknown : list of columns, or a mask of X's shape, optional
            Marks missing values whose absence is not informative, as when a data feed is down. They
            are averaged over even in the columns of `keep_default_`. Observed values are never
            removed, and a column that is named here may be absent from X.
        strict : bool
            Refuse any absent column or key, and any value that training did not show.
        """
        if not self._is_classifier:
            return _squeezed(self._map(X, Predictor.answers, offset, unknown, strict))
        return self._map(X, Predictor.decisions, offset, unknown, strict)

    @for_classifiers
    def predict_proba(
        self, X: TableOrFile, *, offset: ByRow = None, unknown: Unknown = None, strict: bool = False
    ) -> Floats:
        """Return the expected probability of each class, as (rows, classes).

        The options are those of `predict`. Unless `exact_` is true, the result is a mean over fixed
        draws of the missing values. It is the same on every call, and its average error is below
        0.01. For a classifier without probabilities, it is the share of the draws that get each
        class.
        """
        return self._map(X, Predictor.answers, offset, unknown, strict)

    def decision_function(
        self, X: TableOrFile, *, offset: ByRow = None, unknown: Unknown = None, strict: bool = False
    ) -> Floats:
        """Return the expected raw score, before a link such as the sigmoid.

        For a model without raw scores, such as a random forest, these are its expected outputs; of
        two classes, their difference. For a row that `adapt` corrects, it is the score that gives
        the corrected prediction.
        """
        return _squeezed(self._map(X, Predictor.decision_scores, offset, unknown, strict))

    def predict_std(
        self, X: TableOrFile, *, offset: ByRow = None, unknown: Unknown = None, strict: bool = False
    ) -> Floats:
        """Return the standard deviation of the model's output over each row's missing values.

        It is 0 for a complete row, since it leaves out the model's own error. It has the shape of
        `predict`, or of `predict_proba` for a classifier. A missing value in a column of
        `keep_default_` counts too, since its value is also unknown.
        """
        return self._shaped(self._map(X, intervals.standard_deviation, offset, unknown, strict))

    def predict_interval(
        self,
        X: TableOrFile,
        *,
        level: float = 0.9,
        of: Literal["prediction", "outcome"] = "prediction",
        offset: ByRow = None,
        unknown: Unknown = None,
        strict: bool = False,
    ) -> tuple[Floats, Floats]:
        """Return the lower and upper bounds of an interval for each row.

        Parameters
        ----------
        X, offset, unknown, strict
            As for `predict`.
        level : float
            The probability that the interval should hold its target.
        of : {"prediction", "outcome"}
            "prediction" bounds what the model would predict if the missing values were known, and
            always includes the expected prediction. "outcome" bounds y itself. That is a conformal
            interval for regressors, and needs `calibrate` first.
        """
        level = check_share("level", level)
        kinds = {"prediction": intervals.prediction_interval, "outcome": intervals.outcome_interval}
        if of not in list(kinds):
            raise unknown_name("interval of", of, kinds)
        if of == "outcome" and self._is_classifier:
            raise InputError("Intervals for the outcome need a regressor. Use predict_set.")
        if of == "outcome":
            self._check_calibrated("Intervals for the outcome", offset)
        bounds = self._map(X, partial(kinds[of], level=level), offset, unknown, strict)
        return self._shaped(bounds[..., 0]), self._shaped(bounds[..., 1])

    @for_classifiers
    def predict_set(
        self,
        X: TableOrFile,
        *,
        level: float = 0.9,
        offset: ByRow = None,
        unknown: Unknown = None,
        strict: bool = False,
    ) -> Bools:
        """Return conformal prediction sets, as a Boolean array (rows, classes).

        The sets hold the true class in a share `level` of the rows, and grow as more values are
        missing. They need `calibrate` first. If the model is right more often than `level`, its
        most doubtful rows get an empty set.
        """
        self._check_calibrated("Prediction sets", offset)
        sets = partial(intervals.prediction_set, level=check_share("level", level))
        return self._map(X, sets, offset, unknown, strict)

    def decide(
        self,
        X: TableOrFile,
        *,
        threshold: float | None = None,
        costs: Costs = None,
        confidence: float = 0.97,
        offset: ByRow = None,
        unknown: Unknown = None,
        strict: bool = False,
    ) -> Any:
        """Give each row's decision, the probability that it stands, and the value to fetch next.

        Parameters
        ----------
        X, offset, unknown, strict
            As for `predict`.
        threshold : float, optional
            A prediction at or above this is decided as True, or as the second of two classes. A
            regressor needs one. By default, a classifier decides as in `predict`.
        costs : dict, optional
            The price of each column, or of each tuple of columns that come together. A column that
            is left out cannot be fetched. By default, each costs 1.
        confidence : float
            Nothing more is fetched for a row once its stability reaches this.

        Returns
        -------
        pandas.DataFrame
            It has a row for each of X's. `decision` is a class, or for a regressor whether the
            prediction reaches the threshold. `prediction` is the expected value, the probability of
            the second of two classes, or that of the decided class among more. `stability` is the
            probability that the model decides the same once every value is known. `fetch` is a key
            of `costs`, or None if the decision is stable enough or no value can change it.

        Examples
        --------
        >>> import pandas as pd, hiddenwood as hw
        >>> from sklearn.tree import DecisionTreeClassifier
        >>> X = pd.DataFrame({"scan": [0, 0, 1, 1] * 25, "swab": [0, 1] * 50})
        >>> model = hw.expect(DecisionTreeClassifier().fit(X, X.scan & X.swab), X)
        >>> rows = [{"scan": None, "swab": None}, {"scan": None, "swab": 0}]
        >>> model.decide(rows, costs={"scan": 90, "swab": 5}).round(2)
           decision  prediction  stability fetch
        0         0        0.25       0.75  swab
        1         0        0.00       1.00  None
        """
        from hiddenwood_adapters.missing.deciding.assessing import decide
        from hiddenwood_adapters.missing.deciding.question import Question

        question = Question.of(self.predictor_, threshold, costs)
        options = question, check_share("confidence", confidence), self.n_jobs, strict
        return self._on_table(partial(decide, self.predictor_, *options), X, offset, unknown)

    def cost_curve(
        self,
        X: TableOrFile,
        *,
        threshold: float | None = None,
        costs: Costs = None,
        confidences: Sequence[float] = (0.8, 0.9, 0.97, 0.99),
        offset: ByRow = None,
        max_rows: int | None = 500,
        random_state: Seed = 0,
        progress: bool = False,
    ) -> CostCurve:
        """Simulate `decide` on complete rows, to measure its cost and how often it stops too early.

        Each row starts with only the columns that `costs` leaves out, and is shown each value that
        it fetches. The best order that is the same for all rows is simulated too, for comparison.

        Parameters
        ----------
        X : table, path, TableFile or Dask DataFrame
            Rows that the model has not seen. Fetching a value that they lack is paid for, and
            brings nothing.
        threshold, costs, offset
            As for `decide`.
        confidences : list of float
            The values of `confidence` to try.
        max_rows : int or None
            A larger X is sampled down to this, by `random_state`. None uses every row.
        progress : bool
            Show a bar on standard error.
        """
        from hiddenwood_adapters.missing.deciding.curve import cost_curve, sampled
        from hiddenwood_adapters.missing.deciding.question import Question

        question = Question.of(self.predictor_, threshold, costs)
        predictor, values = sampled(self.predictor_, X, offset, max_rows, generator(random_state))
        return cost_curve(predictor, values, question, confidences, progress)

    def gap_report(self, X: TableOrFile, *, unknown: Unknown = None) -> Any:
        """List each value of X that is missing, partly known, or was not seen in training.

        In the returned DataFrame, `row` is a position from 0 and `column` is a name. `cause` is
        "missing"; "absent", if the column or key is not there; or "partial" or "unseen", with the
        cell in `value`. `filled` is True if the cell is averaged over, and False if it is left to
        the model. Unseen values that `predict` would refuse are listed too.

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

        with self._loaded(X) as table:
            matched = MatchedTable.of(self.predictor_.columns, table, unknown)
            return gap_report(self.predictor_, matched)

    def rank_missing(self, X: TableOrFile, *, unknown: Unknown = None) -> Any:
        """Tell how much of the prediction's variance fetching each value would remove.

        The result is a DataFrame (rows, columns), with 0 for an observed value and more than 0 for
        a missing one. So ``.idxmax(axis=1)`` names the value most worth fetching in each incomplete
        row.
        """
        import pandas as pd

        columns, index = self.predictor_.columns, X.index if isinstance(X, pd.DataFrame) else None
        with self._loaded(X) as table:
            variances = in_batches(
                self.predictor_, intervals.value_of_fetching, table, self.n_jobs, unknown
            )
        ranked = pd.DataFrame(variances, index, list(columns.names))
        return ranked.reindex(columns=columns.inputs, fill_value=0.0)

    def explain(self, X: TableOrFile, *, progress: bool = False) -> Explanation:
        """Split each row's prediction among its columns, by conditional Shapley values.

        For a classifier, it explains `predict_proba`. The value of a set of columns is the expected
        prediction when all others are missing. So a column gets credit for what it tells about the
        prediction, even if the model never reads it. For a row with up to 11 known columns, every
        set is evaluated. Beyond that, the sets are sampled.

        Parameters
        ----------
        X : table, path, TableFile or Dask DataFrame
            Dask's partitions are explained by its workers, and the results are gathered.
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

    def expected_loss(
        self, X: TableOrFile, y: Values | Hashable, *, sample_weight: Values | None = None
    ) -> float:
        """Return the mean over rows of E[loss(y, f(x)) | observed values].

        The loss is squared error, or log-loss for a classifier. The result is exact for a single
        tree if `exact_` is true, and is otherwise estimated from draws. For a single tree, `refit`
        with "closed_form" minimises it.
        """
        from hiddenwood_adapters.missing.learning.refitting import expected_loss

        return expected_loss(self.predictor_, X, y, sample_weight)

    def refit(
        self,
        X: TableOrFile,
        y: Values | Hashable,
        *,
        method: str = "auto",
        l2: float | None = None,
        validation: tuple[TableOrFile, Values | Hashable] | None = None,
        sample_weight: ByRow = None,
        offset: ByRow = None,
        trust_y: bool = False,
        random_state: Seed = 0,
    ) -> ExpectedModel:
        """Return a new model with the same splits, and leaf values learned from incomplete rows.

        Parameters
        ----------
        X, y, sample_weight, offset
            As for `adapt`.
        method : {"auto", "closed_form", "bagging", "boosting", "joint", "none"}
            "closed_form" is the formula of Khosravi et al. (2020), for one tree or for each tree of
            a forest. "bagging" does the same on a separate resample for each tree. "boosting" fits
            the trees in turn to the residuals. "joint" fits all leaves at once to the loss of the
            expected prediction. "auto" chooses on held-out rows, and keeps the present leaves
            unless a refit is clearly better. All of them fit a mean, so none is applied to a model
            that was trained for something else, such as a quantile.
        l2 : float, optional
            A ridge penalty towards the present leaves; for "boosting", towards 0.
        validation : (X, y), optional
            The rows on which "auto" chooses. By default it holds out a fifth of X. The trees should
            not have been trained on these rows, or the choice favours the present leaves. Weights
            and offsets that are given as column names are read from this table too.
        trust_y : bool
            As for `adapt`. Only "auto" checks y.
        """
        from hiddenwood_adapters.missing.learning.refitting import refit

        trees, rng = self._trees("refit"), generator(random_state)
        given, held = read_labelled(trees, X, y, sample_weight, offset), None
        if validation is not None:
            if not isinstance(validation, tuple | list) or len(validation) != 2:
                raise InputError("validation must be a pair (X, y).")
            if not (isinstance(offset, str | float | int | None)):
                raise InputError("Beside validation, offset must name a column of both tables.")
            weights = sample_weight if isinstance(sample_weight, str) else None
            held = read_labelled(trees, *validation, weights, offset)
        return self._with(refit(trees, given, held, method, l2, rng, trust_y))

    def adapt(
        self,
        X: TableOrFile,
        y: Values | Hashable,
        *,
        like: Unknown | TableOrFile = None,
        sample_weight: ByRow = None,
        offset: ByRow = None,
        trust_y: bool = False,
        random_state: Seed = 0,
        progress: bool = False,
    ) -> ExpectedModel:
        """Return a new model that is tuned to one pattern of missing values.

        It trains boosters on rows with that pattern, and blends them with the expected prediction
        if that clearly lowers the model's own loss on held-out rows. `adapted_` tells whether it
        did. Complete rows, and rows with other missing values, are predicted as before. Call it
        again for another pattern.

        Parameters
        ----------
        X : table, path or TableFile
            The rows that `expect` was given, or rows that the model has not seen. A loaded model
            recognises its training rows only if it gets all of them.
        y : a target for each row, or the name of X's column that holds them
        like : list of columns; or a table, Path or TableFile, optional
            The pattern: columns that will be missing together, or recent rows whose missing values
            are copied onto X. By default, it is X's own. For a column of `keep_default_`, later
            rows are corrected only where ``unknown=`` marks its missing values.
        sample_weight, offset : a number for each row, or the name of a column, optional
            Those of the model's training. `predict` describes the offset.
        trust_y : bool
            Skip the checks that refuse a y which the model predicts too badly to be its target.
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

        given = read_labelled(self.predictor_, X, y, sample_weight, offset)
        rng = generator(random_state)
        return self._with(adapt(self.predictor_, given, like, rng, progress, trust_y))

    def calibrate(
        self,
        X: TableOrFile,
        y: Values | Hashable,
        *,
        sample_weight: ByRow = None,
        offset: ByRow = None,
        trust_y: bool = False,
        random_state: Seed = 0,
    ) -> ExpectedModel:
        """Return a new model with conformal intervals for the outcome, or prediction sets.

        The result offers ``predict_interval(X, of="outcome")`` or `predict_set`, and predicts as
        before. The arguments are as for `adapt`, but X must be new: `expect`, `adapt` and `refit`
        must not have been given its rows. A few hundred rows are enough, and at most 5,000 are
        used. Errors are measured with values removed at random, without each column, and without
        each set of columns that was adapted to. With weights, the level is a share of the total
        weight.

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

        given = read_labelled(self.predictor_, X, y, sample_weight, offset)
        calibration = calibrate(given, generator(random_state), trust_y)
        return self._with(replace(self.predictor_, calibration=calibration))

    def score(
        self,
        X: TableOrFile,
        y: Values | Hashable,
        sample_weight: Values | None = None,
        *,
        offset: ByRow = None,
    ) -> float:
        """R² for a regressor, and accuracy for a classifier. `offset` is as for `predict`."""
        from sklearn.metrics import accuracy_score, r2_score

        self.predictor_.objective.check_has_offset(offset)
        with loaded(X, states_with_classes(self.predictor_, y)) as table:
            if np.asarray(y).ndim == 0:
                frame, y = split_target(self.predictor_.columns.frame(table), y)
                table = frame.native
            predicted = self.predict(table, offset=offset)
        y, weights = aligned(y, table, "y"), aligned(sample_weight, table, "sample_weight")
        metric = accuracy_score if self._is_classifier else r2_score
        return float(metric(y, predicted, sample_weight=weights))

    def _trees(self, method: str) -> TreePredictor:
        """The predictor, for a `method` that needs imported trees."""
        predictor = self.predictor_
        if not isinstance(predictor, TreePredictor):
            raise InputError(
                f"{method} needs the leaves of trees. This model is {predictor.description}."
            )
        return predictor

    def _check_calibrated(self, wanted: str, offset: ByRow) -> None:
        if (calibration := self.predictor_.calibration) is None:
            raise InputError(
                f"{wanted} need a model that is calibrated: model = model.calibrate(X_held, "
                "y_held), or `hiddenwood fit --calibrate`."
            )
        # Errors that were measured on rates say nothing about those of counts, nor the reverse.
        if calibration.had_offsets and offset is None:
            raise InputError(
                f"{wanted} were calibrated with an offset. Pass that of these rows as offset=, or "
                "--offset."
            )
        if calibration.had_offsets is False and offset is not None:
            raise InputError(
                f"{wanted} were calibrated without an offset, and would not hold with one. "
                "Calibrate again with offset=, on the outcomes that go with it: counts, not rates."
            )

    def _map(
        self,
        X: TableOrFile,
        function: Callable[..., Floats],
        offset: ByRow,
        unknown: Unknown,
        strict: bool,
    ) -> Floats:
        """A function of the predictor and the matrix, for a table."""
        work = partial(in_batches, self.predictor_, function, n_jobs=self.n_jobs, strict=strict)
        found: Floats = self._on_table(work, X, offset, unknown)
        return found

    def _on_table(
        self, work: Callable[..., Any], X: TableOrFile, offset: ByRow, unknown: Unknown
    ) -> Any:
        """Some `work` on a table or a file; or lazily, on each of Dask's partitions."""
        if is_partitioned(X):
            from hiddenwood_adapters.missing.frames.partitions import lazily

            return lazily(work, X, unknown, offset)
        with self._loaded(X) as table:
            return work(table, unknown=unknown, offset=offset)

    def _loaded(self, X: TableOrFile) -> Any:
        return loaded(X, self.predictor_.columns.states)

    def _shaped(self, outputs: Floats) -> Floats:
        """From (rows, outputs) to the shape of `predict`, or of `predict_proba`."""
        return outputs if self._is_classifier else _squeezed(outputs)


def _squeezed(outputs: Floats) -> Floats:
    return outputs[:, 0] if outputs.shape[1] == 1 else outputs
