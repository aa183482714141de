"""Experiments and errors of the exact learners, beside ControlExp and passive learners.

The benchmark has several parts, which differ in their systems and in what the learner is told.
"""

import time
import warnings
from dataclasses import replace
from enum import StrEnum
from typing import Any

import numpy as np
import pandas as pd
from sklearn.ensemble import HistGradientBoostingRegressor, RandomForestRegressor
from sklearn.multioutput import MultiOutputRegressor

import hiddenwood as hw
from hiddenwood.arrays import Floats, Ints
from hiddenwood.causal.bayes_net import as_distributions, total_variation
from hiddenwood_experiments.causal.bench import systems, thresholds
from hiddenwood_experiments.causal.bench.systems import Benchmarked, generated, sensitive
from hiddenwood_experiments.causal.families import System
from hiddenwood_experiments.causal.fault_trees import ODDITIES, boundary_settings
from hiddenwood_experiments.plan import Plan, Summary
from hiddenwood_experiments.runner import Measurements, Task, seeded

_TEST_SETTINGS = 2000
_DECIMALS = 6  # of rounded answers
_TREES_A_SEED = 4  # Generated fault trees and programs vary much, so more of them are drawn.


class Part(StrEnum):
    """The parts of the benchmark, by the headings of their tables."""

    TREES = "Trees"
    ROUNDED = "Trees with rounded answers"
    BUNDLED = "Targets in pgmpy's networks"
    FAULTS = "Fault trees and wide gates"
    UNWIRED = "No wiring given"


def run(plan: Plan) -> Summary:
    works, tasks = _works(plan), []
    for name in plan.chosen([*works, "bundled", *thresholds.SYSTEMS]):
        if name in thresholds.SYSTEMS:
            seeds = range(plan.n_seeds * (1 if plan.quick else _TREES_A_SEED))
            tasks += [Task(thresholds.measure, (name, seed)) for seed in seeds]
            continue
        if name == "bundled":
            targets = systems.bundled_targets(quick=plan.quick)
            tasks += [Task(measure, (name, Part.BUNDLED, target, 0)) for target in targets]
            continue
        part, work = works[name]
        has_more = part == Part.FAULTS and work.family and not plan.quick
        seeds = range(plan.n_seeds * (_TREES_A_SEED if has_more else 1))
        tasks += [Task(measure, (name, part, work, seed)) for seed in seeds]
    return {
        str(part): (thresholds.summary if part == thresholds.PART else _summary)(rows)
        for part, rows in plan.run(tasks).groupby("part", sort=False)
    }


def _works(plan: Plan) -> dict[str, tuple[Part, Benchmarked]]:
    published = [*systems.networks(plan), *systems.outcome_tables(plan)]
    trees = sensitive(16) if plan.quick else sensitive(16, 64, 256)
    trees += [generated("multi-state", 6, 24), *published]
    noisy = [trees[0], *(work for work in published if work.deterministic is False)]
    has_faults = plan.data and (plan.data / "fault-trees").is_dir()
    faults = systems.networks(plan, "fault-trees") if has_faults else []
    faults += [generated("fault trees", 20, 60), generated("k-of-n", 18), generated("noisy-OR", 18)]
    faults += [generated(f"with {oddity}", 20, 40) for oddity in ODDITIES]
    unwired = sensitive(8) if plan.quick else sensitive(16, 32, 64)
    unwired += [generated("formula", 8), *published]
    return (
        {work.name: (Part.TREES, work) for work in trees}
        | {f"{work.name}, rounded": (Part.ROUNDED, work) for work in noisy}
        | {work.name: (Part.FAULTS, work) for work in faults}
        | {f"unwired {work.name}": (Part.UNWIRED, work) for work in unwired}
    )


def _summary(results: pd.DataFrame) -> pd.DataFrame:
    """For each work, our learner's means and worst cases, and then the mean error of each peer."""
    is_ours = results.refused.notna()
    ours = results[is_ours].dropna(axis=1, how="all").groupby("work", sort=False)
    counts = ours[["refused", "warned", "proved"]].sum().astype(int).assign(runs=ours.size())
    means = ours.mean(numeric_only=True).filter(["experiments", "rounds", "error", "same_wiring"])
    worst = ours.max(numeric_only=True).filter(regex="experiments|largest|seconds")
    peers = results[~is_ours].pivot_table("error", "work", "method", sort=False)
    table = counts.join([means, worst.add_prefix("worst "), peers])
    return table.rename(columns=lambda name: name.replace("_", " ")).reset_index()


def measure(name: str, part: Part, work: Benchmarked, seed: int) -> Measurements:
    rng = seeded(name, work.target, seed)
    system = truth = work.system(rng)
    if part == Part.BUNDLED:
        system = replace(system, usual=None)
    if part == Part.UNWIRED:
        system = truth.disguised(order := rng.permutation(truth.wiring.n_inputs))
    structure, tolerance = system.structure, 10.0**-_DECIMALS if part == Part.ROUNDED else 1e-12
    examples = system.frame(system.draw(_n_examples(part, work, system), rng))

    def oracle(settings: pd.DataFrame) -> Floats:
        answers = system.oracle(settings)
        return answers.round(_DECIMALS) if part == Part.ROUNDED else answers

    kind = hw.WiringLearner if part == Part.UNWIRED else hw.FrugalExp
    learner, start = kind(structure, tolerance=tolerance, random_state=seed), time.perf_counter()
    about = {"part": part, "work": name, "system": work.name, "seed": seed}
    try:
        with warnings.catch_warnings(action="ignore", category=hw.HiddenwoodWarning):
            learner.fit(oracle, examples)
    except hw.InputError:  # The wiring is right, so this counts against the learner.
        return [about | {"method": kind.__name__, "refused": 1, "warned": 0, "proved": 0}]
    found, seconds = learner.structure_, time.perf_counter() - start

    test = system.every
    if test is None:
        test = system.draw_unseen(_TEST_SETTINGS, system.codec.encode(learner.log_), rng)
    if part == Part.FAULTS:
        test = np.vstack([test, boundary_settings(system, _TEST_SETTINGS, rng)])
    answers, settings = system.answer(test), system.frame(test)

    def errors(predicted: Floats) -> Floats:
        """For a number, the errors are shares of its largest value."""
        if structure.is_numeric:
            return np.asarray(np.abs(predicted.ravel() - answers.ravel()) / np.abs(answers).max())
        return total_variation(as_distributions(predicted), answers)

    def row(method: str, predicted: Floats, **more: Any) -> dict[str, Any]:
        off = errors(predicted)
        return about | {"method": method, "error": off.mean(), "largest_error": off.max()} | more

    predicted = in_network = learner.predict(settings)
    if not structure.is_numeric:
        predicted = learner.predict_proba(settings)
        network = hw.DoOracle(learner.network_, found.target, inputs=found.inputs)
        in_network = network(settings[found.inputs])
    ours = row(
        kind.__name__,
        predicted,
        largest_in_network=errors(in_network).max(),
        experiments=learner.n_experiments_,
        experiments_a_row=learner.n_experiments_ / truth.wiring.table_rows,
        experiments_an_edge=learner.n_experiments_ / sum(map(len, truth.wiring.parents)),
        rounds=learner.n_rounds_,
        seconds=seconds,
        refused=0,
        warned=int(bool(learner.caveats_)),
        proved=int(learner.report_.proved_within is not None),
    )
    if part in (Part.BUNDLED, Part.FAULTS):
        return [ours]

    # The passive learners get as many answers, at random settings.
    seen = system.draw(len(learner.log_), rng)
    peers = _passive(system, seen, oracle(system.frame(seen)), test, seed)
    rows = [ours, *(row(method, predicted) for method, predicted in peers.items())]
    if part == Part.UNWIRED:
        numbers = order[[structure.inputs.index(name) for name in found.inputs]]
        groups = {frozenset(numbers[found.wiring.below[node]]) for node in found.wiring.gates}
        wanted = {frozenset(truth.wiring.below[node]) for node in truth.wiring.gates}
        ours["same_wiring"] = float(groups == wanted)
    elif system.is_boolean:
        control = hw.ControlExp(structure, gamma=tolerance).fit(oracle, examples)
        ours["experiments_of_ControlExp"] = control.n_experiments_
        rows.append(row("ControlExp", control.predict_proba(settings)))
    return rows


def _n_examples(part: Part, work: Benchmarked, system: System) -> int:
    """Uniform examples show little that a learner would not find, so there are fewer of them."""
    if part == Part.BUNDLED or system.usual is not None:
        return 300
    return 20 if work.family == "sensitive" and part != Part.UNWIRED else 50


def _passive(
    system: System, settings: Ints, answers: Floats, test: Ints, seed: int
) -> dict[str, Floats]:
    """Each passive learner's predictions at the `test` settings."""
    forest = RandomForestRegressor(random_state=seed)
    found = {"Random forest": system.regressed(forest, settings, answers.squeeze(), test)}
    if not system.structure.is_wired:
        boosting = MultiOutputRegressor(HistGradientBoostingRegressor(random_state=seed))
        return found | {"Boosting": system.regressed(boosting, settings, answers, test)}
    em = hw.LatentLearner(system.structure, n_restarts=4, max_iter=150, random_state=seed)
    em.fit(system.frame(settings), answers)
    return found | {
        "Pyro EM": em.predict_proba(system.frame(test)),
        "Constant": answers.mean(axis=0),
    }
