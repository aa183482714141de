"""Figures of error against the share of cells missing."""

from typing import Any

import pandas as pd
from matplotlib.figure import Figure

from hiddenwood_adapters.figures import PALETTE, new_figure, short, tidy


def _curves(axes: Any, results: pd.DataFrame, error: str, methods: list[str]) -> None:
    for method, own in results.groupby("method", sort=False):
        by_share = own.groupby("share")[error]
        colour = PALETTE[methods.index(method) % len(PALETTE)]
        mean, spread = by_share.mean(), by_share.sem().fillna(0)
        axes.plot(mean, marker=".", color=colour, label=method)
        axes.fill_between(
            mean.index, mean - spread, mean + spread, color=colour, alpha=0.15, linewidth=0
        )
    axes.set_xlabel("share of cells missing")
    axes.legend(frameon=False, fontsize=8)
    tidy(axes)


def _ours_first(results: pd.DataFrame) -> list[str]:
    return sorted(results.method.unique(), key=lambda method: method != "Expected")


def poster_figure(results: pd.DataFrame, name: str) -> Figure:
    panels = results.groupby(["missing_at", "model"], sort=False)
    across = results.model.nunique()
    figure = new_figure(5.5 * across, 0.5 + 4 * (len(panels) // across))
    grid = figure.subplots(len(panels) // across, across, squeeze=False).ravel()
    for axes, ((when, model), own) in zip(grid, panels, strict=True):
        _curves(axes, own, "rmse", _ours_first(results))
        axes.set(title=f"Missing at {when}: {model}", ylabel="RMSE")
    figure.suptitle(
        f"{short(name)}: means over {results.seed.nunique()} seeds, with one standard error"
    )
    return figure


def error_figure(results: pd.DataFrame, metric: str, title: str = "") -> Figure:
    figure = new_figure(8, 4.2)
    axes = figure.subplots()
    _curves(axes, results, "error", _ours_first(results))
    axes.set(ylabel=metric, title=title)
    return figure


def damage_figure(damage: pd.DataFrame, metric: str, whole: float, most: int = 20) -> Figure:
    """`damage` has the columns' names and then an error for each method, worst first."""
    shown = damage[:most][::-1]
    figure = new_figure(8, 1.4 + 0.36 * len(shown))
    axes = figure.subplots()
    for place, (method, colour) in enumerate(zip(shown.columns[1:], PALETTE, strict=False)):
        rows = [row + 0.2 - 0.4 * place for row in range(len(shown))]
        axes.barh(rows, shown[method], height=0.38, color=colour, label=method)
    axes.axvline(whole, color="black", linestyle=":", label="nothing missing")
    axes.set_yticks(range(len(shown)), map(short, shown.iloc[:, 0]))
    axes.set_xlabel(f"{metric} without the column")
    axes.legend(frameon=False, fontsize=8, loc="lower right")
    tidy(axes)
    return figure


def tradeoff_figure(results: pd.DataFrame) -> Figure:
    """Error against time, a panel for each table. Our points are labelled by their components."""
    tables = results.groupby("data", sort=False)
    figure = new_figure(1 + 4 * len(tables), 4)
    for axes, (name, own) in zip(
        figure.subplots(1, len(tables), squeeze=False)[0], tables, strict=True
    ):
        ours = own.method.str.startswith("Expected")
        axes.plot(
            own.ratio[ours],
            own.error[ours],
            marker="o",
            color=PALETTE[0],
            label="Expected, by components",
        )
        for method, ratio, error in own[ours][["method", "ratio", "error"]].itertuples(index=False):
            axes.annotate(
                method.split()[-1], (ratio, error), (3, 5), textcoords="offset points", fontsize=8
            )
        for colour, peer in zip(PALETTE[1:], own[~ours].itertuples(), strict=False):
            axes.plot(peer.ratio, peer.error, "s", color=colour, label=peer.method)
        axes.set(
            xscale="log", title=short(name), xlabel="time over XGBoost's own predict", ylabel="RMSE"
        )
        tidy(axes)
    figure.legend(
        *axes.get_legend_handles_labels(), loc="outside lower center", ncols=3, frameon=False
    )
    figure.suptitle("Accuracy against speed, with 30% of cells missing")
    return figure
