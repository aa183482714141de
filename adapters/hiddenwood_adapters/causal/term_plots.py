"""A formula's terms, each as a small step, line or bar plot."""

import textwrap
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from hiddenwood.causal.formula import Cases, Decision, Number, Product, Term
from hiddenwood_adapters.causal.formula_text import NamedFormula, stretches
from hiddenwood_adapters.figures import PALETTE, new_figure, short, tidy

_MOST_PANELS = 24  # More would not fit a page. The formula's text has them all.
_MOST_IN_A_LEGEND = 6
_COLOURS = (PALETTE[2], *PALETTE[:2], *PALETTE[3:])


@dataclass(frozen=True)
class Panel:
    """One small plot, which shows what one input contributes to the formula."""

    title: str
    input: int
    terms: list[tuple[str, Term]]  # each with the case in which it holds, if it is one of several


def panels_of(named: NamedFormula) -> list[Panel]:
    """A panel for each term. The cases of one input's term share a panel."""
    formula = named.formula
    parts = formula.score.terms if isinstance(formula, Decision) else [formula]
    return [panel for part in parts for panel in _panels(named, part, is_factor=False)]


def _panels(named: NamedFormula, number: Number, *, is_factor: bool) -> Iterator[Panel]:
    if isinstance(number, Term | Cases):
        terms = list(_in_cases(named, number, ()))
        for node in dict.fromkeys(term.input for _, term in terms):
            own = [(case, term) for case, term in terms if term.input == node]
            yield Panel(named.name(number, is_factor=is_factor), node, own)
    elif not named.is_bonus(number):
        for part in number.parts:
            yield from _panels(named, part, is_factor=isinstance(number, Product))


def _in_cases(
    named: NamedFormula, number: Number, conditions: tuple[str, ...]
) -> Iterator[tuple[str, Term]]:
    if isinstance(number, Term):
        yield ", ".join(conditions), number
    elif isinstance(number, Cases):
        for condition, part in named.cases(number):
            yield from _in_cases(named, part, (*conditions, condition))
    else:
        for part in number.parts:
            yield from _in_cases(named, part, conditions)


def draw_formula(named: NamedFormula) -> Figure:
    """A figure of the formula alone. Few terms get a narrow one, which a phone can show."""
    across = 2 if len(panels_of(named)) <= 6 else 3
    figure = new_figure(3.2 * across, height_of(named, across))
    draw_panels(figure, named, across)
    return figure


def height_of(named: NamedFormula, across: int) -> float:
    """The inches that `draw_panels` needs."""
    n_rows = -(-min(len(panels_of(named)), _MOST_PANELS) // across)
    return 0.3 + 0.17 * len(_heading(named, across)) + 1.9 * n_rows


def draw_panels(figure: Any, named: NamedFormula, across: int) -> None:
    """Fill a figure with the formula's first lines, and below them its panels."""
    panels = panels_of(named)[:_MOST_PANELS]
    grid = (
        figure.subplots(-(-len(panels) // across), across, squeeze=False).ravel() if panels else []
    )
    for axes in grid[len(panels) :]:
        axes.set_axis_off()
    for axes, panel in zip(grid, panels, strict=False):
        is_numeric = named.bands(panel.input) is not None
        (_draw_lines if is_numeric else _draw_bars)(axes, named, panel)
        axes.set_title(short(panel.title, 36), fontsize=10, loc="left")
        axes.set_xlabel(short(named.inputs[panel.input], 40), fontsize=9)
        axes.tick_params(labelsize=8)
        tidy(axes)
        if panel.terms[0][0] and len(panel.terms) <= _MOST_IN_A_LEGEND:
            axes.legend(fontsize=7, framealpha=0.7, edgecolor="none")
    figure.suptitle(
        "\n".join(_heading(named, across)), x=0.01, ha="left", fontsize=9, family="monospace"
    )


def _heading(named: NamedFormula, across: int) -> list[str]:
    """The first lines of the formula's text, which say how its terms combine."""
    first = str(named).split("\n\n")[0].split("\n")
    lines = [
        part
        for line in first
        for part in textwrap.wrap(line, 39 * across, subsequent_indent=" " * 8)
    ]
    return lines if len(lines) <= 12 else [*lines[:11], "    …"]


def _draw_lines(axes: Any, named: NamedFormula, panel: Panel) -> None:
    bands = named.bands(panel.input)
    assert bands is not None
    for place, (case, term) in enumerate(panel.terms):
        x: list[float] = []
        y: list[float] = []
        for each in stretches(term, bands):
            # The last stretch is held up to this one's start, so that a jump is drawn upright.
            x += [each.low[0]] * bool(y) + [each.low[0], each.high[0]]
            y += [*y[-1:], each.value, each.at(each.high[0])]
        style = {"color": _COLOURS[place % len(_COLOURS)], "linestyle": ("-", "--")[place % 2]}
        axes.plot(x, y, label=short(case, 40), linewidth=1.5, **style)
    axes.locator_params(nbins=4)
    # Where a rule on this input alone decides, its points do not count.
    for rule in named.formula.rules if isinstance(named.formula, Decision) else ():
        if list(rule.allowed) == [panel.input]:
            states = np.flatnonzero(rule.allowed[panel.input])
            low, high = bands.firsts[states[0]], bands.lasts[states[-1]]
            axes.axvspan(low, high, color="#DDDDDD", zorder=3, alpha=0.85)
            place = axes.get_xaxis_transform()
            axes.text(
                (low + high) / 2, 0.5, "rule", transform=place, fontsize=7, ha="center", zorder=4
            )


def _draw_bars(axes: Any, named: NamedFormula, panel: Panel) -> None:
    states, width = named.states[panel.input], 0.7 / len(panel.terms)
    places = np.arange(len(states))
    for place, (case, term) in enumerate(panel.terms):
        colour, starts = _COLOURS[place % len(_COLOURS)], places - 0.35 + place * width
        axes.bar(starts, term.values, width, align="edge", color=colour, label=short(case, 40))
    shown = places[:: -(-len(places) // 10)]
    axes.set_xticks(shown, [short(states[place], max(4, 36 // len(shown))) for place in shown])
