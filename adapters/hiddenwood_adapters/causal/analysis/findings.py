"""The main findings of an analysis, each as a sentence that can open a page or a printout.

A function raises `InputError` if the analysis refuses the question that its sentence answers.
"""

import math
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import pandas as pd

from hiddenwood.errors import InputError
from hiddenwood_adapters.causal.learned import ends_in

SPELLED_INPUTS = 12  # A longer setting or cut set would not read as a sentence.


def quantity(analysis: Any) -> str:
    """What the analysis is about, such as "mean yield" or "P(loaf = risen)"."""
    if ends_in(analysis.structure) is not None:
        return f"mean {analysis.target}"
    return f"P({analysis.target} = {analysis.state})"


def with_interval(value: float, low: float, high: float) -> str:
    """The value and its interval, to the digit that the interval's width makes worth reading.

    >>> with_interval(93.214, 88.27, 98.61)
    '93 (90% interval 88 to 99)'
    """
    if math.isinf(high - low):
        return f"{value:.3g}, but the trials do not bound it yet"
    width = high - low or abs(value) / 10 or 1
    digits = f",.{max(0, 1 - math.floor(math.log10(width)))}f"
    return f"{value:{digits}} (90% interval {low:{digits}} to {high:{digits}})"


def ranking(analysis: Any) -> pd.Series:
    """The inputs by falling importance: by criticality in a fault tree, and else by effect."""
    table = analysis.importance()
    with suppress(InputError):
        if "criticality" in table and analysis.n_cut_sets and table.criticality.notna().all():
            return table.criticality.round(12).sort_values(ascending=False, kind="stable")
    return table.iloc[:, 0]


def overall_value(analysis: Any) -> str:
    if analysis.mean is not None:
        return f"The mean of {analysis.target} is {analysis.mean:.6g}."
    return f"{quantity(analysis)} is {analysis.probability:.4g}."


def leading_input(analysis: Any) -> str:
    shares = ranking(analysis)
    name, share = shares.index[0], shares.iloc[0]
    if not share > 0:
        return ""
    if hasattr(analysis, "interval") and not analysis.importance().low.any():
        return "No input is known to matter yet."
    if shares.name == "criticality":
        return f"The most critical input is {name}, which accounts for {share:.0%} of that."
    return f"The most important input is {name}, which has a part in {share:.0%} of the variance."


def leading_cut_set(analysis: Any) -> str:
    sets = analysis.cut_sets(1)
    if sets.empty:
        return ""
    events = _spelled(sorted(map(str, sets.events[0])))
    if analysis.n_cut_sets == 1:
        return f"The only minimal cut set is {{{events}}}."
    leading = "smallest" if sets.probability.isna().any() else "likeliest"
    return f"The {leading} of {analysis.n_cut_sets:,} minimal cut sets is {{{events}}}."


def best_found(analysis: Any, fixed: Mapping[str, Any] | None = None) -> str:
    best = analysis.best_setting(fixed)
    value = f"{analysis.value_at(best):.6g}"
    if hasattr(analysis, "interval"):
        value = with_interval(analysis.value_at(best), *analysis.interval(best))
    setting = _spelled([f"{name} = {state}" for name, state in best.items()])
    held = f" with {_spelled([*map(str, fixed)])} held" if fixed else ""
    return f"The best setting found{held} is {setting}. There, {quantity(analysis)} is {value}."


def _spelled(parts: list[str]) -> str:
    n_more = len(parts) - SPELLED_INPUTS
    return ", ".join(parts[:SPELLED_INPUTS]) + f" and {n_more:,} more" * (n_more > 0)
