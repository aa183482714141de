"""Experiments and error of FrugalExp, beside ControlExp and passive learners."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from sklearn.ensemble import RandomForestRegressor

import hiddenwood as hw
from hiddenwood.arrays import Floats
from hiddenwood.causal.bayes_net import total_variation
from hiddenwood_experiments.causal.bench import beyond_trees, unwired
from hiddenwood_experiments.causal.bench.systems import Benchmarked, networks, outcome_tables
from hiddenwood_experiments.causal.families import System
from hiddenwood_experiments.plan import Plan, Summary
from hiddenwood_experiments.runner import Measurements, Task, seeded

_TEST_SETTINGS = 2000
_TABLE_BUDGETS = {"uci_car": 150, "uci_nursery": 400}  # for other tables: twice the table rows
_DECIMALS = 6  # of rounded answers


def run(plan: Plan) -> Summary:
    sizes = (16,) if plan.quick else (16, 64, 256)
    works = [Benchmarked(f"sensitive {n}", "sensitive", n) for n in sizes]
    works += [Benchmarked("multi-state", "multi-state"), *networks(plan), *outcome_tables(plan)]
    noisy = [works[0], *(work for work in works if work.deterministic is False)]
    rounded = [replace(work, name=f"{work.name}, rounded") for work in noisy]
    chosen = plan.chosen(
        [*(work.name for work in works + rounded), *beyond_trees.names(plan), *unwired.works(plan)]
    )
    tasks = [
        Task(measure, (work, _DECIMALS if work in rounded else None, seed))
        for work in works + rounded
        if work.name in chosen
        for seed in range(plan.n_seeds)
    ]
    others = beyond_trees.tasks(plan, chosen) + unwired.tasks(plan, chosen)
    results = plan.run(tasks + others)
    beyond, untold = (
        results.work.isin(own) for own in (beyond_trees.names(plan), unwired.works(plan))
    )
    of_trees = _summary(results[~beyond & ~untold]) if tasks else {}
    return of_trees | beyond_trees.summary(results[beyond]) | unwired.summary(results[untold])


def _summary(results: pd.DataFrame) -> Summary:
    ours = (
        results[results.method == "FrugalExp"]
        .assign(used=lambda t: t.experiments / t.budget)
        .groupby("work", sort=False)
    )
    frugal = ours.agg(
        experiments=("experiments", "mean"),
        most_of_budget=("used", "max"),
        rounds=("rounds", "mean"),
        worst_mean=("error", "max"),
        largest=("largest_error", "max"),
        largest_in_network=("largest_in_network", "max"),
    )
    peers = results.pivot_table("error", "work", "method", sort=False)
    peers["ControlExp's experiments"] = (
        results[results.method == "ControlExp"].groupby("work").experiments.mean()
    )
    return {
        "FrugalExp": frugal.rename(columns=lambda name: name.replace("_", " ")).reset_index(),
        "Mean errors": peers.reset_index(),
    }


def _allowance(work: Benchmarked, system: System) -> tuple[int, int]:
    """The number of examples, and the budget of experiments."""
    rows = system.wiring.table_rows
    if work.n_inputs:
        return 20, int(2.1 * work.n_inputs)
    if work.family:
        return 50, 3 * rows
    return (50, _TABLE_BUDGETS.get(work.name, 2 * rows)) if work.outcomes else (300, 2 * rows)


def measure(work: Benchmarked, decimals: int | None, seed: int) -> Measurements:
    rng = seeded(work.name, seed)
    system = work.system(rng)
    n_examples, allowed = _allowance(work, system)
    budget = allowed if decimals is None else None
    structure, examples = system.structure, system.frame(system.draw(n_examples, rng))

    def oracle(settings: pd.DataFrame) -> Floats:
        answers = system.oracle(settings)
        return answers if decimals is None else answers.round(decimals)

    tolerance = 10.0 ** -(decimals or 12)
    frugal = hw.FrugalExp(
        structure, max_experiments=budget, tolerance=tolerance, random_state=seed
    ).fit(oracle, examples)
    test = system.every
    if test is None:
        test = system.draw_unseen(_TEST_SETTINGS, system.codec.encode(frugal.log_), rng)
    truth, settings = system.answer(test), system.frame(test)
    in_network = hw.DoOracle(frugal.network_, structure.target, inputs=structure.inputs)(settings)
    passive = system.draw(len(frugal.log_), rng)
    answers = oracle(system.frame(passive))

    def row(method: str, predicted: Floats, experiments: int, **more: Any) -> dict[str, Any]:
        errors = total_variation(predicted, truth)
        about = {"work": work.name, "seed": seed, "method": method, "experiments": experiments}
        return about | {"error": errors.mean(), "largest_error": errors.max()} | more

    n_asked, largest = frugal.n_experiments_, total_variation(in_network, truth).max()
    em = hw.LatentLearner(structure, n_restarts=4, max_iter=150, random_state=seed).fit(
        system.frame(passive), answers
    )
    forest = RandomForestRegressor(random_state=seed)
    rows = [
        row(
            "FrugalExp",
            frugal.predict_proba(settings),
            n_asked,
            budget=budget or np.nan,
            rounds=frugal.n_rounds_,
            largest_in_network=largest,
        ),
        row("Pyro EM", em.predict_proba(settings), n_asked),
        row("Random forest", system.regressed(forest, passive, answers, test), n_asked),
        row("Constant", answers.mean(axis=0), n_asked),
    ]
    if system.is_boolean:
        control = hw.ControlExp(structure, gamma=tolerance).fit(oracle, examples)
        rows.append(row("ControlExp", control.predict_proba(settings), control.n_experiments_))
    return rows
