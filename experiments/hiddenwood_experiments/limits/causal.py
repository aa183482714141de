"""The cases of `bench limits` for causal systems. Each builds one, and returns a job on it."""

from itertools import combinations
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import hiddenwood as hw
from hiddenwood_adapters.aliases import Network
from hiddenwood_adapters.networks.nodes import Node, to_pgmpy
from hiddenwood_experiments.limits.files import Case, Job

_BOOLEAN = ["False", "True"]


def _names(count: int) -> list[str]:
    return [f"x{n}" for n in range(count)]


def _noisy_or_parents(size: int, _: Path) -> Job:
    inhibitions = np.linspace(0.5, 0.9, size)  # the chance that a parent that is on has no effect

    def oracle(settings: pd.DataFrame) -> Any:
        off = np.where(settings.to_numpy() == "1", inhibitions, 1).prod(axis=1)
        return np.column_stack([off, 1 - off])

    return lambda: hw.FrugalExp(hw.Structure({"y": _names(size)})).fit(oracle)


def _or_parents(size: int, _: Path) -> Job:
    def oracle(settings: pd.DataFrame) -> Any:
        return (settings.to_numpy() == "1").any(axis=1).astype(int)

    return lambda: hw.FrugalExp(hw.Structure({"y": _names(size)})).fit(oracle)


def _learned_entries(size: int, _: Path) -> Job:
    """Each row of the table takes an experiment."""
    structure = hw.Structure({"y": ["a", "b"]}, {"a": 512, "b": size // 1024})
    learner = hw.FrugalExp(structure)
    return lambda: learner.fit(lambda settings: (settings.a < settings.b).astype(int))


def _factor_entries(size: int, _: Path) -> Job:
    """Every two hidden nodes share a child, so that summing one out joins them all."""
    causes, table = _names(size), np.array([[0.9, 0.1], [0.2, 0.8]])
    nodes = {"in": Node(_BOOLEAN, [], table[:1])}
    nodes |= {name: Node(_BOOLEAN, ["in"], table) for name in causes}
    last = "in"
    for pair in combinations(causes, 2):
        name = "_".join(pair)
        nodes[name] = Node(_BOOLEAN, [last, *pair], table[[0, 1, 1, 0] * 2])
        last = name
    network = to_pgmpy(nodes)
    return lambda: hw.DoOracle(network, last)({"in": ["True"]})


def _fault_tree(n_inputs: int, n_ands: int) -> Network:
    """A balanced tree of ORs, with so many levels of ANDs at the top."""
    names = _names(n_inputs)
    nodes = {name: Node(_BOOLEAN, [], np.array([[1 - 1e-5, 1e-5]])) for name in names}
    while len(names) > 1:
        table = np.eye(2)[[0, 0, 0, 1] if len(names) <= 2**n_ands else [0, 1, 1, 1]]
        name = f"g{len(nodes)}" if len(names) > 2 else "top"
        nodes[name] = Node(_BOOLEAN, names[:2], table)
        names = [*names[2:], name]
    return to_pgmpy(nodes)


def _diagram_inputs(size: int, _: Path) -> Job:
    network = _fault_tree(size, 1)
    return lambda: hw.analyze(network, "top").cut_sets()


def _cut_sets(size: int, _: Path) -> Job:
    network = _fault_tree(256, 2)
    return lambda: hw.analyze(network, "top").cut_sets(limit=size)


def _unwired_states(size: int, _: Path) -> Job:
    """A sum of products of two inputs each."""
    states = {name: [1.0, 1.5] for name in _names(size // 2)} | {"y": float}

    def oracle(settings: pd.DataFrame) -> Any:
        values = settings.to_numpy(float)
        return values[:, ::2] * values[:, 1::2] @ np.linspace(1, 2, size // 4)

    return lambda: hw.WiringLearner(states, "y").fit(oracle)


def _told(structure: hw.Structure) -> hw.Study:
    """A study with one plate of random outcomes."""
    study = hw.Study(structure)
    study.tell(study.ask(96), np.random.default_rng(0).integers(2, size=96))
    return study


def _study_entries(size: int, _: Path) -> Job:
    structure = hw.Structure({"y": ["a", "b"]}, {"a": 50, "b": size // 50})
    return lambda: _told(structure).status(wanted_error=0.05)


def _asked(size: int, _: Path) -> Job:
    study = _told(hw.Structure({"y": ["h", "c"], "h": ["a", "b"]}))
    return lambda: study.ask(size)


def _measured_settings(size: int, _: Path) -> Job:
    rng, names = np.random.default_rng(0), _names(10)
    study = hw.Study(
        hw.Structure.unwired({**dict.fromkeys(names, hw.Range(0, 1)), "y": float}, "y")
    )
    x = rng.random((size, len(names)))
    outcomes = np.sin(6 * x[:, 0] * x[:, 1]) + x.sum(axis=1) + rng.normal(0, 0.3, size)
    return lambda: (study.tell(pd.DataFrame(x, columns=names), outcomes), study.ask(24))


CASES: dict[str, Case] = {
    "noisy-or parents": (_noisy_or_parents, 1000, 1001),
    "or parents": (_or_parents, 1000, 1001),
    "learned entries": (_learned_entries, 2**20, 2**20 + 1024),
    "factor entries": (_factor_entries, 25, 26),
    "diagram inputs": (_diagram_inputs, 10_000, 10_001),
    "cut sets": (_cut_sets, 1_000_000, 1_000_001),
    "unwired states": (_unwired_states, 600, 604),
    "study entries": (_study_entries, 5000, 5050),
    "measured settings": (_measured_settings, 5000, 5001),
    "trials asked": (_asked, 100_000, 100_001),
}
