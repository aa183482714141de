"""FrugalExp beyond trees: pgmpy's networks, fault trees with shared events, and wide gates."""

import time
import warnings
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from importlib import resources
from typing import Any

import numpy as np
import pandas as pd

import hiddenwood as hw
from hiddenwood.causal.bayes_net import total_variation
from hiddenwood_experiments.causal import fault_trees
from hiddenwood_experiments.causal.families import System, network_system
from hiddenwood_experiments.plan import Plan, Summary
from hiddenwood_experiments.runner import Data, Measurements, Task, seeded

_BUNDLED = "bundled"
_MODELS = resources.files("pgmpy") / "utils" / "example_models"
_TOO_LARGE = ("munin", "link", "pigs", "diabetes")
_EXAMPLES, _TEST_SETTINGS, _WIDE = 300, 2000, 18
_TREES_A_SEED = 4


def _generated(rng: np.random.Generator, oddity: str | None = None) -> System:
    return fault_trees.fault_tree(int(rng.integers(20, 41 if oddity else 61)), rng, oddity)


_GENERATED: dict[str, Callable[[np.random.Generator], System]] = {
    "fault trees": _generated,
    **{f"with {each}": partial(_generated, oddity=each) for each in fault_trees.ODDITIES},
    "k-of-n": partial(fault_trees.k_of_n, _WIDE),
    "noisy-OR": partial(fault_trees.noisy_or, _WIDE),
}


def names(plan: Plan) -> list[str]:
    return [_BUNDLED, *_published(plan), *_GENERATED]


def tasks(plan: Plan, chosen: list[str]) -> list[Task]:
    """Each bundled target is learned once, whatever the number of seeds."""
    found = [Task(bundled, each) for each in _bundled_targets(plan)] if _BUNDLED in chosen else []
    for name, entry in _published(plan).items():
        seeds = range(plan.n_seeds if name in chosen else 0)
        found += [Task(published, (name, entry["file"], entry["target"], seed)) for seed in seeds]
    seeds = range(1 if plan.quick else _TREES_A_SEED * plan.n_seeds)
    return found + [Task(generated, (n, s)) for n in _GENERATED if n in chosen for s in seeds]


def _published(plan: Plan) -> dict[str, dict[str, Any]]:
    return plan.index("fault-trees") if plan.data and (plan.data / "fault-trees").is_dir() else {}


def _bundled_targets(plan: Plan) -> Iterator[tuple[str, str]]:
    """Nodes with 3 to 30 inputs, a hidden node, and at most 500 table rows."""
    files = sorted(each.name for each in _MODELS.iterdir() if each.name.endswith(".bif.gz"))
    for file in files[:1] if plan.quick else files:
        if not file.startswith(_TOO_LARGE):
            network = hw.read_network(str(_MODELS / file))
            most_rows = 60 if plan.quick else 500
            for target in hw.survey(network).query("3 <= inputs <= 30 and hidden > 0").index:
                if hw.Structure.from_network(network, target).n_table_rows <= most_rows:
                    yield file, target


def bundled(file: str, target: str) -> Measurements:
    system = replace(network_system(hw.read_network(str(_MODELS / file)), target), usual=None)
    return _measure(_BUNDLED, f"{file.partition('.')[0]} {target}", system, 0)


def published(name: str, file: Data, target: str, seed: int) -> Measurements:
    return _measure(name, name, network_system(hw.read_network(file.content), target), seed)


def generated(name: str, seed: int) -> Measurements:
    return _measure(name, name, _GENERATED[name](seeded(name, seed)), seed)


def _measure(work: str, name: str, system: System, seed: int) -> Measurements:
    structure, rng = system.structure, seeded(f"{name} settings", seed)
    examples, test = system.draw(_EXAMPLES, rng), system.draw(_TEST_SETTINGS, rng)
    if work != _BUNDLED:
        test = np.vstack([test, fault_trees.boundary_settings(system, _TEST_SETTINGS, rng)])
    row = {"work": work, "system": name, "seed": seed, "method": "FrugalExp"}
    learner, start = hw.FrugalExp(structure, random_state=seed), time.perf_counter()
    with warnings.catch_warnings(
        record=True, action="always", category=hw.HiddenwoodWarning
    ) as said:
        try:
            learner.fit(system.oracle, system.frame(examples))
        except hw.InputError:  # the wiring is right, so this counts against the learner
            return [row | {"refused": True, "seconds": time.perf_counter() - start}]
    seconds, truth, settings = time.perf_counter() - start, system.answer(test), system.frame(test)
    in_network = hw.DoOracle(learner.network_, structure.target, inputs=structure.inputs)
    own, fitted = (
        total_variation(each(settings), truth) for each in (learner.predict_proba, in_network)
    )
    return [
        row
        | {
            "refused": False,
            "experiments": learner.n_experiments_,
            "table_rows": float(structure.n_table_rows),
            "edges": sum(map(len, system.wiring.parents)),
            "rounds": learner.n_rounds_,
            "error": own.mean(),
            "largest_error": own.max(),
            "largest_in_network": fitted.max(),
            "proved": learner.report_.proved_within is not None,
            "warned": any(each.category is hw.HiddenwoodWarning for each in said or ()),
            "seconds": seconds,
        }
    ]


def summary(results: pd.DataFrame) -> Summary:
    tables, is_bundled = {}, results.work == _BUNDLED
    if len(own := results[is_bundled]):
        figures = {
            "targets": len(own),
            "refused": own.refused.eq(True).sum(),
            "mean error under 1e-4": (own.error <= 1e-4).mean(),
            "network within 1e-2": (own.largest_in_network <= 1e-2).mean(),
            "median experiments a row": (own.experiments / own.table_rows).median(),
            "most seconds": own.seconds.max(),
        }
        tables["Bundled targets"] = pd.DataFrame([figures])
    if len(own := results[~is_bundled]):
        wrong = own.largest_error > 1e-6
        own = own.assign(
            an_edge=own.experiments / own.edges,
            exact=own.largest_error <= 1e-6,
            refused=own.refused.eq(True),
            silent=wrong & ~own.warned.astype(bool),
        )
        table = own.groupby("work", sort=False).agg(
            runs=("seed", "size"),
            exact=("exact", "sum"),
            refused=("refused", "sum"),
            proved=("proved", "sum"),
            silently_wrong=("silent", "sum"),
            most_experiments=("experiments", "max"),
            most_an_edge=("an_edge", "max"),
            rounds=("rounds", "mean"),
            most_seconds=("seconds", "max"),
        )
        tables["Fault trees and wide gates"] = table.rename(
            columns=lambda c: c.replace("_", " ")
        ).reset_index()
    return tables
