"""`decide`: its cost and agreement beside the best fixed order, and whether its stability is true.

The data folder's `test-costs` has `costs.csv`, with prices for some tables. Such a table is among
the usual ones, or lies beside that file with its class in the last column. Other tables get random
prices. A regressor decides whether a row is in the top quarter of the predictions.
"""

from typing import Any

import numpy as np
import pandas as pd

import hiddenwood as hw
from hiddenwood_adapters.missing.evaluation.dataset import Dataset, at_random
from hiddenwood_experiments.missing.bench.tables import run_on_tables
from hiddenwood_experiments.missing.data import TableSource, all_tables
from hiddenwood_experiments.missing.methods import Trained
from hiddenwood_experiments.plan import Plan, Summary
from hiddenwood_experiments.runner import Data, Measurements, seeded

_CONFIDENCE = 0.97
_CONFIDENCES = 0.9, _CONFIDENCE, 0.99  # of the curves, between which costs are interpolated
_SHARES = np.linspace(0.1, 0.9, 9)  # of cells missing, at which the stability is judged


def run(plan: Plan) -> Summary:
    tables, prices = all_tables(plan), pd.DataFrame({"table": []})
    if (folder := plan.folder("test-costs")) and (folder / "costs.csv").is_file():
        prices = hw.read_table(folder / "costs.csv")
        for name in sorted(set(prices.table) - set(tables)):
            file = folder / f"{name}.csv"
            tables[name] = TableSource(name, Data.at(file), hw.TableFile(file).columns[-1], True)

    def options(table: TableSource) -> list[tuple[Any, ...]]:
        return [(_panels(prices[prices.table == table.name]), 20 if plan.quick else 500)]

    chosen = [tables[name] for name in plan.chosen(tables)]
    results = run_on_tables(plan, measure, options, chosen)
    curves, fifths = results[results.policy.notna()], results[results.policy.isna()]
    # The seeds' rows are pooled, since a small table has too few in one split.
    sums = fifths.groupby(["table", "fifth"])[["rows", "stability", "stood"]].sum()
    errors = (sums.stood - sums.stability) / sums.rows
    return {
        f"At a confidence of {_CONFIDENCE}": curves.groupby("table").apply(_compared).reset_index(),
        "Share of decisions that stood, less their stability": errors.unstack().reset_index(),
        "Rows in each fifth of the stability": sums.rows.unstack().reset_index(),
    }


def _panels(prices: pd.DataFrame) -> list[tuple[tuple[str, ...], float]]:
    """Tests of one group share a set-up, and so form a panel that pays for it once."""
    if prices.empty:
        return []
    panels = []
    for _, tests in prices.groupby(prices.group.fillna(prices.column), sort=False):
        set_up = (tests.cost - tests.cost_after_another_of_group).max()
        panels.append(
            (tuple(tests.column), float(set_up + tests.cost_after_another_of_group.sum()))
        )
    return panels


def measure(
    table: TableSource, seed: int, panels: list[tuple[tuple[str, ...], float]], n_rows: int
) -> Measurements:
    data, rng = table.load(), seeded(seed)
    costs = dict(panels) or {(name,): rng.lognormal() for name in data.X}
    # A column without a price is derived from others, and would give them away for nothing.
    X = data.X[[name for panel in costs for name in panel]]
    is_graded = (
        bool(panels) and len(data.classes or ()) > 3
    )  # Any grade but the first is a disease.
    data = Dataset(X, 1 * (data.y > 0), [0, 1]) if is_graded else Dataset(X, data.y, data.classes)
    train, test = data.split(rng)
    model, whole = Trained(train, seed).expected, test.X[:n_rows]
    threshold = None if data.classes else float(np.quantile(model.predict(train.X), 0.75))

    curve = model.cost_curve(whole, threshold=threshold, costs=costs, confidences=_CONFIDENCES)
    commonest = max(curve.counts, key=curve.counts.__getitem__)
    rarer = {f"recall({name})": n for name, n in curve.counts.items() if name != commonest}
    recall = curve.table[list(rarer)].mul(rarer).sum(axis=1) / max(1, sum(rarer.values()))
    lines = curve.table[["policy", "confidence", "share", "agreement"]].assign(recall=recall)

    masked = pd.concat([at_random(share)(whole, rng) for share in _SHARES])
    # At so low a confidence, no time goes into planning.
    plan, full = (
        model.decide(rows, threshold=threshold, confidence=1e-9) for rows in (masked, whole)
    )
    plan["stood"] = plan.decision.to_numpy() == np.tile(full.decision, len(_SHARES))
    plan["fifth"] = (plan.stability * 5).clip(upper=4).astype(int) + 1
    fifths = (
        plan.assign(rows=1).groupby("fifth")[["rows", "stability", "stood"]].sum().reset_index()
    )
    found = [*lines.to_dict("records"), *fifths.to_dict("records")]
    return [{"table": table.name, "seed": seed} | row for row in found]


def _compared(curves: pd.DataFrame) -> pd.Series:
    """One table's figures, from the mean of its seeds' curves."""
    means = curves.groupby(["policy", "confidence"])[["share", "agreement", "recall"]].mean()
    ours, fixed = means.loc["decide"], means.loc["best fixed order"]
    agreement = min(ours.agreement[_CONFIDENCE], fixed.agreement.max())
    return pd.Series(
        {
            "share of the cost": ours.share[_CONFIDENCE],
            "agreement": ours.agreement[_CONFIDENCE],
            "recall of the rarer classes": ours.recall[_CONFIDENCE],
            "cost over the fixed order's": ours.share[_CONFIDENCE] / fixed.share[_CONFIDENCE],
            "the same at equal agreement": _cost_of(agreement, ours) / _cost_of(agreement, fixed),
        }
    )


def _cost_of(agreement: float, curve: pd.DataFrame) -> float:
    """The least share of the cost at which a curve reaches this agreement, between its points."""
    best_so_far = curve.assign(agreement=curve.agreement.cummax()).drop_duplicates("agreement")
    return float(np.interp(agreement, best_so_far.agreement, best_so_far.share))
