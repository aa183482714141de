"""The figures of `hiddenwood reproduce causal`."""

import math
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from hiddenwood_adapters.causal.learners.control_exp import examples_needed
from hiddenwood_adapters.causal.structure import Structure
from hiddenwood_adapters.figures import PALETTE, new_figure, tidy
from hiddenwood_experiments.runner import Runner

_DELTA = 0.05


def save_figures(results: pd.DataFrame, structure: Structure, gamma: float, runner: Runner) -> None:
    if _with_curves(results):
        for place, (family, own) in enumerate(results.groupby("family", sort=False)):
            runner.save(learning_curves(own), (f"figure-{family}" if place else "figure"))
    runner.save(final_budget(results), "final-budget")
    runner.save(criterion(results, structure, gamma), "criterion")


def _look(method: str, methods: list[str]) -> dict[str, Any]:
    """One colour for a model; dashes where it is trained on experiments too."""
    models = list(dict.fromkeys(name.partition(" (")[0] for name in methods))
    colour = PALETTE[models.index(method.partition(" (")[0]) % len(PALETTE)]
    dashes = "--" if "Exp)" in method else "-"
    return {"color": colour, "linestyle": ":" if method == "Constant" else dashes}


def _label(results: pd.DataFrame, method: str) -> str:
    return f"{method}, {results[results.method == method].run.nunique()} runs"


def _with_curves(results: pd.DataFrame) -> list[str]:
    n_points = results.groupby("method", sort=False).examples.nunique()
    return list(n_points.index[n_points > 1])


def learning_curves(results: pd.DataFrame) -> Figure:
    """The paper's Figure 3, for one family of trees."""
    trees, methods = results.tree.unique(), _with_curves(results)
    across = min(3, len(trees))
    down = math.ceil(len(trees) / across)
    figure = new_figure(max(9, 4 * across), 2 + 3 * down)
    grid = figure.subplots(down, across, squeeze=False).ravel()
    for axes, tree in zip(grid, trees, strict=False):
        own = results[results.tree == tree]
        for method in methods:
            runs = own[own.method == method].groupby("examples")
            x, look = runs.answers.mean(), _look(method, methods)
            axes.plot(
                x,
                runs.error.mean(),
                label=_label(results, method),
                marker=".",
                markersize=4,
                linewidth=1.3,
                **look,
            )
            axes.fill_between(
                x,
                runs.error.quantile(0.1),
                runs.error.quantile(0.9),
                color=look["color"],
                alpha=0.1,
                linewidth=0,
            )
        top = own[own.examples > 0].groupby(["method", "examples"]).error.mean().max()
        axes.set(title=f"Tree {tree}", ylim=(-0.03 * top, 1.15 * top + 1e-9), xlim=(0, None))
        tidy(axes)
    for axes in grid[len(trees) :]:
        axes.set_axis_off()
    figure.suptitle(
        f"L1 error against distinct experiments plus examples: {results.family.iloc[0]} "
        "trees\nMeans over runs, with bands from the 10th to the 90th percentile"
    )
    figure.supylabel("L1 error")
    for axes in grid[-across:]:
        axes.set_xlabel("distinct experiments plus examples")
    figure.legend(
        *grid[0].get_legend_handles_labels(), loc="outside lower center", ncols=3, frameon=False
    )
    return figure


def final_errors(results: pd.DataFrame) -> pd.DataFrame:
    """Each method at the largest number of examples, averaged over trees and runs."""
    final = results[results.examples == results.examples.max()].groupby(
        ["family", "method"], sort=False
    )
    return final.agg(
        runs=("run", "nunique"), answers=("answers", "mean"), error=("error", "mean")
    ).reset_index()


def final_budget(results: pd.DataFrame) -> Figure:
    final, families = results[results.examples == results.examples.max()], results.family.unique()
    figure = new_figure(2 + 5 * len(families), 5)
    for axes, family in zip(
        figure.subplots(1, len(families), squeeze=False)[0], families, strict=True
    ):
        own = final[final.family == family]
        by_tree = own.pivot_table("error", "method", "tree")
        by_tree = by_tree.loc[by_tree.mean(axis=1).sort_values(ascending=False).index]
        labels = [_label(own, method) for method in by_tree.index]
        axes.barh(labels, by_tree.mean(axis=1), color="#B8D8EE")
        axes.plot(by_tree.to_numpy(), np.arange(len(labels)), ".", color=PALETTE[2], markersize=4)
        axes.set(title=f"{family} trees", xlabel="L1 error (bar: mean; dots: trees)")
        tidy(axes)
    figure.suptitle(f"Every method at {final.examples.max()} examples")
    return figure


def criterion(results: pd.DataFrame, structure: Structure, gamma: float) -> Figure:
    """The share of settings off by more than γ, beside what the paper's bound promises."""
    figure = new_figure(9, 4.5)
    axes, lead = figure.subplots(), results.method.iloc[0]
    own = results[(results.method == lead) & (results.examples > 0)]
    for colour, (family, runs) in zip(PALETTE, own.groupby("family"), strict=False):
        shares = runs.groupby("examples").share_off
        axes.plot(shares.mean(), marker="o", color=colour, label=f"{lead} on {family} trees: mean")
        axes.plot(
            shares.quantile(1 - _DELTA),
            linestyle="--",
            color=colour,
            label=f"the same: {1 - _DELTA:.0%} of runs are below",
        )
    epsilons = np.geomspace(0.01, 0.999, 40)
    needed = [examples_needed(structure, epsilon, _DELTA) for epsilon in epsilons]
    axes.plot(needed, epsilons, color="black", label=f"the paper's bound, δ = {_DELTA}")
    axes.set(
        xscale="log",
        xlabel="examples",
        ylabel=f"share of settings off by more than γ = {gamma}",
        title="The paper's criterion",
    )
    axes.legend(frameon=False, fontsize=9)
    tidy(axes)
    return figure
