"""The systems that the causal benchmarks learn: generated ones, and those in files."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from importlib import resources
from pathlib import Path

import numpy as np

import hiddenwood as hw
from hiddenwood_adapters.causal.settings import Codec
from hiddenwood_experiments.causal import fault_trees
from hiddenwood_experiments.causal.families import FAMILIES, System, formula, network_system
from hiddenwood_experiments.plan import Plan
from hiddenwood_experiments.runner import Data

_TOO_LARGE = ("munin", "link", "pigs", "diabetes")  # of pgmpy's networks
_GENERATORS: dict[str, Callable[[int, np.random.Generator], System]] = {
    **FAMILIES,
    "formula": formula,
    "k-of-n": fault_trees.k_of_n,
    "noisy-OR": fault_trees.noisy_or,
    "fault trees": fault_trees.fault_tree,
    **{f"with {odd}": partial(fault_trees.fault_tree, oddity=odd) for odd in fault_trees.ODDITIES},
}


@dataclass(frozen=True)
class Benchmarked:
    """Names a random family, a network file, or a structure file with all its outcomes."""

    name: str
    family: str = ""
    n_inputs: range = range(0)  # A generated system draws its number of inputs from these.
    file: Data | None = None
    target: str = ""
    deterministic: bool | None = None  # where the index says
    outcomes: Data | None = None

    def system(self, rng: np.random.Generator) -> System:
        if self.file is None:
            return _GENERATORS[self.family](int(rng.choice(self.n_inputs)), rng)
        if self.outcomes is None:
            return network_system(hw.read_network(self.file.content), self.target)
        structure = hw.read_structure(self.file.content)
        every, answers = Codec.of(structure).answered(self.outcomes.content)
        row_of = {tuple(setting): row for row, setting in enumerate(every.tolist())}
        return System(
            structure,
            lambda codes: answers[[row_of[tuple(c)] for c in codes.tolist()]],
            every=every,
        )


def generated(family: str, least: int, most: int = 0) -> Benchmarked:
    """A random family of systems, each with `least` inputs or any number from there to `most`."""
    return Benchmarked(family, family, range(least, max(least, most) + 1))


def sensitive(*sizes: int) -> list[Benchmarked]:
    return [replace(generated("sensitive", size), name=f"sensitive {size}") for size in sizes]


def networks(plan: Plan, part: str = "trees") -> list[Benchmarked]:
    return [
        Benchmarked(
            name,
            file=entry["file"],
            target=entry["target"],
            deterministic=entry.get("deterministic"),
        )
        for name, entry in plan.index(part).items()
    ]


def outcome_tables(plan: Plan) -> list[Benchmarked]:
    """Each NAME.structure.json among the trees, with the outcomes in NAME.csv."""
    folder, found = plan.folder("trees"), []
    for path in sorted(folder.glob("*.structure.json")) if folder else ():
        name = path.name.removesuffix(".structure.json")
        outcomes = Data.at(path.with_name(f"{name}.csv"))
        found.append(Benchmarked(name, file=Data.at(path), outcomes=outcomes))
    return found


def bundled_targets(*, quick: bool) -> Iterator[Benchmarked]:
    """Nodes of pgmpy's networks with 3 to 30 inputs, a hidden node, and up to 500 table rows."""
    paths = sorted(Path(str(resources.files("pgmpy"))).glob("utils/example_models/*.bif.gz"))
    for path in paths[:1] if quick else paths:
        if path.name.startswith(_TOO_LARGE):
            continue
        network = hw.read_network(path)
        for target in hw.survey(network).query("3 <= inputs <= 30 and hidden > 0").index:
            if hw.Structure.from_network(network, target).n_table_rows <= (60 if quick else 500):
                name = f"{path.name.partition('.')[0]} {target}"
                yield Benchmarked(name, file=Data.at(path), target=target)
