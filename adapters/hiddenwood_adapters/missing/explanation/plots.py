"""Figures of Shapley values: of all rows, and of one."""

import numpy as np
import pandas as pd
from matplotlib.cm import ScalarMappable
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.figure import Figure

from hiddenwood.arrays import Floats
from hiddenwood_adapters.figures import PALETTE, new_figure, short, tidy
from hiddenwood_adapters.formatting import cell_text

_RISE, _FALL, _GREY = PALETTE[1], PALETTE[2], PALETTE[-1]
_LOW_TO_HIGH = LinearSegmentedColormap.from_list("values", [_FALL, "#C9B8C4", _RISE])
# The columns of a summary, the bars of a waterfall, and the dots that stay legible on one page.
_MOST_COLUMNS, _MOST_STEPS, _MOST_POINTS = 20, 12, 2000


def summary_figure(values: Floats, data: pd.DataFrame, output: str) -> Figure:
    """A swarm for each column: a dot for each row that has it, coloured by its rank there."""
    shown = np.argsort(-np.abs(values).mean(axis=0), kind="stable")[:_MOST_COLUMNS]
    rows = np.unique(np.linspace(0, len(data) - 1, _MOST_POINTS).astype(int))
    figure = new_figure(8, 1.6 + 0.38 * len(shown))
    axes = figure.subplots()
    width = np.ptp(values[np.ix_(rows, shown)]) / 80 or 1.0
    for level, place in enumerate(shown):
        known = rows[data.iloc[rows, place].notna().to_numpy()]
        column, own = data.iloc[known, place], values[known, place]
        is_number = column.dtype.kind == "f"
        colours = _LOW_TO_HIGH((column.rank() - 0.5) / len(column)) if is_number else _GREY
        axes.scatter(own, level + _swarmed(own, width), 9, color=colours, linewidths=0)
    axes.axvline(0, color="black", linewidth=0.6)
    axes.set_yticks(range(len(shown)), map(short, data.columns[shown]))
    axes.set_ylim(len(shown) - 0.4, -0.6)
    axes.set_xlabel(f"change in {short(output, 60)}{_of_all(len(shown), data.shape[1])}")
    scale = figure.colorbar(ScalarMappable(cmap=_LOW_TO_HIGH), ax=axes, aspect=40, ticks=[0, 1])
    scale.set_ticklabels(["low", "high"])
    scale.set_label("the column's value", labelpad=-12)
    tidy(axes)
    return figure


def importance_figure(importance: pd.Series) -> Figure:
    """A bar for each column, the most important first."""
    shown = importance[:_MOST_COLUMNS]
    figure = new_figure(8, 1.2 + 0.32 * len(shown))
    axes = figure.subplots()
    axes.barh(range(len(shown)), shown, color=PALETTE[0])
    axes.set_yticks(range(len(shown)), map(short, shown.index))
    axes.invert_yaxis()
    axes.set_xlabel(f"mean change, summed over the outputs{_of_all(len(shown), len(importance))}")
    tidy(axes)
    return figure


def row_figure(
    values: Floats, errors: Floats, base: float, adjustment: float, row: pd.Series, output: str
) -> Figure:
    """A waterfall, from the base value at the top to the prediction at the bottom."""
    order = np.argsort(-np.abs(values), kind="stable")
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
        labels.append("adjusted for its gaps")
        sizes.append(adjustment)
    steps = np.array(sizes)
    levels, ends = np.arange(len(steps)), base + steps.cumsum()

    figure = new_figure(8, 1.5 + 0.36 * len(steps))
    axes = figure.subplots()
    axes.use_sticky_edges = False
    axes.barh(levels, steps, 0.62, ends - steps, color=np.where(steps > 0, _RISE, _FALL))
    axes.vlines(ends[:-1], levels[:-1] + 0.31, levels[1:] - 0.31, _GREY, linewidth=0.8)
    axes.axvline(base, color=_GREY, linestyle=":")
    axes.axvline(ends[-1], color="black", linewidth=0.8)
    axes.set_yticks(levels, labels)
    axes.invert_yaxis()
    amounts = [f"{'+' * int(step > 0)}{cell_text(float(step))}" for step in steps]
    for level, error in enumerate(errors[shown]):
        amounts[level] += f" ± {cell_text(float(f'{error:.2g}'))}" if error else ""
    beside = axes.secondary_yaxis("right")
    beside.set_yticks(levels, amounts)
    beside.tick_params(length=0)
    beside.spines["right"].set_visible(False)
    start, end = cell_text(float(base)), cell_text(float(ends[-1]))
    axes.set(title=f"From {start}, for an empty row, to {end}", xlabel=short(output, 60))
    tidy(axes)
    return figure


def _swarmed(values: Floats, width: float) -> Floats:
    """Offsets that spread the dots of each stretch of this width to either side of their line."""
    place = pd.Series(values).groupby(np.floor(values / width)).cumcount().to_numpy()
    offsets = (place + 1) // 2 * (-1) ** place
    return np.asarray(0.38 * offsets / max(np.abs(offsets).max(initial=0), 4))


def _of_all(n_shown: int, n_columns: int) -> str:
    return f" (the first {n_shown} of {n_columns} columns)" if n_shown < n_columns else ""
