"""The sections that a study's page shares with an analysis: best setting, effects and caveats."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from hiddenwood.errors import InputError
from hiddenwood_adapters.causal.analysis.findings import SPELLED_INPUTS, best_found, quantity
from hiddenwood_adapters.figures import PALETTE, new_figure, short, tidy
from hiddenwood_adapters.files.page import Section
from hiddenwood_adapters.formatting import with_decimals

_PANELS, _PAIRS, _STATES = 12, 10, 24  # Nobody would read more.


def best_setting(analysis: Any, fixed: Mapping[str, Any], *, is_in_lead: bool) -> list[Section]:
    """The sentence on the best setting, unless the lead has it, and a table if it is long."""
    try:
        text = "" if is_in_lead else best_found(analysis, fixed)
        best = analysis.best_setting(fixed)
    except InputError as error:
        return [Section("The best setting", str(error))]
    table = None
    if len(best) > SPELLED_INPUTS:
        table = pd.DataFrame(best.items(), columns=["input", "state"], dtype=object).map(str)
    return [Section("The best setting", text, table=table)] if text or table is not None else []


def caveats(analysis: Any) -> list[Section]:
    return [Section("Caveats", " ".join(analysis.caveats))] if analysis.caveats else []


def with_a_reminder(lead: str, analysis: Any) -> str:
    """A page's lead, which points to the caveats if there are any."""
    return f"{lead}\nMind the caveats at the end." if analysis.caveats else lead


def effects(analysis: Any) -> list[Section]:
    """The main effects of the inputs, and the interactions of pairs of them."""
    what, table, pairs = quantity(analysis), analysis.effects(), analysis.interactions()
    decimals = max(0, 2 - math.floor(math.log10(table.effect.abs().max() or 1)))
    listed = with_decimals(table.astype({"state": str}), decimals)
    sections = [
        Section(
            "Main effects",
            f"How far {what} moves from its average when one input is set, with 90% intervals. "
            "Beside each input's name is the share of the variance that it has a part in.",
            draw_effects(analysis, table),
        ),
        Section("As a table", table=listed, folded=True, closed=True),
    ]
    if len(pairs):
        text = (
            "The share of the variance that needs both inputs of a pair, with 90% intervals. Near "
            "0, their effects simply add."
        )
        sections.append(Section("Interactions", text, _pairs_figure(pairs.head(_PAIRS))))
    return sections


def draw_effects(analysis: Any, table: pd.DataFrame) -> Figure:
    """Draw the `table` of an analysis's main effects, with a panel for each leading input."""
    what, shares = quantity(analysis), analysis.importance()
    names = shares.index[:_PANELS]
    n_columns = min(2, len(names))
    n_rows = math.ceil(len(names) / n_columns)
    figure = new_figure(6.4, 0.3 + 2.1 * n_rows)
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
        title = f"{short(name, 16)}: {share:.0f}% ({low:.0f} to {high:.0f}%)"
        axes.set_title(title, fontsize=10, loc="left")
        tidy(axes)
    for axes in panels[len(names) :]:
        axes.set_visible(False)
    figure.supylabel(f"change in {short(what, 12 + 20 * n_rows)}", fontsize=10)
    return figure


def _pairs_figure(pairs: pd.DataFrame) -> Figure:
    figure, places = new_figure(6.4, 0.9 + 0.28 * len(pairs)), range(len(pairs))
    axes = figure.subplots()
    axes.hlines(places, 100 * pairs.low, 100 * pairs.high, color=PALETTE[2])
    axes.plot(100 * pairs.share, places, "o", color=PALETTE[2], clip_on=False)
    labels = [f"{short(one, 16)} × {short(other, 16)}" for one, other, *_ in pairs.to_numpy()]
    axes.set_yticks(places, labels)
    axes.set(xlabel="share of the variance (%)", xlim=(0, None), ylim=(len(pairs) - 0.4, -0.6))
    tidy(axes)
    return figure
