"""Figures of what missing values cost."""

from collections.abc import Collection

import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from hiddenwood_adapters.figures import PALETTE, headline, new_figure, short, tidy

_MOST_COLUMNS = 20


def error_figure(errors: pd.DataFrame, metric: str, main: Collection[str], verdict: str) -> Figure:
    """A curve for each method. The `main` ones are bold, and have a band of one standard error.

    `errors` has a `value` and its `standard_error` for each `method` and `share` of cells removed.
    """
    figure = new_figure(7, 4.8)
    axes = figure.subplots()
    for colour, (method, own) in zip(PALETTE, errors.groupby("method", sort=False), strict=False):
        (line,) = axes.plot(own.share, own.value, color=colour, label=method, linewidth=1)
        if method in main:
            line.set(linewidth=2.5, marker="o", zorder=3)
            low, high = own.value - own.standard_error, own.value + own.standard_error
            axes.fill_between(own.share, low, high, color=colour, alpha=0.13, linewidth=0)
    axes.set(ylabel=f"{metric} (lower is better)", xlabel="share of values removed at random")
    axes.xaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    axes.legend(frameon=False, fontsize=9, loc="upper left", bbox_to_anchor=(1, 1))
    headline(figure, verdict, "Bands are ± one standard error over the test rows.")
    tidy(axes)
    return figure


def damage_figure(damage: pd.DataFrame, metric: str) -> Figure:
    """`damage` has an `increase` and its `standard_error` for each `column` and `method`.

    The columns are sorted by the increase under the first method.
    """
    wide = damage.pivot_table(["increase", "standard_error"], "column", "method", sort=False)
    methods = list(wide["increase"])
    wide = wide.sort_values(("increase", methods[0]), ascending=False)[:_MOST_COLUMNS]
    figure = new_figure(7, 2 + (0.15 + 0.15 * len(methods)) * len(wide))
    axes = figure.subplots()
    height = 0.75 / len(methods)
    for at, (method, colour) in enumerate(zip(methods, PALETTE, strict=False)):
        levels = [row + height * (at - (len(methods) - 1) / 2) for row in range(len(wide))]
        style = {"color": colour, "label": method, "error_kw": {"linewidth": 0.8}}
        increases, errors = wide["increase", method], wide["standard_error", method]
        axes.barh(levels, increases, height, xerr=errors, **style)
    axes.axvline(0, color="black", linewidth=0.6)
    axes.set_yticks(range(len(wide)), map(short, wide.index))
    axes.invert_yaxis()
    axes.set_xlabel(f"increase in {metric} without the column")
    axes.legend(frameon=False, fontsize=9, loc="lower right")
    verdict = f"Losing {short(wide.index[0])} costs the most"
    if not (wide["increase"] > 2 * wide["standard_error"])[methods[0]].any():
        verdict = "Under expected prediction, no single column is clearly needed"
    headline(figure, verdict, "Whiskers are ± one paired standard error.")
    tidy(axes)
    return figure
