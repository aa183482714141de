"""`analyze` on fault trees: against their published figures, and beside pgmpy's sampling."""

from typing import Any

import pandas as pd
from pgmpy.sampling import BayesianModelSampling

import hiddenwood as hw
from hiddenwood_experiments.causal.fault_trees import fault_tree
from hiddenwood_experiments.plan import Plan, Summary
from hiddenwood_experiments.runner import Measurements, Task, seeded
from hiddenwood_experiments.timing import seconds

_GENERATED, _INPUTS, _DRAWS = "generated", 60, 1000


def run(plan: Plan) -> Summary:
    entries = plan.index("fault-trees")
    tasks = [
        Task(published, (name, entries[name])) if name in entries else Task(generated, (0,))
        for name in plan.chosen([*entries, _GENERATED])
    ]
    return {"Fault trees": plan.run(tasks)}


def published(name: str, entry: dict[str, Any]) -> Measurements:
    [row] = _measure(name, hw.read_network(entry["file"].content), entry["target"])
    off = abs(row["probability"] / entry.get("probability", float("nan")) - 1)
    return [row | {"off by": off, "published sets": entry.get("minimal_cut_sets")}]


def generated(seed: int) -> Measurements:
    system = fault_tree(_INPUTS, seeded(_GENERATED, seed))
    return _measure(_GENERATED, system.network, system.structure.target)


def _measure(name: str, network: Any, target: str) -> Measurements:
    def whole() -> tuple[Any, pd.DataFrame, pd.DataFrame]:
        analysis = hw.analyze(network, target)
        analysis.best_setting(), analysis.gates()
        return analysis, analysis.importance(), analysis.cut_sets()

    def peer() -> object:
        # Its exact inference runs out of memory on some of the published trees.
        sampler = BayesianModelSampling(network)
        return sampler.forward_sample(_DRAWS, seed=0, show_progress=False, n_jobs=1)

    analysis, (own, other) = whole()[0], seconds(whole, peer, repeats=1)
    row = {"system": name, "inputs": len(analysis.priors), "probability": analysis.probability}
    return [row | {"cut sets": analysis.n_cut_sets, "seconds": own, "over sampling": own / other}]
