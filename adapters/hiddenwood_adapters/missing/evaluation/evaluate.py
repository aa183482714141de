"""`evaluate`: removing values from test rows, and scoring each way of handling them.

`problem.py` reads the arguments, `methods.py` has the methods, `advice.py` chooses among them, and
`report.py` shows the result.
"""

import os
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache, cached_property, partial
from pathlib import Path
from typing import Any, Literal, TypeAlias

import numpy as np
import pandas as pd

from hiddenwood.arrays import Floats
from hiddenwood.errors import InputError, check_count, unknown_name
from hiddenwood.missing.diagnostics.seen_rows import SeenRows, fingerprints
from hiddenwood.missing.selection import FEWEST_ROWS, FEWEST_WITH_GAPS
from hiddenwood_adapters.aliases import Model, TableOrFile, Values
from hiddenwood_adapters.files.source import name_of
from hiddenwood_adapters.files.tables.reading import as_file
from hiddenwood_adapters.missing.evaluation import advice, dataset
from hiddenwood_adapters.missing.evaluation.advice import CodeOptions, Comparison
from hiddenwood_adapters.missing.evaluation.dataset import Dataset, as_codes, at_random, outage
from hiddenwood_adapters.missing.evaluation.methods import Method, Methods
from hiddenwood_adapters.missing.evaluation.problem import Problem
from hiddenwood_adapters.missing.evaluation.report import Evaluation
from hiddenwood_adapters.missing.forests.source_model import unwrap
from hiddenwood_adapters.missing.frames.targets import ByRow
from hiddenwood_adapters.missing.learning.label_checks import (
    check_agreement,
    check_predicts_outcome,
)
from hiddenwood_adapters.progress import track
from hiddenwood_adapters.randomness import Seed, generator

_LEVELS = 0.5, 0.8, 0.9, 0.95  # of the intervals whose coverage is reported
# Whether each `task` is one of classes. None leaves that to the target.
_TASKS = {None: None, "regression": False, "classification": True}

_Losses: TypeAlias = dict[str, Floats]  # by method, for each row


def evaluate(
    model: Model,
    X: TableOrFile,
    y: Values | Hashable,
    *,
    test: tuple[TableOrFile, Values | Hashable] | None = None,
    metric: Literal["rmse", "poisson", "gamma", "tweedie", "pinball", "log-loss"] | None = None,
    sample_weight: ByRow | tuple[ByRow, ByRow] = None,
    offset: ByRow | tuple[ByRow, ByRow] = None,
    task: Literal["regression", "classification"] | None = None,
    classes: Sequence[Hashable] | None = None,
    missing: float | None = None,
    trust_y: bool = False,
    max_rows: int | None = dataset.MOST_ROWS,
    random_state: Seed = 0,
    progress: bool = False,
) -> Evaluation:
    """Measure what missing values cost a model, and advise on how to handle them.

    It scores three scenarios: the values that the test rows lack already, the loss of a whole
    column, and values removed at random. In each, it compares the model's built-in handling, if it
    has any, with expected prediction, `adapt`, four imputers and a retrained booster. A method is
    left out if it would fit another target than the model does, such as a mean for a quantile.

    Parameters
    ----------
    model : fitted model, path or None
        Any that `expect` takes. With None, scikit-learn's histogram gradient boosting is trained.
    X : table, path or TableFile
        The rows that the density and the imputers learn from.
    y : a target for each row, or the name of X's column that holds them
        Rows without one are left out, with a warning.
    test : (X, y), optional
        Rows that the model has not seen, all of which are used. By default, a quarter of X is held
        out, and a copy of the model is trained without it. A booster or a file needs `test`.
    metric : {"rmse", "poisson", "gamma", "tweedie", "pinball", "log-loss"}, optional
        By default, the loss that the model was trained for. A Tweedie power or a quantile's level
        is the model's own, or else 1.5 or 0.5.
    sample_weight, offset : optional
        As for `ExpectedModel.adapt`. With `test`, give the name of a column in both tables, or a
        pair: the numbers for X, and those for the test rows. An offset needs a model, and `test`.
    task : {"regression", "classification"}, optional
        Needed only without a model. By default, text or two distinct values mean classification.
    classes, missing
        As for `expect`. Classes need no names where the model's predictions show their order.
    trust_y : bool
        As for `ExpectedModel.adapt`.
    max_rows : int or None
        A larger X is sampled down, with a warning, as the imputers are slow. None uses every row.
        Without `test`, rows that were not drawn still help to score the first scenario.
    random_state : int or numpy Generator
    progress : bool
        Show a bar on standard error.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> X, y = load_diabetes(return_X_y=True, as_frame=True)
    >>> list(evaluate(None, X[["bmi", "s5"]], y).table)
    ['scenario', 'method', 'metric', 'value', 'standard_error']
    """
    if task not in _TASKS:
        raise unknown_name("task", task, ["regression", "classification"])
    if not (test is None or (isinstance(test, tuple | list) and len(test) == 2)):
        raise InputError("test must be a pair (X, y).")
    most = None if max_rows is None else check_count("max_rows", max_rows, least=FEWEST_ROWS)
    rng = generator(random_state)
    source = None if model is None else unwrap(model, missing)
    if source is not None:
        check_predicts_outcome(source.interface.objective, "evaluate")
        source.interface.objective.check_has_offset(offset)
    if offset is not None and (source is None or test is None):
        raise InputError("An offset needs the model that was trained with it, and test rows.")
    # The advised code must repeat what was scored, so the methods get a seed that it can spell.
    seed = random_state if isinstance(random_state, int) else int(rng.integers(2**31))
    tables: list[Any] = [(X, y, sample_weight, offset)]
    if test is not None:
        by_table = zip(_pair("sample_weight", sample_weight), _pair("offset", offset), strict=True)
        tables = [(*table, *own) for table, own in zip([(X, y), test], by_table, strict=True)]
    problem = Problem.of(source, tables, _TASKS[task], classes, missing, metric)

    # The test rows must be new to the model. Unless they are given, a copy is trained without them.
    train, held = problem.split(most, rng)
    gappy = problem.with_gaps(train, held, rng)
    about = "A gradient-boosted model was trained on rows other than the test rows."
    if test is not None:
        _check_apart(problem)
    if source is not None:
        name = Path(model).name if isinstance(model, str | os.PathLike) else type(model).__name__
        about = f"The model is {name}. If it was trained on the test rows, its errors are too low."
        _check_target(problem.methods(train, seed), train, trust_y)
        if test is None:
            problem, (held, gappy) = problem.with_a_copy([held, gappy], rng)
            about = f"A copy of the {name} was trained on rows other than the test rows."
    methods = problem.methods(train, seed)
    if source is not None and test is not None:
        _check_target(methods, held, trust_y)
    if hasattr(methods.expected, "classes_") and not methods.gives_chances:
        raise InputError(
            f"The {methods.source.name} needs predict_proba and classes_: classes are scored by "
            "log-loss."
        )

    scores = _Scores(held, methods, rng)
    steps: list[Callable[[], object]] = [
        partial(scores.own_gaps, gappy),
        *(partial(scores.outage, column) for column in held.X),
        scores.main_outage,
        *(partial(scores.random_gaps, share) for share in dataset.SHARES),
        scores.all_random_gaps,
    ]
    for step in track(steps, "Comparing", len(steps), shown=progress):
        step()

    file = as_file(X)
    table = Path(name_of(file.source)).name if file else "the table"
    target = "" if problem.target is None else f": predicting {problem.target}"
    own_classes = np.asarray(methods.source.interface.classes).tolist()
    # A booster takes categories only in the dtype of its training, which `baseline` gives them.
    takes_rows = hasattr(model, "steps") or all(t.kind in "biuf" for t in problem.columns.dtypes)
    is_plain = source is not None and model is source.model and not source.interface.is_bare
    code_options = CodeOptions(
        is_plain=is_plain and takes_rows and offset is None,
        classes=None if train.classes == own_classes else train.classes,
        seed=seed,
        gives_classes=bool(train.classes),
        missing=missing,
        has_weights=sample_weight is not None,
        has_offset=offset is not None,
    )
    return Evaluation(
        held.metric,
        len(held.y),
        pd.DataFrame({"level": _LEVELS, "coverage": scores.coverage}),
        methods.source.model,
        pd.DataFrame(scores.errors),
        scores.damage(),
        scores.comparisons,
        code_options,
        f"Missing values in {table}{target}",
        about,
    )


@dataclass
class _Scores:
    """The errors of each scenario, and a comparison for each kind of gaps."""

    held: Dataset
    methods: Methods
    rng: np.random.Generator
    errors: list[dict[str, Any]] = field(default_factory=list)
    comparisons: list[Comparison] = field(default_factory=list)
    coverage: list[float] = field(default_factory=list)  # of the intervals, at each level
    _by_column: dict[Hashable, _Losses] = field(default_factory=dict)
    _by_share: list[_Losses] = field(default_factory=list)

    def own_gaps(self, gappy: Dataset) -> None:
        """Score the test rows that have gaps of their own, if they are enough."""
        if len(gappy.y) >= FEWEST_WITH_GAPS:
            methods = self.methods.plain() | self.methods.peers("own") | self.methods.adapted()
            losses = self._score(gappy, gappy.X, methods, scenario=advice.OWN_GAPS)
            self.comparisons.append(Comparison(advice.OWN_GAPS, losses, self.held.is_squared))

    def outage(self, column: Hashable) -> None:
        """Score the quick methods without one column."""
        self._by_column[column] = self._without(column, self.methods.plain([column]))

    def main_outage(self) -> None:
        """Every method is tried without the column that is missed most."""
        main = max(self._by_column, key=lambda each: self._by_column[each][advice.AUTO].mean())
        others = self.methods.peers([main])
        losses = self._by_column[main] | self._without(main, others | self.methods.adapted([main]))
        self.comparisons.append(Comparison(advice.OUTAGE, losses, self.held.is_squared, main))

    def random_gaps(self, share: float) -> None:
        """Score every method with a share of the cells removed."""
        held, rows = self.held, at_random(share)(self.held.X, self.rng)
        scenario = {"scenario": f"{share:.0%} missing", "share": share}
        self._by_share.append(self._score(held, rows, self._for_random_gaps, **scenario))
        if share == dataset.TYPICAL_SHARE:
            model = self.methods.expected
            self.coverage = [dataset.coverage(model, held.X, rows, each) for each in _LEVELS]

    def all_random_gaps(self) -> None:
        """Compare the methods that could answer at every share above 0, by their mean loss."""
        found = self._by_share[1:]
        names = [name for name in found[0] if all(name in each for each in found)]
        losses = {name: np.mean([each[name] for each in found], axis=0) for name in names}
        self.comparisons.append(Comparison(advice.AT_RANDOM, losses, self.held.is_squared))

    def damage(self) -> pd.DataFrame:
        """By `column` and `method`: the error's `increase` without it, and its `standard_error`."""
        lines = []
        for column, losses in self._by_column.items():
            with_it = {"with it": self._by_share[0][advice.AUTO]}
            paired = Comparison(advice.OUTAGE, losses | with_it, self.held.is_squared)
            for method in filter(losses.__contains__, (advice.AUTO, advice.OWN)):
                lines.append((str(column), method, *paired.difference(method, "with it")))
        return pd.DataFrame(lines, columns=["column", "method", "increase", "standard_error"])

    @cached_property
    def _for_random_gaps(self) -> dict[str, Method]:
        return self.methods.plain() | self.methods.peers("random")

    def _without(self, column: Hashable, methods: Mapping[str, Method]) -> _Losses:
        rows = outage(column)(self.held.X, self.rng)
        scenario = {"scenario": f"without {column}", "column": str(column)}
        return self._score(self.held, rows, methods, **scenario)

    def _score(
        self, data: Dataset, rows: pd.DataFrame, methods: Mapping[str, Method], **scenario: Any
    ) -> _Losses:
        """Record each method's error on `rows`, which are those of `data` with gaps.

        The model's own way is left out unless it answers every row. Two names may stand for one
        method, which is then run once.
        """
        answer, losses = cache(lambda method: method(rows)), {}
        for name, method in methods.items():
            predicted = self.methods.own_or_none(rows) if name == advice.OWN else answer(method)
            if predicted is not None:
                losses[name] = data.losses(predicted)
                value, spread = data.error_and_spread(losses[name])
                score = {"metric": data.metric, "value": value, "standard_error": spread}
                self.errors.append(scenario | {"method": name} | score)
        return losses


def _pair(name: str, given: Any) -> Sequence[ByRow]:
    """An option's value for X, and that for the test rows."""
    if isinstance(given, str | float | int | None):
        return given, given
    if not isinstance(given, tuple) or len(given) != 2 or any(each is None for each in given):
        raise InputError(
            f"Beside test, {name} must name a column of both tables, or be a pair: the numbers for "
            "X, and those for the test rows."
        )
    return given


def _check_apart(problem: Problem) -> None:
    """Refuse test rows that are among the training rows."""
    prints = fingerprints(as_codes(problem.data.X))
    if SeenRows.of(prints[: problem.n_first]).include(prints[problem.n_first :]):
        raise InputError(
            "Many of the test rows are among X, so their errors would be far too low. Give test "
            "rows that were kept apart from it."
        )


def _check_target(methods: Methods, data: Dataset, trust_y: bool) -> None:
    """Refuse a y that is not what the model predicts."""
    if data.classes and not methods.gives_chances:
        return
    data = data.take(data.targets.typical_rows())
    predicted = methods.usual_predictions(data.X)
    if predicted.shape != data.outcomes.shape:
        raise InputError("evaluate takes a model with one output.")
    if not trust_y:
        check_agreement(predicted, data.outcomes, data.classes, methods.source.interface.objective)
