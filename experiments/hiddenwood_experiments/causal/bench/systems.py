"""The systems that the causal benchmarks learn."""

from dataclasses import dataclass

import numpy as np

import hiddenwood as hw
from hiddenwood_adapters.causal.oracles.table import TableOracle
from hiddenwood_adapters.causal.settings import Codec
from hiddenwood_experiments.causal.families import FAMILIES, System, network_system
from hiddenwood_experiments.runner import DataFile


@dataclass(frozen=True)
class Benchmarked:
    """Names a family of random trees, a network file, or a structure file with all its outcomes."""

    name: str
    family: str = ""
    n_inputs: int = 0  # 0: from 6 to 24
    file: DataFile | None = None
    target: str = ""
    deterministic: bool | None = None  # where the index says
    outcomes: DataFile | None = None

    def system(self, rng: np.random.Generator) -> System:
        if self.file is None:
            return FAMILIES[self.family](self.n_inputs or int(rng.integers(6, 25)), rng).system
        if self.outcomes is None:
            return network_system(hw.read_network(self.file.path), self.target)
        structure = hw.read_structure(self.file.path)
        codec = Codec.of(structure)
        oracle = TableOracle(codec, hw.read_table(self.outcomes.path, states=structure.states))
        return System(structure, lambda codes: oracle(codec.decode(codes)), every=oracle.settings)
