"""The two experiments of Khosravi, Vergari, Choi, Liang and Van den Broeck (2020).

The protocol is our own, so only the poster's qualitative claims can be compared.
"""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from copy import deepcopy
from dataclasses import asdict, dataclass, replace
from itertools import product
from pathlib import Path
from typing import Any

import pandas as pd

from hiddenwood.arrays import Floats
from hiddenwood.errors import InputError, check_count
from hiddenwood_adapters.aliases import TableOrFile
from hiddenwood_adapters.files.atomic import PathLike, check_distinct
from hiddenwood_adapters.files.source import name_of
from hiddenwood_adapters.files.tables.reading import TableFile, in_memory
from hiddenwood_adapters.missing.evaluation.dataset import Dataset, at_random
from hiddenwood_adapters.missing.frames.frame import Frame
from hiddenwood_experiments.missing.data import TableSource
from hiddenwood_experiments.missing.figures import poster_figure
from hiddenwood_experiments.missing.methods import METHODS, Trained, xgboost_model
from hiddenwood_experiments.runner import Data, Measurements, Runner, Task, seeded
from hiddenwood_experiments.user_methods import Added, choose_methods

MODELS: dict[str, dict[str, Any]] = {
    "one tree": {"n_estimators": 1, "max_depth": 5, "learning_rate": 1.0},
    "boosted forest": {"n_estimators": 20, "max_depth": 4, "learning_rate": 0.25},
}
DEPLOYMENT, BOTH = "deployment", "learning and deployment"

# Which of `METHODS` run in each experiment, and for each model.
_EXPECTED = ["Expected", "Expected, circuit"]
_LEARNING = ["Default branches", "Median, in training too", *_EXPECTED, "Refit, joint", "Estimator"]
COMPARED = {
    (DEPLOYMENT, "one tree"): ["Default branches", "Median", *_EXPECTED],
    (DEPLOYMENT, "boosted forest"): ["Default branches", "Median", *_EXPECTED],
    (BOTH, "one tree"): [*_LEARNING, "Refit, closed form"],
    (BOTH, "boosted forest"): [*_LEARNING, "Refit, boosting"],
}


@dataclass(frozen=True)
class Protocol:
    shares: tuple[float, ...] = (0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9)
    n_seeds: int = 10


QUICK = Protocol(shares=(0.2, 0.7), n_seeds=2)


@dataclass(frozen=True)
class MissingProblem:
    """What a method added to `reproduce_missing` is given, once for each trained model.

    Attributes
    ----------
    model : xgboost.XGBRegressor
        Fitted to `X` and `y`.
    X : pandas.DataFrame
        The training rows, incomplete in the second experiment. Text has the categorical dtype.
    y : ndarray
        Their targets.
    random_state : int
        A seed for this run.
    """

    model: Any
    X: pd.DataFrame
    y: Floats
    random_state: int


def reproduce_missing(
    folder: PathLike,
    *,
    methods: Sequence[str] | None = None,
    add: Mapping[str, Callable[[MissingProblem], Callable[[pd.DataFrame], Any]]] | None = None,
    table: TableOrFile | None = None,
    target: str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
    sheet: str | None = None,
    quick: bool = False,
    random_state: int = 0,
    n_jobs: int | None = None,
    scheduler: str | None = None,
) -> pd.DataFrame:
    """Compare ways to handle missing values, as ``hiddenwood reproduce missing`` does.

    It needs XGBoost.

    Parameters
    ----------
    folder : path
        Gets the results, the figure and a record of the run. Run again with it to resume.
    methods : list of str, optional
        The built-in methods to run. Each runs in the experiments that it suits.
    add : mapping of name to function, optional
        Your own methods. Each takes a `MissingProblem`, and returns a function from incomplete
        rows to a number for each. They are computed afresh on every call.
    table : table, path or TableFile, optional
        The default is scikit-learn's diabetes table.
    target : str, optional
        The table's numeric column to predict.
    decimal, encoding, sheet : str, optional
        As for `read_table`.
    quick : bool
        Two shares of missing cells, and two seeds.
    random_state, n_jobs, scheduler : optional
        As for `reproduce_causal`.

    Returns
    -------
    pandas.DataFrame
        The `rmse` for each experiment (`missing_at`), `model`, `share`, `seed` and `method`.
    """
    protocol, first = QUICK if quick else Protocol(), check_count("random_state", random_state, 0)
    known = dict.fromkeys(name for own in COMPARED.values() for name in own)
    names, added = choose_methods(known, methods, add)
    if (table is None) != (target is None):
        raise InputError("A table and a target go together.")
    source = TableSource()
    if table is not None and target is not None:
        name = "table"
        if isinstance(table, str | os.PathLike):
            table = TableFile(table, decimal=decimal, encoding=encoding, sheet=sheet)
        if isinstance(table, TableFile):
            check_distinct(Path(folder, "results.csv"), table.source)
            name = Path(name_of(table.source)).name.partition(".")[0]
        with in_memory(table) as content:
            rows = Frame(content).to_pandas()
        # A stored result is used again only for a table with the same dtypes and cells.
        identity = repr(list(rows.dtypes.items())).encode(), rows.to_csv(index=False).encode()
        source = TableSource(name, Data.of(name, rows, *identity), target, False)
    xgboost_model(source.load())  # A bad table or a missing extra is refused before any work.

    tasks, seeds = [], list(range(first, first + protocol.n_seeds))
    for seed, (cell, suited) in product(seeds, COMPARED.items()):
        if chosen := tuple(name for name in suited if name in names):
            tasks.append(Task(measure, (source, *cell, chosen, protocol.shares, seed)))
        if added:
            arguments = source, *cell, tuple(added), protocol.shares, seed
            tasks.append(Task(measure_added, arguments, reusable=False))
    settings = asdict(protocol) | {
        "table": source.data or source.name,
        "target": source.target,
        "models": MODELS,
        "seeds": seeds,
        "methods": names + [each.name for each in added],
    }
    runner = Runner(Path(folder).expanduser(), n_jobs, scheduler)
    results = runner.run("reproduce missing", tasks, settings)
    runner.save(poster_figure(results, source.name), "figure")
    return results


def measure(
    source: TableSource,
    when: str,
    model: str,
    names: Sequence[str],
    shares: Sequence[float],
    seed: int,
) -> Measurements:
    """The error of some built-in methods in one experiment, at each share of missing cells."""
    return [
        about | {"method": name, "rmse": test.error(METHODS[name](trained, test.X))}
        for about, trained, test in _cases(source, when, model, shares, seed)
        for name in names
    ]


def measure_added(
    source: TableSource,
    when: str,
    model: str,
    added: Sequence[Added],
    shares: Sequence[float],
    seed: int,
) -> Measurements:
    """Each method gets copies, so that it cannot change what the next one sees."""
    rows, last, predictors = [], None, []
    for about, trained, test in _cases(source, when, model, shares, seed):
        if trained is not last:
            problem = MissingProblem(trained.model, trained.train.X, trained.train.y, seed)
            last, predictors = trained, [each.predictor(deepcopy(problem)) for each in added]
        for each, predict in zip(added, predictors, strict=True):
            predicted = each.checked(predict(test.X.copy()), test.y.shape)
            rows.append(about | {"method": each.name, "rmse": test.error(predicted)})
    return rows


def _cases(
    source: TableSource, when: str, model: str, shares: Sequence[float], seed: int
) -> Iterator[tuple[dict[str, Any], Trained, Dataset]]:
    """For each share of missing cells: its labels, the trained model, and test rows with gaps."""
    train, test = source.load().split(seeded(seed))
    trained = Trained(train, seed, MODELS[model])
    for share in shares:
        remove = at_random(share)
        if when == BOTH:
            gappy = replace(train, X=remove(train.X, seeded(seed, share, "train")))
            trained = Trained(gappy, seed, MODELS[model])
        about = {"missing_at": when, "model": model, "share": share, "seed": seed}
        yield about, trained, replace(test, X=remove(test.X, seeded(seed, share)))
