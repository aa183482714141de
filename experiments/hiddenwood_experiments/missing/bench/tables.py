"""What the benchmarks on tables share: one measurement for each table and seed."""

from collections.abc import Callable, Iterable, Sequence
from functools import wraps
from typing import Any

import pandas as pd

from hiddenwood_experiments.missing.data import TableSource, chosen_tables
from hiddenwood_experiments.missing.methods import Trained
from hiddenwood_experiments.plan import Plan
from hiddenwood_experiments.runner import Measurements, Task, seeded

Measure = Callable[..., Measurements]


def on_a_split(measure: Measure) -> Measure:
    """Turn ``measure(trained, test, rng, *options)`` into a task of ``(table, seed, *options)``.

    `trained` is the standard model of the table's training rows, which is fitted when it is first
    used. Each row of the results gets the table's name and the seed.
    """

    @wraps(measure)
    def task(table: TableSource, seed: int, *options: Any) -> Measurements:
        rng = seeded(seed)
        train, test = table.load().split(rng)
        rows = measure(Trained(train, seed), test, rng, *options)
        return [{"table": table.name, "seed": seed} | row for row in rows]

    return task


def run_on_tables(
    plan: Plan,
    task: Measure,
    options: Callable[[Any], Iterable[tuple[Any, ...]]] = lambda _: [()],
    tables: Sequence[Any] = (),
) -> pd.DataFrame:
    """The results of a task for each table, each of that table's `options`, and each seed.

    By default the tables are all that the plan chooses.
    """
    tables = tables or chosen_tables(plan)
    cases = [(table, own) for table in tables for own in options(table)]
    tasks = [
        Task(task, (table, seed, *own)) for seed in range(plan.n_seeds) for table, own in cases
    ]
    return plan.run(tasks, tables)


def pivots(results: pd.DataFrame, titles: dict[str, str], across: str) -> dict[str, pd.DataFrame]:
    """For each measure in `titles`, its means: a row for each table, and a column by `across`."""
    return {
        title: results.pivot_table(measured, "table", across, sort=False).reset_index()
        for measured, title in titles.items()
    }
