"""The experiment of Tadepalli, Barrie and Russell (2019), with more baselines."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass

import numpy as np
import pandas as pd

from hiddenwood.causal.tree import total_variation
from hiddenwood.errors import InputError, unknown_name
from hiddenwood_experiments.reproduce.causal_data import N_TEST, Batch, Source, make_run
from hiddenwood_experiments.reproduce.causal_methods import METHODS, Method, Spent
from hiddenwood_experiments.runner import Rows, Runner, Task, seeded

GAMMA = 0.01  # the paper's criterion counts the settings that are off by more


@dataclass(frozen=True)
class Protocol:
    n_trees: int = 9
    n_examples: tuple[int, ...] = tuple(range(0, 41, 4))
    n_runs: int = 40
    n_costly_runs: int = 10  # for costly methods, and for all on trees beyond the paper's
    families: tuple[str, ...] = ("paper", "sensitive")

    def sources(self, seed: int) -> list[Source]:
        return [Source(f, index, seed) for f in self.families for index in range(self.n_trees)]


QUICK = Protocol(n_trees=1, n_examples=(0, 4, 12), n_runs=2, n_costly_runs=2)


def compare(
    runner: Runner,
    protocol: Protocol,
    sources: Sequence[Source],
    methods: Sequence[str] | None = None,
) -> pd.DataFrame:
    """One row for each tree, method, number of examples and run."""
    usable = [name for name in METHODS if name != "ControlExp" or sources[0].system().is_boolean]
    for name in set(methods or ()) - set(usable):
        raise unknown_name("method for this tree", name, usable)
    methods, tasks = methods or usable, []
    for source in sources:
        for n_examples in protocol.n_examples:
            for name in methods:
                method = METHODS[name]
                fewer = method.costly or source.family != "paper"
                n_runs = protocol.n_costly_runs if fewer else protocol.n_runs
                if not method.final_only or n_examples == protocol.n_examples[-1]:
                    tasks.append(Task(measure, (source, name, method, n_examples, n_runs)))
    settings = asdict(protocol) | {
        "seed": sources[0].seed,
        "network": sources[0].network,
        "gamma": GAMMA,
        "n_test": N_TEST,
        "methods": methods,
    }
    return runner.run("reproduce causal", tasks, settings)


def measure(source: Source, name: str, method: Method, n_examples: int, n_runs: int) -> Rows:
    system = source.system()
    runs = [make_run(source, run, n_examples) for run in range(n_runs)]
    result = method.predict(Batch(system, runs, seeded(source, name, n_examples)))
    if not isinstance(result, Spent):
        result = Spent(result, [len(run.asked) for run in runs])
    truth = np.stack([system.answer(run.test) for run in runs])
    if result.predicted.shape != truth.shape:
        raise InputError(f"{name} predicted shape {result.predicted.shape}, not {truth.shape}.")
    return [
        {
            "family": source.family,
            "tree": source.index + 1,
            "method": name,
            "examples": n_examples,
            "run": run,
            "answers": result.n_answers[run],
            "error": errors.mean(),
            "share_off": (errors > GAMMA).mean(),
        }
        for run, errors in enumerate(total_variation(result.predicted, truth))
    ]
