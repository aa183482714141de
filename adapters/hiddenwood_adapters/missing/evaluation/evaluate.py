"""`evaluate`: removing cells from test rows, and scoring each way of handling the gaps."""

import os
from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pandas as pd

from hiddenwood.arrays import Floats
from hiddenwood.errors import InputError, check_count, unknown_name
from hiddenwood_adapters.aliases import Model, TableOrFile, Values
from hiddenwood_adapters.files.source import name_of
from hiddenwood_adapters.files.tables.reading import as_file
from hiddenwood_adapters.missing.evaluation import advice, dataset
from hiddenwood_adapters.missing.evaluation.advice import Calls, Contest
from hiddenwood_adapters.missing.evaluation.dataset import Dataset, as_codes, at_random, outage
from hiddenwood_adapters.missing.evaluation.given import Given
from hiddenwood_adapters.missing.evaluation.methods import Method, Methods
from hiddenwood_adapters.missing.evaluation.report import Evaluation
from hiddenwood_adapters.missing.forests.importers import unwrap
from hiddenwood_adapters.missing.frames.fingerprints import are_among, telling_fingerprints
from hiddenwood_adapters.randomness import Seed, generator

_LEVELS = 0.5, 0.8, 0.9, 0.95
_FEWEST_WITH_GAPS = 10  # test rows, from which the table's own gaps are a scenario
_TASKS = {None: None, "regression": False, "classification": True}


def evaluate(
    model: Model,
    X: TableOrFile,
    y: Values | Hashable,
    *,
    test: tuple[TableOrFile, Values | Hashable] | None = None,
    task: Literal["regression", "classification"] | None = None,
    max_rows: int | None = dataset.MOST_ROWS,
    random_state: Seed = 0,
) -> Evaluation:
    """Measure what gaps cost a model, and find the way of handling them that costs least.

    It scores the test rows' own gaps, the outage of each column, and gaps at random, each apart.
    The model's own way with gaps, where it has one, is compared with expected prediction, with
    ``keep_default="auto"``, `adapt`, four imputers, and a booster that is retrained on such gaps.

    Parameters
    ----------
    model : fitted model, path or None
        Any that `expect` takes. With None, scikit-learn's histogram gradient boosting is trained.
    X : table, path or TableFile
        The rows that the density and the imputers learn from.
    y : a target for each row, or the name of X's column that holds them
        Rows without one are left out, with a warning.
    test : (X, y), optional
        Rows that the model has not seen, all of which are used. By default, a quarter of X.
    task : {"regression", "classification"}, optional
        Without a model. By default, a target of text or of two values is a class.
    max_rows : int or None
        A larger X is sampled down, with a warning, as the imputers are slow. None uses every row.
    random_state : int or numpy Generator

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
    most = None if max_rows is None else check_count("max_rows", max_rows, least=20)
    rng, source = generator(random_state), None if model is None else unwrap(model)
    seed = random_state if isinstance(random_state, int) else int(rng.integers(2**31))
    given = Given.of(source, [(X, y)] if test is None else [(X, y), test], _TASKS[task])
    train, held = given.split(most, rng)
    methods = given.methods(train, seed)

    about = "A gradient-boosted model was trained on rows other than the test rows."
    if model is not None:
        name = Path(model).name if isinstance(model, str | os.PathLike) else type(model).__name__
        about = (
            f"The model is {name}. If it was trained on the test rows, its errors are flattering."
        )
    if hasattr(methods.expected, "classes_") and not methods.gives_chances:
        raise InputError(
            f"The {methods.source.name} needs predict_proba and classes_: classes are scored by "
            "log-loss."
        )
    scores = _Scores(held, methods)
    scores.own_gaps()
    scores.outages(rng)
    masked = scores.random_gaps(rng)
    covered = [dataset.coverage(methods.expected, held.X, masked, each) for each in _LEVELS]
    table = Path(name_of(file.source)).name if (file := as_file(X)) else "the table"
    target = "" if given.target is None else f": predicting {given.target}"
    is_called_plainly = model is methods.source.model and not methods.source.interface.is_bare
    known = np.asarray(methods.source.interface.classes).tolist()
    return Evaluation(
        held.metric,
        len(held.y),
        pd.DataFrame({"level": _LEVELS, "coverage": covered}),
        model is not None and _seems_seen(methods, held, is_given=test is not None),
        methods.source.model,
        pd.DataFrame(scores.errors),
        scores.contests,
        Calls(is_called_plainly, None if train.classes == known else train.classes, seed),
        f"Gaps in {table}{target}",
        about,
    )


@dataclass
class _Scores:
    """The errors of each scenario, and a contest for each kind of gaps."""

    held: Dataset
    methods: Methods
    errors: list[dict[str, Any]] = field(default_factory=list)
    contests: list[Contest] = field(default_factory=list)

    def own_gaps(self) -> None:
        """On the rows that have any."""
        gappy = self.held.take(np.flatnonzero(self.held.X.isna().any(axis=1)))
        if len(gappy.y) >= _FEWEST_WITH_GAPS:
            methods = self.methods.all() | self.methods.adapted()
            losses = self._score(gappy, gappy.X, methods, scenario=advice.OWN_GAPS)
            self.contests.append(Contest(advice.OWN_GAPS, losses, self.held.classes is None))

    def outages(self, rng: np.random.Generator) -> None:
        """Every method is tried without the column that is missed most."""

        def without(column: Hashable, methods: Mapping[str, Method]) -> dict[str, Floats]:
            rows = outage(column)(self.held.X, rng)
            scenario = {"scenario": f"without {column}", "column": str(column)}
            return self._score(self.held, rows, methods, **scenario)

        plain = {column: without(column, self.methods.plain) for column in self.held.X}
        main = max(plain, key=lambda column: plain[column][advice.OURS].mean())
        methods = self.methods.all([main]) | self.methods.adapted([main])
        others = {name: each for name, each in methods.items() if name not in plain[main]}
        losses = plain[main] | without(main, others)
        self.contests.append(Contest(advice.OUTAGE, losses, self.held.classes is None, main))

    def random_gaps(self, rng: np.random.Generator) -> pd.DataFrame:
        """The shares above 0 count alike. Returns the rows that lost the typical share."""
        methods = self.methods.all("random")
        masked = {share: at_random(share)(self.held.X, rng) for share in dataset.SHARES}
        found = [
            self._score(self.held, rows, methods, scenario=f"{share:.0%} missing", share=share)
            for share, rows in masked.items()
        ]
        losses = {name: np.mean([each[name] for each in found[1:]], axis=0) for name in methods}
        self.contests.append(Contest(advice.AT_RANDOM, losses, self.held.classes is None))
        return masked[dataset.TYPICAL_SHARE]

    def _score(
        self, data: Dataset, rows: pd.DataFrame, methods: Mapping[str, Method], **scenario: Any
    ) -> dict[str, Floats]:
        losses = {name: data.losses(method(rows)) for name, method in methods.items()}
        for name, own in losses.items():
            value, spread = data.error_and_spread(own)
            score = {"metric": data.metric, "value": value, "standard_error": spread}
            self.errors.append(scenario | {"method": name} | score)
        return losses


def _seems_seen(methods: Methods, held: Dataset, *, is_given: bool) -> bool:
    """Whether the test rows are X's, or the model fits them as it does X's, and suspiciously well.

    The measure is a booster that has not seen them. A model may also just be better than that, so
    it must be far better where the user has set the test rows apart.
    """
    train = methods.train
    if are_among(as_codes(held.X), telling_fingerprints(as_codes(train.X))):
        return True
    own = methods.plain.get(advice.OWN, methods.plain[advice.OURS])
    tested, trained = held.losses(own(held.X)), train.losses(own(train.X))
    honest = held.losses(methods.retrained(held.X))
    lead = (0.5 if is_given else 0.9) * honest - tested
    is_ahead = lead.mean() > 2 * lead.std() / np.sqrt(len(lead))
    excess = tested.mean() - trained.mean()
    return bool(is_ahead and excess < (honest.mean() - trained.mean()) / 2)
