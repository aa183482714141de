"""The experiment of Tadepalli, Barrie and Russell (2019), with more baselines."""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from hiddenwood.arrays import Floats
from hiddenwood.causal.bayes_net import total_variation
from hiddenwood.causal.exact.answers import AnswerLog
from hiddenwood.errors import InputError, check_count
from hiddenwood_adapters.aliases import Network
from hiddenwood_adapters.causal.structure import Structure
from hiddenwood_adapters.files.atomic import PathLike
from hiddenwood_adapters.networks.files import read_network
from hiddenwood_adapters.networks.nodes import from_pgmpy
from hiddenwood_experiments.causal.figures import save_figures
from hiddenwood_experiments.causal.methods import METHODS, Method, Spent
from hiddenwood_experiments.causal.runs import N_TEST, Batch, Run, Source, make_run
from hiddenwood_experiments.runner import Data, Measurements, Runner, Task, seeded
from hiddenwood_experiments.user_methods import Added, choose_methods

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

    def tasks(self, source: Source, names: Sequence[str], added: Sequence[Added]) -> Iterator[Task]:
        usual_runs = self.n_runs if source.family == "paper" else self.n_costly_runs
        for n_examples in self.n_examples:
            for name in names:
                method = METHODS[name]
                n_runs = self.n_costly_runs if method.costly else usual_runs
                if not method.final_only or n_examples == self.n_examples[-1]:
                    yield Task(measure, (source, name, method, n_examples, n_runs))
            for each in added if n_examples else ():  # with no examples, there are no observations
                yield Task(measure_added, (source, each, n_examples, usual_runs), reusable=False)


QUICK = Protocol(n_trees=1, n_examples=(0, 4, 12), n_runs=2, n_costly_runs=2)


@dataclass(frozen=True)
class CausalProblem:
    """What a method added to `reproduce_causal` is given, once for each run.

    Attributes
    ----------
    structure : Structure
        The tree's wiring and states.
    oracle : callable
        From settings to probabilities, (rows, target states). Each distinct setting that it is
        asked counts as an answer used.
    examples : pandas.DataFrame
        The run's examples, for a method that chooses its own experiments.
    observations : pandas.DataFrame
        The paper's Obs, for one that does not: as many random settings as ControlExp had answers.
    random_state : int
        A seed for this run.
    """

    structure: Structure
    oracle: Callable[[Any], Floats]
    examples: pd.DataFrame
    observations: pd.DataFrame
    random_state: int


def reproduce_causal(
    folder: PathLike,
    *,
    methods: Sequence[str] | None = None,
    add: Mapping[str, Callable[[CausalProblem], Callable[[pd.DataFrame], Any]]] | None = None,
    network: Network | PathLike | None = None,
    target: str | None = None,
    quick: bool = False,
    random_state: int = 0,
    n_jobs: int | None = None,
    scheduler: str | None = None,
) -> pd.DataFrame:
    """Compare learners of causal trees, as ``hiddenwood reproduce causal`` does.

    Parameters
    ----------
    folder : path
        Gets the results, the figures and a record of the run. Run again with it to resume.
    methods : list of str, optional
        The built-in methods to run. The default, all of them, takes hours unless `quick`.
    add : mapping of name to function, optional
        Your own methods. Each takes a `CausalProblem`, and returns a function from settings to
        probabilities, (rows, target states). They are computed afresh on every call.
    network : pgmpy network or path, optional
        A network to learn, in place of random trees.
    target : str, optional
        The network's target. By default, its one node without children.
    quick : bool
        One tree of each family, and two runs.
    random_state : int
        Seeds the trees and everything else.
    n_jobs : int, optional
        Worker processes; -1 for one a core. Results do not depend on it.
    scheduler : str, optional
        The address of a Dask scheduler, whose workers then run the tasks.

    Returns
    -------
    pandas.DataFrame
        A row for each `family`, `tree`, `method`, number of `examples` and `run`. It holds the
        `answers` used, the mean `error`, and the share of settings off by over 0.01, `share_off`.
    """
    protocol, seed = QUICK if quick else Protocol(), check_count("random_state", random_state, 0)
    sources = protocol.sources(seed)
    if network is not None:
        name = Path(network).name if isinstance(network, str | os.PathLike) else "network"
        whole = read_network(network) if isinstance(network, str | os.PathLike) else network
        structure = Structure.from_network(whole, target)
        nodes = from_pgmpy(whole, structure.nodes)
        tables = [(key, n.states, n.parents, n.table.tolist()) for key, n in nodes.items()]
        data = Data.of(name, whole, repr(tables).encode())
        sources = [Source("network", 0, seed, data, structure.target)]
    elif target is not None:
        raise InputError("A target needs a network.")
    system = sources[0].system()
    usable = [name for name in METHODS if name != "ControlExp" or system.is_boolean]
    names, added = choose_methods(usable, methods, add)
    tasks = [task for source in sources for task in protocol.tasks(source, names, added)]
    settings = asdict(protocol) | {
        "seed": seed,
        "network": sources[0].network,
        "gamma": GAMMA,
        "n_test": N_TEST,
        "methods": names + [each.name for each in added],
    }
    runner = Runner(Path(folder).expanduser(), n_jobs, scheduler)
    results = runner.run("reproduce causal", tasks, settings)
    save_figures(results, system.structure, GAMMA, runner)
    return results


def measure(
    source: Source, name: str, method: Method, n_examples: int, n_runs: int
) -> Measurements:
    system = source.system()
    runs = [make_run(source, run, n_examples) for run in range(n_runs)]
    result = method.predict(Batch(system, runs, seeded(source, name, n_examples)))
    if not isinstance(result, Spent):
        result = Spent(result, [len(run.asked) for run in runs])
    truth = np.stack([system.answer(run.test) for run in runs])
    about = {"family": source.family, "tree": source.index + 1, "method": name}
    return [
        about
        | {
            "examples": n_examples,
            "run": run,
            "answers": result.n_answers[run],
            "error": errors.mean(),
            "share_off": (errors > GAMMA).mean(),
        }
        for run, errors in enumerate(total_variation(result.predicted, truth))
    ]


def measure_added(source: Source, added: Added, n_examples: int, n_runs: int) -> Measurements:
    return measure(source, added.name, Method(partial(_run_by_run, added)), n_examples, n_runs)


def _run_by_run(added: Added, batch: Batch) -> Spent:
    predicted, n_answers = zip(*(_one_run(added, batch, run) for run in batch.runs), strict=True)
    return Spent(np.stack(predicted), list(n_answers))


def _one_run(added: Added, batch: Batch, run: Run) -> tuple[Floats, int]:
    system, log = batch.system, AnswerLog(batch.wiring, batch.system.answer)
    problem = CausalProblem(
        system.structure,
        lambda settings: log.ask(system.codec.encode(settings), "search"),
        system.frame(run.examples),
        system.frame(run.observed),
        int(batch.rng.integers(2**31)),
    )
    predicted = added.predictor(problem)(system.frame(run.test))
    return added.checked(predicted, (len(run.test), batch.wiring.n_states[-1])), len(log.kinds)
