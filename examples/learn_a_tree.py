"""Learn the tables of a network file back from experiments on its outcome alone."""

from importlib import resources

import numpy as np
import pandas as pd

import hiddenwood as hw

with (resources.files("hiddenwood_adapters.cli") / "cellar.bif").open("rb") as file:
    network = hw.read_network(file)

structure = hw.Structure.from_network(network, "flood")  # wiring and states, but no tables
oracle = hw.DoOracle(network, "flood")

rng = np.random.default_rng(0)
settings = pd.DataFrame(
    {name: rng.choice(structure.states[name], 520) for name in structure.inputs}
)
examples, unseen = settings[:20], settings[20:]

learner = hw.FrugalExp(structure, random_state=0).fit(oracle, examples)
error = np.abs(learner.predict_proba(unseen) - oracle(unseen)).max()
print(f"{learner.n_experiments_} experiments in {learner.n_rounds_} rounds; error {error:.0e}")
assert error < 1e-9

hw.write_network(learner.network_, "learned.xdsl")
