"""Figures of Shapley values: of all rows, and of one."""

import numpy as np
import pandas as pd
from matplotlib.cm import ScalarMappable
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.figure import Figure

from hiddenwood.arrays import Bools, Floats, Ints
from hiddenwood.errors import listing
from hiddenwood_adapters.figures import PALETTE, headline, new_figure, short, tidy
from hiddenwood_adapters.formatting import cell_text

_RISE, _FALL, _GREY = PALETTE[1], PALETTE[2], PALETTE[-1]
_LOW_TO_HIGH = LinearSegmentedColormap.from_list("values", [_FALL, "#C9B8C4", _RISE])
# The columns of a summary, the bars of a waterfall, and the dots that stay legible on one page.
_MOST_COLUMNS, _MOST_STEPS, _MOST_POINTS = 20, 12, 2000


def summary_figure(values: Floats, data: pd.DataFrame, output: str) -> Figure:
    """A beeswarm for each column, with a dot for each row, coloured by the rank of its value.

    A missing value gets a cross if its absence moves the prediction, and otherwise no mark.
    """
    is_averaged = data.isna().to_numpy() & (values == 0)
    shown, labels, footnote = _ranked_columns(np.abs(values).mean(axis=0), data, is_averaged)
    rows = np.unique(np.linspace(0, len(data) - 1, _MOST_POINTS).astype(int))
    figure = new_figure(8, 2.1 + 0.38 * len(shown))
    axes = figure.subplots()
    width = np.ptp(values[rows]) / 80 or 1.0
    for level, column in enumerate(shown):
        drawn = rows[~is_averaged[rows, column]]
        cells, x = data.iloc[drawn, column], values[drawn, column]
        y, is_known = level + _swarmed(x, width), cells.notna().to_numpy()
        known = cells[is_known]
        is_number = cells.dtype.kind == "f"
        colours = _LOW_TO_HIGH((known.rank() - 0.5) / len(known)) if is_number else _GREY
        axes.scatter(x[is_known], y[is_known], 12, color=colours, linewidths=0)
        axes.scatter(x[~is_known], y[~is_known], 12, "black", marker="x", linewidths=0.6)
    axes.axvline(0, color="black", linewidth=0.6)
    axes.set_yticks(range(len(shown)), labels)
    axes.set_ylim(max(len(shown), 1) - 0.4, -0.6)
    axes.set_xlabel(f"Shapley value: the change in {short(output, 50)}")
    scale = figure.colorbar(ScalarMappable(cmap=_LOW_TO_HIGH), ax=axes, aspect=40, ticks=[0, 1])
    scale.set_ticklabels(["low", "high"])
    scale.set_label("the column's value", labelpad=-12)
    legend = "Each dot is a row."
    if any(dtype.kind != "f" for dtype in data.dtypes.iloc[shown]):
        legend += " Categories are grey."
    if (data.isna().to_numpy() & ~is_averaged)[:, shown].any():
        legend += " A cross is a missing value whose absence is informative."
    headline(figure, _most_important(data.columns[shown]), f"{legend} {footnote}")
    tidy(axes)
    return figure


def importance_figure(values: Floats, data: pd.DataFrame) -> Figure:
    """A bar for each column, the most important first. `values` is (rows, columns, outputs)."""
    sizes = np.abs(values).sum(axis=2)
    importance = sizes.mean(axis=0)
    shown, labels, footnote = _ranked_columns(
        importance, data, data.isna().to_numpy() & (sizes == 0)
    )
    figure = new_figure(8, 1.7 + 0.32 * len(shown))
    axes = figure.subplots()
    axes.barh(range(len(shown)), importance[shown], color=PALETTE[0])
    axes.set_yticks(range(len(shown)), labels)
    axes.invert_yaxis()
    axes.set_xlabel("mean absolute Shapley value, summed over the outputs")
    headline(figure, _most_important(data.columns[shown]), footnote)
    tidy(axes)
    return figure


def row_figure(
    values: Floats, errors: Floats, base: float, adjustment: float, row: pd.Series, output: str
) -> Figure:
    """A waterfall, from the base value at the top to the prediction at the bottom."""
    is_averaged = row.isna().to_numpy() & (values == 0)
    order = np.argsort(-np.abs(values), kind="stable")
    order = order[~is_averaged[order]]
    # The smaller values share one bar, unless only one is left.
    shown, rest = np.split(order, [_MOST_STEPS if len(order) > _MOST_STEPS + 1 else len(order)])
    labels = [
        f"{short(name)} is missing"
        if pd.isna(cell)
        else f"{short(name)} = {short(cell_text(cell))}"
        for name, cell in row.iloc[shown].items()
    ]
    sizes = list(values[shown])
    if len(rest):
        labels.append(f"{len(rest)} other columns")
        sizes.append(values[rest].sum())
    if adjustment:
        labels.append("adjustment for missing values")
        sizes.append(adjustment)
    steps, totals = np.array(sizes), np.cumsum([base, *sizes])
    levels = np.arange(len(steps) + 2)  # The first is the base value, and the last the prediction.

    # All numbers are rounded alike, so that the largest step has three digits.
    largest = max(np.abs(steps).max(initial=0), 1e-3 * abs(base)) or 1
    decimals = 2 - int(np.floor(np.log10(largest)))

    def text(number: float, sign: str = "") -> str:
        rounded = f"{round(number, decimals):{sign}z,.{max(decimals, 0)}f}"
        return rounded.replace("-", "\N{MINUS SIGN}")

    start, end, amounts = text(base), text(totals[-1]), [text(step, "+") for step in steps]
    for at, error in enumerate(errors[shown].round(decimals)):
        amounts[at] += f" ± {text(error)}" if error else ""

    figure = new_figure(8, 2.3 + 0.34 * len(steps))
    axes = figure.subplots()
    axes.use_sticky_edges = False
    axes.barh(levels[1:-1], steps, 0.62, totals[:-1], color=np.where(steps > 0, _RISE, _FALL))
    axes.vlines(totals, levels[:-1], levels[1:], _GREY, linewidth=0.8, zorder=0.9)
    axes.plot(totals[[0, -1]], levels[[0, -1]], "D", color="black")
    axes.set_yticks(levels, ["base value", *labels, short(output)])
    axes.set_ylim(levels[-1] + 0.6, -0.6)
    beside = axes.secondary_yaxis("right")
    beside.set_yticks(levels, [start, *amounts, end])
    beside.tick_params(length=0)
    beside.spines["right"].set_visible(False)
    for ticks in (axes.get_yticklabels(), beside.get_yticklabels()):
        for label in (ticks[0], ticks[-1]):
            label.set_fontweight("bold")
    axes.set_xlabel(short(output, 60))
    axes.locator_params("x", nbins=5)
    footnote = "The base value is the expected prediction when no column is known. "
    verdict = f"This row's {short(output, 40)} is {end}, against a base value of {start}"
    headline(figure, verdict, footnote + _averaged_over("Missing", row.index[is_averaged]))
    tidy(axes)
    return figure


def _ranked_columns(
    importance: Floats, data: pd.DataFrame, is_averaged: Bools
) -> tuple[Ints, list[str], str]:
    """The columns to draw, most important first; their labels; and a footnote on the others.

    `is_averaged` (rows, columns) marks the missing values that get no credit.
    """
    is_absent = np.asarray(is_averaged.all(axis=0))
    order = np.argsort(-importance, kind="stable")
    shown, rest = np.split(order[~is_absent[order]], [_MOST_COLUMNS])
    labels = [
        short(name) + (f" ({max(share, 0.01):.0%} missing)" if share else "")
        for name, share in data.isna().mean().iloc[shown].items()
    ]
    footnote = f"{len(rest)} less important column(s) are left out. " if len(rest) else ""
    return shown, labels, footnote + _averaged_over("Missing in every row", data.columns[is_absent])


def _averaged_over(start: str, names: pd.Index) -> str:
    listed = listing([short(name) for name in names])
    return f"{start}, and so averaged over: {listed}." if len(names) else ""


def _most_important(ranked: pd.Index) -> str:
    if not len(ranked):
        return "No column has a value"
    return f"The column {short(ranked[0], 40)} moves the predictions most"


def _swarmed(values: Floats, width: float) -> Floats:
    """Offsets that spread the dots of each stretch of this width to either side of their line."""
    place = pd.Series(values).groupby(np.floor(values / width)).cumcount().to_numpy()
    offsets = (place + 1) // 2 * (-1) ** place
    return np.asarray(0.38 * offsets / max(np.abs(offsets).max(initial=0), 4))
