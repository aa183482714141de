"""The systems that the causal benchmarks learn."""

from dataclasses import dataclass

import numpy as np

import hiddenwood as hw
from hiddenwood_adapters.causal.settings import Codec
from hiddenwood_experiments.causal.families import FAMILIES, System, network_system
from hiddenwood_experiments.plan import Plan
from hiddenwood_experiments.runner import Data


@dataclass(frozen=True)
class Benchmarked:
    """Names a family of random trees, a network file, or a structure file with all its outcomes."""

    name: str
    family: str = ""
    n_inputs: int = 0  # 0: from 6 to 24
    file: Data | None = None
    target: str = ""
    deterministic: bool | None = None  # where the index says
    outcomes: Data | None = None

    def system(self, rng: np.random.Generator) -> System:
        if self.file is None:
            return FAMILIES[self.family](self.n_inputs or int(rng.integers(6, 25)), rng)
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


def networks(plan: Plan) -> list[Benchmarked]:
    return [
        Benchmarked(
            name,
            file=entry["file"],
            target=entry["target"],
            deterministic=entry.get("deterministic"),
        )
        for name, entry in plan.index("trees").items()
    ]


def outcome_tables(plan: Plan) -> list[Benchmarked]:
    """Each NAME.structure.json among the trees, with the outcomes in NAME.csv."""
    folder, found = plan.folder("trees"), []
    for path in sorted(folder.glob("*.structure.json")) if folder else ():
        name = path.name.removesuffix(".structure.json")
        outcomes = Data.at(path.with_name(f"{name}.csv"))
        found.append(Benchmarked(name, file=Data.at(path), outcomes=outcomes))
    return found
