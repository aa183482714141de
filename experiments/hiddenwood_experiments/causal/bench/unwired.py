"""WiringLearner, told only shuffled and renamed inputs, beside boosting and a random forest."""

import time
import warnings
from typing import Any

import numpy as np
from sklearn.ensemble import HistGradientBoostingRegressor, RandomForestRegressor
from sklearn.multioutput import MultiOutputRegressor

import hiddenwood as hw
from hiddenwood.arrays import Floats, Ints
from hiddenwood.causal.bayes_net import as_distributions, total_variation
from hiddenwood.causal.model.settings import uniform_settings
from hiddenwood_adapters.causal.settings import Codec
from hiddenwood_experiments.causal.bench.systems import Benchmarked, networks, outcome_tables
from hiddenwood_experiments.causal.families import formula
from hiddenwood_experiments.plan import Plan, Summary
from hiddenwood_experiments.runner import Measurements, Task, seeded

_PREFIX, _FORMULA, _TEST_SETTINGS = "unwired ", Benchmarked("formula"), 2000


def works(plan: Plan) -> dict[str, Benchmarked]:
    sizes = (8,) if plan.quick else (16, 32, 64)
    every = [Benchmarked(f"sensitive {n}", "sensitive", n) for n in sizes]
    return {_PREFIX + w.name: w for w in (*every, _FORMULA, *networks(plan), *outcome_tables(plan))}


def tasks(plan: Plan, chosen: list[str]) -> list[Task]:
    own = [work for name, work in works(plan).items() if name in chosen]
    return [Task(measure, (work, seed)) for work in own for seed in range(plan.n_seeds)]


def measure(work: Benchmarked, seed: int) -> Measurements:
    rng = seeded(_PREFIX, work.name, seed)
    system = formula(8, rng) if work == _FORMULA else work.system(rng)
    true, order = system.structure, rng.permutation(system.wiring.n_inputs)
    states: dict[str, Any] = {f"v{at}": true.states[true.inputs[n]] for at, n in enumerate(order)}
    states["y"] = float if true.is_numeric else true.states[true.target]
    codec = Codec.of(hw.Structure.unwired(states, "y"))
    is_natural = system.usual is not None and set(system.wiring.n_states) == {2}

    def draw(n_rows: int) -> Ints:
        return (
            system.draw(n_rows, rng) if is_natural else uniform_settings(system.wiring, n_rows, rng)
        )

    examples, started = codec.decode(draw(300 if is_natural else 50)[:, order]), time.perf_counter()
    with warnings.catch_warnings(action="ignore", category=hw.HiddenwoodWarning):
        learner = hw.WiringLearner(states, "y", random_state=seed).fit(
            lambda settings: system.answer(codec.encode(settings)[:, np.argsort(order)]), examples
        )
    seconds, found = time.perf_counter() - started, learner.structure_
    test = draw(_TEST_SETTINGS) if system.every is None else system.every
    truth, settings = system.answer(test), codec.decode(test[:, order])
    if true.is_numeric:
        predicted = learner.predict(settings)[:, None]
    else:
        predicted = hw.DoOracle(learner.network_, "y")(settings[found.inputs])

    def error(own: Floats) -> float:
        if true.is_numeric:
            return float(np.abs(own - truth).max() / np.abs(truth).max())
        return float(total_variation(as_distributions(own), truth).mean())

    numbers = order[[int(name[1:]) for name in found.inputs]]
    groups = {frozenset(numbers[found.wiring.below[node]]) for node in found.wiring.gates}
    wanted = {frozenset(system.wiring.below[node]) for node in system.wiring.gates}
    row = {"work": _PREFIX + work.name, "seed": seed, "inputs": len(order), "seconds": seconds}
    row |= {"experiments": learner.n_experiments_, "rounds": learner.n_rounds_}
    row |= {"same wiring": float(groups == wanted), "error": error(predicted)}
    answers = system.answer(passive := draw(len(learner.log_)))
    boosting = MultiOutputRegressor(HistGradientBoostingRegressor(random_state=seed))
    row["boosting"] = error(system.regressed(boosting, passive, answers, test))
    forest = RandomForestRegressor(random_state=seed)
    row["forest"] = error(system.regressed(forest, passive, answers.squeeze(), test))
    return [row]


def summary(results: Any) -> Summary:
    if results.empty:
        return {}
    worst = dict.fromkeys(["inputs", "experiments", "rounds", "seconds", "error"], "max")
    means = dict.fromkeys(["same wiring", "boosting", "forest"], "mean")
    table = results.groupby("work", sort=False).agg(worst | means).reset_index()
    return {"No wiring given: the worst seed, and means": table}
