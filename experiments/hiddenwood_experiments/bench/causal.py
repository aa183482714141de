"""Experiments and error of FrugalExp, beside ControlExp and passive learners given as many answers."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

import hiddenwood as hw
from hiddenwood.arrays import Floats, Ints
from hiddenwood.causal.tree import total_variation
from hiddenwood_adapters.learners.base import codec_of
from hiddenwood_adapters.learners.black_boxes import TableOracle
from hiddenwood_experiments.bench.plan import Plan
from hiddenwood_experiments.bench.summary import Summary
from hiddenwood_experiments.families import FAMILIES, System, network_system
from hiddenwood_experiments.runner import DataFile, Rows, Runner, Task, seeded

_TEST_SETTINGS = 2000
_TABLE_BUDGETS = {"uci_car": 150, "uci_nursery": 400}  # for other tables: twice the table rows


@dataclass(frozen=True)
class Work:
    """A family of random trees, a network file, or a structure file with a table of outcomes."""

    name: str
    n_examples: int
    family: str = ""
    n_inputs: int = 0  # 0: from 6 to 24
    file: DataFile | None = None
    target: str = ""
    table: DataFile | None = None
    decimals: int | None = None  # to which answers are rounded

    def pose(self, rng: np.random.Generator) -> tuple[System, int | None, Ints | None]:
        """The system, the budget of experiments, and every setting if there is a table of them."""
        if self.file is None:
            system = FAMILIES[self.family](self.n_inputs or int(rng.integers(6, 25)), rng).system
            budget = int(2.1 * self.n_inputs) or 3 * system.structure.wiring.table_rows
        elif self.table is None:
            system = network_system(hw.read_network(self.file.path), self.target)
            budget = 2 * system.structure.wiring.table_rows
        else:
            structure = hw.read_structure(self.file.path)
            codec = codec_of(structure)
            oracle = TableOracle(codec, hw.read_table(self.table.path, states=structure.states))
            system = System(structure, lambda settings: oracle(codec.decode(settings)))
            return (
                system,
                _TABLE_BUDGETS.get(self.name, 2 * structure.wiring.table_rows),
                oracle.settings,
            )
        return system, None if self.decimals else budget, None


def run(runner: Runner, plan: Plan) -> Summary:
    works = [
        Work(f"sensitive {n}", 20, "sensitive", n) for n in ((16,) if plan.quick else (16, 64, 256))
    ]
    works += [
        Work("multi-state", 50, "multi-state"),
        Work("sensitive 16, rounded", 20, "sensitive", 16, decimals=6),
    ]
    for name, entry in plan.index("trees").items():
        works.append(Work(name, 300, file=entry["file"], target=entry["target"]))
        if entry.get("deterministic") is False:
            works.append(
                Work(
                    f"{name}, rounded", 300, file=entry["file"], target=entry["target"], decimals=6
                )
            )
    for path in sorted(folder.glob("*.structure.json")) if (folder := plan.folder("trees")) else ():
        name = path.name.removesuffix(".structure.json")
        works.append(
            Work(name, 50, file=DataFile.at(path), table=DataFile.at(path.with_name(f"{name}.csv")))
        )
    chosen = plan.chosen(work.name for work in works)
    tasks = [
        Task(measure, (work, seed))
        for work in works
        if work.name in chosen
        for seed in range(plan.n_seeds)
    ]
    results = runner.run("bench causal", tasks, plan.record())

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


def measure(work: Work, seed: int) -> Rows:
    rng = seeded(work.name, seed)
    system, budget, every = work.pose(rng)
    structure, examples = system.structure, system.frame(system.draw(work.n_examples, rng))

    def oracle(settings: pd.DataFrame) -> Floats:
        answers = system.oracle(settings)
        return answers if work.decimals is None else answers.round(work.decimals)

    tolerance = 10.0 ** -(work.decimals or 12)
    frugal = hw.FrugalExp(
        structure, max_experiments=budget, tolerance=tolerance, random_state=seed
    ).fit(oracle, examples)
    test = (
        system.draw_unseen(_TEST_SETTINGS, system.codec.encode(frugal.log_), rng)
        if every is None
        else every
    )
    truth, settings = system.answer(test), system.frame(test)
    in_network = hw.DoOracle(frugal.network_, structure.target, structure.inputs)(settings)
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
        row("Random forest", _forest(system, passive, answers, test, seed), n_asked),
        row("Constant", answers.mean(axis=0), n_asked),
    ]
    if system.is_boolean:
        control = hw.ControlExp(structure, gamma=tolerance).fit(oracle, examples)
        rows.append(row("ControlExp", control.predict_proba(settings), control.n_experiments_))
    return rows


def _forest(system: System, settings: Ints, answers: Floats, test: Ints, seed: int) -> Floats:
    from sklearn.ensemble import RandomForestRegressor

    forest = RandomForestRegressor(random_state=seed).fit(system.one_hot(settings), answers)
    predicted: Floats = forest.predict(system.one_hot(test))
    is_deterministic = (answers.max(axis=1) == 1).all()
    return np.eye(answers.shape[1])[predicted.argmax(axis=1)] if is_deterministic else predicted
