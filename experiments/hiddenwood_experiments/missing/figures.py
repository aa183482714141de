"""The figures of the reproduction and of the speed benchmark."""

from itertools import cycle

import pandas as pd
from matplotlib.figure import Figure

from hiddenwood_adapters.figures import PALETTE, new_figure, short, tidy


def poster_figure(results: pd.DataFrame, name: str) -> Figure:
    panels = results.groupby(["missing_at", "model"], sort=False)
    across = results.model.nunique()
    figure = new_figure(5.5 * across, 0.5 + 4 * (len(panels) // across))
    grid = figure.subplots(len(panels) // across, across, squeeze=False).ravel()
    ours_first = sorted(results.method.unique(), key=lambda method: method != "Expected")
    colours = dict(zip(ours_first, cycle(PALETTE)))
    for axes, ((when, model), panel) in zip(grid, panels, strict=True):
        for method, own in panel.groupby("method", sort=False):
            by_share, colour = own.groupby("share").rmse, colours[method]
            mean, error = by_share.mean(), by_share.sem().fillna(0)
            axes.plot(mean, marker=".", color=colour, label=method)
            axes.fill_between(
                mean.index, mean - error, mean + error, color=colour, alpha=0.15, lw=0
            )
        axes.set(
            title=f"Missing at {when}: {model}", xlabel="share of cells missing", ylabel="RMSE"
        )
        axes.legend(frameon=False, fontsize=8)
        tidy(axes)
    figure.suptitle(
        f"{short(name)}: means over {results.seed.nunique()} seeds, with one standard error"
    )
    return figure


def tradeoff_figure(results: pd.DataFrame) -> Figure:
    """Error against time, a panel for each table. Our points grow with their components."""
    tables = results.groupby("data", sort=False)
    figure = new_figure(1 + 4 * len(tables), 4)
    for axes, (name, own) in zip(
        figure.subplots(1, len(tables), squeeze=False)[0], tables, strict=True
    ):
        ours = own.method.str.startswith("Expected")
        axes.plot(own.ratio[ours], own.error[ours], color=PALETTE[0])
        # Neighbours can nearly coincide, so the legend names them, and not labels beside them.
        for place, point in enumerate(own[ours].itertuples()):
            style = {"color": PALETTE[0], "markerfacecolor": "none", "markersize": 3 + 2.5 * place}
            label = f"Expected, {point.method.split()[-1]} components"
            axes.plot(point.ratio, point.error, "o", label=label, **style)
        axes.margins(0.1)
        for colour, peer in zip(PALETTE[1:], own[~ours].itertuples(), strict=False):
            axes.plot(peer.ratio, peer.error, "s", color=colour, label=peer.method)
        axes.set(
            xscale="log", title=short(name), xlabel="time over XGBoost's own predict", ylabel="RMSE"
        )
        tidy(axes)
    figure.legend(
        *axes.get_legend_handles_labels(), loc="outside lower center", ncols=5, frameon=False
    )
    figure.suptitle("Accuracy against speed, with 30% of cells missing")
    return figure
