"""A page's parts on an analysis with intervals: the best setting, effects and interactions."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from hiddenwood.errors import InputError
from hiddenwood_adapters.causal.learned import ends_in
from hiddenwood_adapters.figures import PALETTE, new_figure, short, tidy
from hiddenwood_adapters.files.page import Section

_PANELS, _PAIRS, _STATES = 12, 10, 24  # Nobody would read more.


def quantity(analysis: Any) -> str:
    """What the analysis is about, such as "mean yield" or "P(loaf = risen)"."""
    if ends_in(analysis.structure) is not None:
        return f"mean {analysis.target}"
    return f"P({analysis.target} = {analysis.state})"


def with_interval(value: float, low: float, high: float) -> str:
    """The numbers, to the digit that the interval's width makes worth reading.

    >>> with_interval(93.214, 88.27, 98.61)
    '93 (88 to 99)'
    """
    width = high - low if 0 < high - low < math.inf else abs(value) / 10 or 1
    decimals = max(0, 1 - math.floor(math.log10(width)))
    return f"{value:,.{decimals}f} ({low:,.{decimals}f} to {high:,.{decimals}f})"


def best_setting(analysis: Any, fixed: Mapping[str, Any]) -> Section:
    try:
        best = analysis.best_setting(fixed)
    except InputError as error:
        return Section("The best setting", str(error))
    value = with_interval(analysis.value_at(best), *analysis.interval(best))
    text = (
        f"Of the settings that can be run, the best found has {quantity(analysis)} {value}. An "
        "input whose effect is uncertain may be better otherwise."
    )
    table = pd.DataFrame(best.items(), columns=["input", "state"], dtype=object).map(str)
    return Section("The best setting", text, table=table)


def effects(analysis: Any) -> list[Section]:
    """Those of single inputs and of pairs."""
    what, table, pairs = quantity(analysis), analysis.effects(), analysis.interactions()
    shares = analysis.importance()
    sections = [
        Section(
            "Effects",
            f"How far {what} moves from its average when one input is held. A title gives the "
            "share of the variance that its input has a part in. All intervals are at 90%.",
            _effects_figure(table, shares, what),
        ),
        Section("Every effect", table=table.astype({"state": str}), folded=True, closed=True),
    ]
    if len(pairs):
        text = (
            "The share of the variance that needs both inputs of a pair. Where it is near 0, their "
            "effects simply add."
        )
        sections.append(Section("Interactions", text, _pairs_figure(pairs.head(_PAIRS))))
    return sections


def _effects_figure(table: pd.DataFrame, shares: pd.DataFrame, what: str) -> Figure:
    names = shares.index[:_PANELS]
    n_columns = 2 if len(names) == 4 else min(3, len(names))
    n_rows = math.ceil(len(names) / n_columns)
    figure = new_figure(8, 0.3 + 2.3 * n_rows)
    panels = figure.subplots(n_rows, n_columns, sharey=True, squeeze=False).ravel()
    for axes, name in zip(panels, names, strict=False):
        own = table[table.input == name]
        axes.axhline(0, color="#888888", linewidth=0.8)
        if len(own) > 3 and not any(isinstance(state, str) for state in own.state):
            own = own.astype({"state": float}).sort_values("state")
            axes.fill_between(own.state, own.low, own.high, color=PALETTE[0], alpha=0.2, lw=0)
            axes.plot(own.state, own.effect, ".-", color=PALETTE[0])
            if 0 < 100 * own.state.min() <= own.state.max():
                axes.set_xscale("log")
        else:
            own = own.loc[own.effect.abs().nlargest(_STATES).index.sort_values()]
            places, labels = np.arange(len(own)), [short(state, 12) for state in own.state]
            axes.vlines(places, own.low, own.high, color=PALETTE[0])
            axes.plot(places, own.effect, "o", color=PALETTE[0], markersize=4)
            is_crowded = len(own) * max(map(len, labels)) > 28
            axes.set_xticks(places, labels, rotation=90 * is_crowded)
            axes.set_xlim(-0.6, len(own) - 0.4)
        share, low, high = 100 * shares.loc[name].iloc[[0, -2, -1]]
        title = f"{short(name, 16)}: {share:.0f}% ({low:.0f} to {high:.0f})"
        axes.set_title(title, fontsize=9, loc="left")
        axes.tick_params(labelsize=8)
        tidy(axes)
    for axes in panels[len(names) :]:
        axes.set_visible(False)
    figure.supylabel(f"change in {short(what, 12 + 20 * n_rows)}", fontsize=9)
    return figure


def _pairs_figure(pairs: pd.DataFrame) -> Figure:
    figure, places = new_figure(8, 0.9 + 0.28 * len(pairs)), range(len(pairs))
    axes = figure.subplots()
    axes.hlines(places, 100 * pairs.low, 100 * pairs.high, color=PALETTE[2])
    axes.plot(100 * pairs.share, places, "o", color=PALETTE[2], clip_on=False)
    labels = [f"{short(one, 22)} × {short(other, 22)}" for one, other, *_ in pairs.to_numpy()]
    axes.set_yticks(places, labels, fontsize=8)
    axes.set(xlabel="share of the variance, in %", xlim=(0, None), ylim=(len(pairs) - 0.4, -0.6))
    tidy(axes)
    return figure
