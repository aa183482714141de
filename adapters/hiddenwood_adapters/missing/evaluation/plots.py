"""Figures of what gaps cost."""

from typing import Any

import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from hiddenwood_adapters.figures import PALETTE, new_figure, short, tidy

# The options of a legend that stands to the right of its axes.
_BESIDE: dict[str, Any] = {
    "frameon": False,
    "fontsize": 9,
    "loc": "upper left",
    "bbox_to_anchor": (1, 1),
}


def error_curves(axes: Any, results: pd.DataFrame, error: str, methods: list[str]) -> None:
    """Each method's mean `error` against the share of gaps. `methods` sets the colours."""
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


def ours_first(results: pd.DataFrame) -> list[str]:
    return sorted(results.method.unique(), key=lambda method: method != "Expected")


def error_figure(results: pd.DataFrame, metric: str, title: str) -> Figure:
    """`results` has a method, a share of cells removed and an error in each row."""
    figure = new_figure(8, 4.2)
    axes = figure.subplots()
    error_curves(axes, results, "error", ours_first(results))
    axes.set(ylabel=metric, title=title, xlabel="share of cells removed")
    axes.xaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    axes.legend(**_BESIDE)
    return figure


def damage_figure(damage: pd.DataFrame, metric: str, whole: float, most: int = 20) -> Figure:
    """`damage` has the columns' names and then an error for each method, worst first."""
    shown = damage[:most][::-1]
    figure = new_figure(8, 1.4 + 0.36 * len(shown))
    axes = figure.subplots()
    for place, (method, colour) in enumerate(zip(shown.columns[1:], PALETTE, strict=False)):
        rows = [row + 0.2 - 0.4 * place for row in range(len(shown))]
        axes.barh(rows, shown[method], height=0.38, color=colour, label=method)
    axes.axvline(whole, color="black", linestyle=":", label="with every column")
    axes.set_yticks(range(len(shown)), map(short, shown.iloc[:, 0]))
    axes.set_xlabel(f"{metric} without the column")
    axes.legend(**_BESIDE)
    tidy(axes)
    return figure
