"""Studies of numbers: their error, their intervals, their search, and their speed.

A measured table is a complete grid of settings, with the outcome in its last column.
"""

import time
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

import hiddenwood as hw
from hiddenwood.arrays import Floats, Ints
from hiddenwood.causal.diagnostics.wiring_tests import HINT
from hiddenwood_experiments.causal.families import sensitive_tree
from hiddenwood_experiments.causal.regressors import features, fitted, gaussian_process, peers
from hiddenwood_experiments.plan import Plan, Summary
from hiddenwood_experiments.runner import Data, Measurements, Task, seeded

_TEST_SETTINGS, _PLATE = 1000, 25
_SEARCH_TRIALS, _SEARCH_PLATE, _RANDOM_START = 50, 5, 10
_PROCESSES = ["GP, Matérn", "GP, smooth"]
# Each has its number of inputs, and takes (inputs, rows) with values from 0 to 1.
_FUNCTIONS: dict[str, tuple[int, Callable[[Floats], Floats]]] = {
    "Friedman": (
        8,
        lambda x: 2 * np.sin(np.pi * x[0] * x[1]) + 4 * (x[2] - 0.5) ** 2 + 2 * x[3] + x[4],
    ),
    "quadratic": (6, lambda x: x[0] * x[1] - [4, 2, 1, 1, 0, 0] @ (x - 0.4) ** 2),
    "waves": (3, lambda x: np.sin(2 * np.pi * x[0]) * (1 + 2 * x[2]) + 3 * np.sin(7 * x[1]) ** 2),
    "ridge": (5, lambda x: np.tanh([3, 3, -3, 1.5, 0] @ (x - 0.5))),
    "product": (5, lambda x: np.exp([3, 2, 1, -2, 0] @ x)),
    "step": (3, lambda x: 2 * (x[0] > 0.6) + x[1]),
}


def run(plan: Plan) -> Summary:
    folder = plan.folder("measured")
    files = {path.stem: Data.at(path) for path in sorted(folder.glob("*.csv"))} if folder else {}
    parts, seeds = plan.chosen(["error", "search", "ranges", "trees", "speed"]), range(plan.n_seeds)
    sizes, tasks = (20,) if plan.quick else (50, 100), []
    for name, file in files.items():
        tasks += [Task(on_table, (name, file, sizes, seed)) for seed in seeds if "error" in parts]
        tasks += [Task(search, (name, file, seed)) for seed in seeds if "search" in parts]
    if "ranges" in parts:
        tasks += [Task(on_ranges, (name, sizes[0], seed)) for name in _FUNCTIONS for seed in seeds]
    shape = (4, 40) if plan.quick else (16, 200)
    tasks += [Task(on_tree, (*shape, seed)) for seed in seeds if "trees" in parts]
    tasks += [Task(speed, (5, 30) if plan.quick else (20, 500))] if "speed" in parts else []
    results = dict(list(plan.run(tasks).groupby("part")))

    summary, by = {}, ["work", "trials"]
    if errors := [results[part] for part in ("error", "ranges", "trees") if part in results]:
        rows = pd.concat(errors)
        means = rows.pivot_table("error", by, "method", sort=False)
        ratios = means.div(means[_PROCESSES].min(axis=1), axis=0)
        summary["Error, over that of the better Gaussian process"] = ratios.reset_index()
        own = rows[rows.method.str.startswith("Study")].groupby([*by, "method"], sort=False)
        checks = ["coverage", "estimated_error", "coverage_of_mean", "alarms"]
        summary["Study"] = own[[*rows.columns.intersection(checks)]].mean().reset_index()
    if "search" in results:
        best = results["search"].pivot_table("best", "work", "method", sort=False)
        summary["Highest outcome found"] = best.reset_index()
    if "speed" in results:
        summary["Speed"] = results["speed"][[*by, "seconds", "times_one_fit"]]
    return summary


class Grid:
    """A measured table as a system."""

    def __init__(self, file: Data) -> None:
        table = hw.read_table(file.content)
        self.settings, self.outcomes = table.iloc[:, :-1], table.iloc[:, -1].to_numpy(float)
        self.states = {name: sorted(set(own.tolist())) for name, own in self.settings.items()}
        self.structure = hw.Structure.unwired({**self.states, "y": float}, "y")
        self.features, self.owners = features(self.settings, self.states)
        self._index = pd.MultiIndex.from_frame(self.settings)

    def rows(self, settings: pd.DataFrame) -> Ints:
        return np.asarray(self._index.get_indexer(pd.MultiIndex.from_frame(settings)))

    def run_plate(self, study: hw.Study, n_trials: int) -> list[int]:
        plate = study.ask(n_trials)
        study.tell(plate, self.outcomes[rows := self.rows(plate)])
        return list(rows)


def on_table(name: str, file: Data, sizes: tuple[int, ...], seed: int) -> Measurements:
    grid, found = Grid(file), []
    order = seeded(name, seed).permutation(len(grid.outcomes))
    chosen, tried = hw.Study(grid.structure, random_state=seed), list[int]()
    for size in sizes:
        while len(tried) < size:
            tried += grid.run_plate(chosen, min(_PLATE, size - len(tried)))
        train, at_random = order[:size], hw.Study(grid.structure, random_state=seed)
        at_random.tell(grid.settings.iloc[train], grid.outcomes[train])
        # No method is tested on a setting that any has tried.
        test = order[~np.isin(order, [*train, *tried])][:_TEST_SETTINGS]
        settings, truth = grid.settings.iloc[test], grid.outcomes[test]
        rows = {
            "Study": _judged(at_random, settings, truth, truth),
            "Study, chosen": _judged(chosen, settings, truth, truth),
        }
        for method, model in peers(grid.owners, seed).items():
            fitted(model, grid.features[train], grid.outcomes[train])
            rows[method] = {"error": _rms(model.predict(grid.features[test]) - truth)}
        about = {"part": "error", "work": name, "trials": size, "seed": seed}
        found += [about | {"method": method} | row for method, row in rows.items()]
    return found


def on_ranges(name: str, n_trials: int, seed: int) -> Measurements:
    (n_inputs, function), rng = _FUNCTIONS[name], seeded(name, seed)
    rows = rng.random((n_trials + _TEST_SETTINGS, n_inputs))
    settings = pd.DataFrame(rows).add_prefix("x")
    structure = hw.Structure.unwired({**dict.fromkeys(settings, hw.Range(0, 1)), "y": float}, "y")
    found = _on_truth({"Study": structure}, settings, rows, function(rows.T), 0.1, seed)
    return [{"part": "ranges", "work": name} | row for row in found]


def on_tree(n_inputs: int, n_trials: int, seed: int) -> Measurements:
    """The outcome is the target's probability, with noise. The wrong wiring is shuffled."""
    rng = seeded("measured tree", seed)
    system = sensitive_tree(n_inputs, rng)
    codes = system.draw(n_trials + _TEST_SETTINGS, rng)
    inputs, parents = system.structure.inputs, system.structure.parents
    renamed = dict(zip(inputs, rng.permutation(inputs).tolist(), strict=True))
    wrong = {node: [renamed.get(each, each) for each in own] for node, own in parents.items()}
    structures = {
        "Study": hw.Structure.unwired({**dict.fromkeys(inputs, 2), "y": float}, "y"),
        "Study, wiring given": hw.Structure(parents, {"y": float}),
        "Study, wrong wiring": hw.Structure(wrong, {"y": float}),
    }
    found = _on_truth(structures, system.frame(codes), codes, system.answer(codes)[:, 1], 0.2, seed)
    return [{"part": "trees", "work": "sensitive trees"} | row for row in found]


def _on_truth(
    structures: dict[str, hw.Structure],
    settings: pd.DataFrame,
    as_numbers: Floats,
    truth: Floats,
    noise: float,
    seed: int,
) -> Measurements:
    """The last settings are the test. `noise` is in standard deviations of the `truth`."""
    truth = truth / truth.std()
    outcomes = truth + seeded("noise", seed).normal(0, noise, len(truth))
    train, test, rows = slice(-_TEST_SETTINGS), slice(-_TEST_SETTINGS, None), {}
    for method, structure in structures.items():
        study = hw.Study(structure, random_state=seed)
        study.tell(settings[train], outcomes[train])
        low, high = study.predict_interval(settings[test])
        rows[method] = _judged(study, settings[test], truth[test], outcomes[test]) | {
            "coverage_of_mean": ((low <= truth[test]) & (truth[test] <= high)).mean(),
            "alarms": float(study.status().wiring_p_value < HINT),
        }
    for method, model in peers(np.arange(settings.shape[1]), seed).items():
        predicted = fitted(model, as_numbers[train], outcomes[train]).predict(as_numbers[test])
        rows[method] = {"error": _rms(predicted - truth[test])}
    about = {"trials": len(truth) - _TEST_SETTINGS, "seed": seed}
    return [about | {"method": method} | row for method, row in rows.items()]


def _judged(study: hw.Study, settings: pd.DataFrame, truth: Floats, outcomes: Floats) -> Any:
    """The error, the coverage of the outcomes, and the estimated error over the real one."""
    predicted = study.predict(settings)
    low, high = study.predict_interval(settings, of="outcome")
    return {
        "error": _rms(predicted - truth),
        "coverage": ((low <= outcomes) & (outcomes <= high)).mean(),
        "estimated_error": study.status().error / _rms(predicted - outcomes),
    }


def search(name: str, file: Data, seed: int) -> Measurements:
    grid, rng = Grid(file), seeded(name, "search", seed)
    study, tried = hw.Study(grid.structure, goal="max", random_state=seed), list[int]()
    while len(tried) < _SEARCH_TRIALS:
        tried += grid.run_plate(study, _SEARCH_PLATE)
    at_random = rng.permutation(len(grid.outcomes))[:_SEARCH_TRIALS].tolist()
    searches: dict[str, Callable[[], list[int]]] = {
        "Study": lambda: tried,
        "GP, upper bound": lambda: _by_upper_bound(grid, at_random[:_RANDOM_START], seed),
        "Optuna TPE": lambda: _by_optuna(grid, seed),
        "Random": lambda: at_random,
    }
    about = {"part": "search", "work": name, "seed": seed}
    found = {method: rows() for method, rows in searches.items()}
    return [about | {"method": m, "best": grid.outcomes[r].max()} for m, r in found.items() if r]


def _by_upper_bound(grid: Grid, tried: list[int], seed: int) -> list[int]:
    while len(tried) < _SEARCH_TRIALS:
        model = gaussian_process(grid.owners, seed, nu=2.5, restarts=0)
        fitted(model, grid.features[tried], grid.outcomes[tried])
        means, deviations = model.predict(grid.features, return_std=True)
        bounds = means + 2 * deviations
        bounds[tried] = -np.inf
        tried = [*tried, *np.argsort(-bounds)[:_SEARCH_PLATE].tolist()]
    return tried


def _by_optuna(grid: Grid, seed: int) -> list[int]:
    """The rows that Optuna's TPE sampler tries, or none if Optuna is not installed."""
    try:
        import optuna
    except ImportError:
        return []
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    study = optuna.create_study(direction="maximize", sampler=optuna.samplers.TPESampler(seed=seed))
    choices: Any = {
        n: optuna.distributions.CategoricalDistribution(s) for n, s in grid.states.items()
    }
    tried: list[int] = []
    while len(tried) < _SEARCH_TRIALS:
        plate = [study.ask(choices) for _ in range(_SEARCH_PLATE)]
        rows = grid.rows(pd.DataFrame([trial.params for trial in plate])[list(grid.states)])
        for trial, row in zip(plate, rows, strict=True):
            study.tell(trial, grid.outcomes[row])
        tried += rows.tolist()
    return tried


def speed(n_inputs: int, n_trials: int) -> Measurements:
    """Time `ask(24)` without a wiring, on Friedman's function of five ranges among many."""
    rng, names = seeded("speed"), [f"x{number}" for number in range(n_inputs)]
    x = rng.random((n_trials, n_inputs)).round(3)
    outcomes = _FUNCTIONS["Friedman"][1](x.T) + rng.normal(0, 0.2, n_trials)
    structure = hw.Structure.unwired({**dict.fromkeys(names, hw.Range(0, 1)), "y": float}, "y")
    study = hw.Study(structure, goal="max")
    study.tell(pd.DataFrame(x, columns=names), outcomes)
    start = time.process_time()
    study.ask(24)
    own = time.process_time() - start
    fitted(gaussian_process(np.arange(n_inputs), 0, nu=2.5, restarts=0), x, outcomes)
    peer = time.process_time() - start - own
    about = {"part": "speed", "work": f"{n_inputs} ranges", "trials": n_trials}
    return [about | {"seconds": own, "times_one_fit": own / peer}]


def _rms(errors: Floats) -> float:
    return float(np.sqrt((errors**2).mean()))
