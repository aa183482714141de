"""The two experiments of Khosravi, Vergari, Choi, Liang and Van den Broeck (2020).

The protocol is our own, so only the poster's qualitative claims can be compared.
"""

from dataclasses import asdict, dataclass
from functools import partial
from typing import Any

import pandas as pd

from hiddenwood.errors import InputError
from hiddenwood_experiments.missing.data import Dataset, TableSource, at_random
from hiddenwood_experiments.missing.methods import METHODS, Trained, xgboost_model
from hiddenwood_experiments.runner import Rows, Runner, Task, seeded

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


def compare(runner: Runner, protocol: Protocol, source: TableSource, seed: int) -> pd.DataFrame:
    """One row for each experiment, model, method, share and seed."""
    data = source.load()
    if data.classes is not None:
        raise InputError(
            f"This experiment is about regression, but {source.target!r} holds classes."
        )
    xgboost_model(data)  # so that a missing extra is named before any worker starts
    seeds = range(seed, seed + protocol.n_seeds)
    tasks = [
        Task(measure, (source, *cell, tuple(methods), protocol.shares, each))
        for each in seeds
        for cell, methods in COMPARED.items()
    ]
    about = {"table": source.file or source.name, "target": source.target, "models": MODELS}
    return runner.run("reproduce missing", tasks, asdict(protocol) | about | {"seeds": list(seeds)})


def measure(
    source: TableSource,
    when: str,
    model: str,
    methods: tuple[str, ...],
    shares: tuple[float, ...],
    seed: int,
) -> Rows:
    train, test = source.load().split(seeded(seed))
    make_model = partial(xgboost_model, **MODELS[model])
    trained, rows = Trained(train, make_model, seed), []
    for share in shares:
        remove = at_random(share)
        if when == BOTH:
            gappy = Dataset(remove(train.X, seeded(seed, share, "train")), train.y)
            trained = Trained(gappy, make_model, seed)
        trained.remover, X = remove, remove(test.X, seeded(seed, share))
        about = {"missing_at": when, "model": model, "share": share, "seed": seed}
        rows += [about | {"method": m, "rmse": test.error(METHODS[m](trained, X))} for m in methods]
    return rows
