"""Systems whose inputs are ranges, beside varying one input at a time and beside boosting.

Each peer gets as many answers as WiringLearner had, its examples included.
"""

import time
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor

import hiddenwood as hw
from hiddenwood_experiments.causal import programs
from hiddenwood_experiments.causal.programs import Program
from hiddenwood_experiments.runner import Measurements, seeded

PART = "Inputs that are ranges"
_TEST_SETTINGS, _BESIDE_A_THRESHOLD = 20_000, 5
_EXACT = 1e-6  # A number that is further off counts as wrong.

# Each system, and the number of examples that the learner gets.
SYSTEMS: dict[str, tuple[Callable[[np.random.Generator], Program], int]] = {
    "NEWS2": (lambda _: programs.news2(), 0),
    "NEWS2 with both scales": (lambda _: programs.news2(both_scales=True), 0),
    "scorecard": (programs.scorecard, 0),
    "tariff": (programs.tariff, 0),
    "approval": (programs.approval, 300),
    "approval with a joint rule": (partial(programs.approval, n_conditions=2), 300),
    "rule engine": (programs.rule_engine, 0),
}


def summary(results: pd.DataFrame) -> pd.DataFrame:
    """For each system, our learner's costs and worst case, and the errors of each method."""
    ours = results[results.method == "WiringLearner"].groupby("work", sort=False)
    table = ours.agg(
        runs=("seed", "size"),
        refused=("refused", "sum"),
        warned=("warned", "sum"),
        experiments=("experiments", "mean"),
        most_experiments=("experiments", "max"),
        most_a_threshold=("experiments_a_threshold", "max"),
        worst_wrong=("wrong", "max"),
    )
    for measure_name in "wrong", "error":
        means = results.pivot_table(measure_name, "work", "method", sort=False)
        table = table.join(means.add_suffix(f": {measure_name}"))
    return table.rename(columns=lambda name: name.replace("_", " ")).reset_index()


def measure(name: str, seed: int) -> Measurements:
    rng, (make, n_examples) = seeded(name, seed), SYSTEMS[name]
    program = make(rng)
    about = {"part": PART, "work": name, "seed": seed}
    learner, start = hw.WiringLearner(program.structure, random_state=seed), time.perf_counter()
    try:
        with warnings.catch_warnings(action="ignore", category=hw.HiddenwoodWarning):
            learner.fit(program.answer, program.draw(n_examples, rng))
    except hw.InputError:
        return [about | {"method": "WiringLearner", "refused": 1, "warned": 0}]
    n_thresholds = sum(map(len, program.thresholds.values()))
    ours = {
        "experiments": learner.n_experiments_,
        "experiments_a_threshold": (learner.n_experiments_ - 100) / n_thresholds,
        "rounds": learner.n_rounds_,
        "seconds": time.perf_counter() - start,
        "refused": 0,
        "warned": int(bool(learner.caveats_)),
    }
    test, is_numeric = program.draw(_TEST_SETTINGS, rng), program.structure.is_numeric
    if is_numeric:
        beside = program.beside_thresholds(_BESIDE_A_THRESHOLD, rng)
        test = pd.concat([test, beside], ignore_index=True)
    truth = np.asarray(program.answer(test))

    def row(method: str, predicted: Any) -> dict[str, Any]:
        errors = np.abs(predicted - truth) if is_numeric else predicted != truth
        return about | {"method": method, "wrong": (errors > _EXACT).mean(), "error": errors.mean()}

    seen = program.draw(len(learner.log_), rng)
    return [
        row("WiringLearner", learner.predict(test)) | ours,
        row("One at a time", _one_at_a_time(program, seen, test)),
        row("Boosting", _boosted(program, seen, test, seed)),
    ]


def _one_at_a_time(program: Program, seen: pd.DataFrame, test: pd.DataFrame) -> Any:
    """The sum of each input's effect, from even sweeps through the first of the `seen` settings.

    The inputs with fewest values go first, and leave what they do not need to the others. An
    outcome that is a state counts as an indicator for each state.
    """
    structure, states = program.structure, program.states

    def answers(settings: pd.DataFrame) -> Any:
        given = np.asarray(program.answer(settings))[:, None]
        return given * 1.0 if structure.is_numeric else (given == np.array(states["y"])) * 1.0

    def n_values(name: str) -> float:
        own = states[name]
        return len(own) if isinstance(own, list) else (own.high - own.low) / (own.step or 1e-9)

    base, n_left = seen.iloc[[0]], len(seen)
    predicted = answers(base).repeat(len(test), axis=0)
    for n_done, name in enumerate(sorted(structure.inputs, key=n_values)):
        values = own = states[name]
        if isinstance(own, list):
            places = pd.Index(own).get_indexer(test[name])
        else:
            count = n_left // (len(structure.inputs) - n_done)
            values = np.unique(own.nearest(np.linspace(own.low, own.high, count)))
            places = np.searchsorted(values[1:] / 2 + values[:-1] / 2, test[name])
        n_left -= len(values) - 1
        sweep = base.iloc[[0] * len(values)].reset_index(drop=True).assign(**{name: values})
        predicted += (answers(sweep) - answers(base))[places]
    return predicted[:, 0] if structure.is_numeric else np.take(states["y"], predicted.argmax(1))


def _boosted(program: Program, seen: pd.DataFrame, test: pd.DataFrame, seed: int) -> Any:
    is_numeric = program.structure.is_numeric
    kind = HistGradientBoostingRegressor if is_numeric else HistGradientBoostingClassifier
    named = {
        n: pd.CategoricalDtype(program.states[n]) for n in seen if n not in program.structure.ranges
    }
    model = kind(min_samples_leaf=5, random_state=seed).fit(
        seen.astype(named), program.answer(seen)
    )
    return model.predict(test.astype(named))
