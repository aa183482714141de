"""An analysis to look at: its picture and its page."""

import textwrap
from contextlib import suppress
from typing import Any

import pandas as pd
from matplotlib.figure import Figure

from hiddenwood.causal.analysis.named_gates import NamedGate
from hiddenwood.errors import InputError, listing
from hiddenwood_adapters.causal.analysis.answers import Answers
from hiddenwood_adapters.causal.formula_text import NamedFormula
from hiddenwood_adapters.causal.plots import draw_part, wiring_parts
from hiddenwood_adapters.causal.term_plots import draw_panels, height_of, panels_of
from hiddenwood_adapters.figures import PALETTE, new_figure, short, tidy
from hiddenwood_adapters.files.atomic import PathLike
from hiddenwood_adapters.files.page import Section, write_page
from hiddenwood_adapters.formatting import cell_text

# These keep a picture or a table to about one screen.
_BARS, _DRAWN_SETS, _LISTED_SETS = 20, 10, 25
_MOST_DRAWINGS, _DEEPEST_INDENT = 16, 12


def draw(analysis: Answers, *, with_cut_sets: bool) -> Figure:
    """A bar chart of the most important inputs, and one of the leading cut sets if it has any."""
    table, sets = analysis.importance(), pd.DataFrame()
    with suppress(InputError):
        sets = analysis.cut_sets(_DRAWN_SETS) if with_cut_sets else sets
    leading = table.head(_BARS)
    heights = [1 + 0.26 * len(leading), *([1 + 0.36 * len(sets)] if len(sets) else [])]
    figure = new_figure(8, 0.5 + sum(heights))
    figure.suptitle(_headline(analysis, 30))
    panels = figure.subplots(len(heights), height_ratios=heights, squeeze=False)[:, 0]
    errors, effect = leading.get("standard_error"), leading.columns[0].replace("_", " ")
    _bars(panels[0], map(short, leading.index), leading.iloc[:, 0], errors, PALETTE[2])
    panels[0].set_title(_some(len(leading), len(table), "inputs"), fontsize=10, loc="left")
    panels[0].set_xlabel(effect + ("" if errors is None else ", ± one standard error"))
    if len(sets):
        labels = (
            textwrap.fill(_members(each), 36, max_lines=2, placeholder=" …") for each in sets.events
        )
        measure = "order" if sets.probability.isna().any() else "probability"
        _bars(panels[1], labels, sets[measure], None, PALETTE[1])
        title = _some(len(sets), analysis.n_cut_sets, "minimal cut sets")
        panels[1].set_title(title, fontsize=10, loc="left")
        panels[1].set_xlabel(measure)
    return figure


def _bars(axes: Any, labels: Any, values: pd.Series, errors: pd.Series | None, colour: str) -> None:
    bars = axes.barh(range(len(values)), values.fillna(0), xerr=errors, color=colour, height=0.7)
    axes.bar_label(bars, [f"{value:.2g}" for value in values], padding=3, fontsize=8)
    axes.set_yticks(range(len(values)), list(labels), fontsize=8)
    axes.set_ylim(len(values) - 0.4, -0.6)
    axes.margins(x=0.12)
    axes.set_xlim(left=0)
    tidy(axes)
    axes.grid(axis="y", visible=False)


def write_report(
    analysis: Answers,
    gates: dict[int, NamedGate],
    formula: NamedFormula | None,
    text: str,
    fixed: dict[str, Any],
    path: PathLike,
) -> None:
    structure, priors = analysis.structure, analysis.priors
    lead = f"{_headline(analysis, 200)}."
    if len(priors) == len(structure.inputs):
        lead = f"{lead[:-1]}, when its {len(priors):,} inputs follow their priors."
    table = analysis.importance().dropna(axis=1, how="all")
    table = table.reset_index().set_axis(table.index)
    measures = "Total effect is the share of the outcome's variance that an input has a part in."
    if "structural_effect" in table:
        measures = (
            "Without priors, all settings count alike. Structural effect is the share of the "
            "outcome's variance over them that an input has a part in. Structural Birnbaum is the "
            "mean change in the probability when the input turns on."
        )
    if "birnbaum" in table:
        measures += (
            " With an input on and off, the probability P becomes P₁ and P₀. Birnbaum is P₁ − P₀, "
            "and criticality is that times the input's chance of being on, over P. Achievement "
            "worth is P₁ / P, and reduction worth P / P₀."
        )
    table.columns = [name.replace("_", " ") for name in table.columns]
    sections = [
        Section("What matters", measures, draw(analysis, with_cut_sets=False)),
        Section(
            "Every input", table=_labelled(table, analysis), folded=True, closed=len(table) > _BARS
        ),
        *_formula(text, formula),
        *_causes(analysis, fixed),
        *_wiring(analysis, gates),
        Section(
            "Priors",
            "The inputs are taken to be independent.",
            table=_labelled(_priors(analysis), analysis),
        ),
    ]
    lead = " ".join([lead, *analysis.caveats])  # working out the sections may have added some
    write_page(path, f"Analysis of {analysis.target}", lead, sections)


def _formula(text: str, formula: NamedFormula | None) -> list[Section]:
    """Its plots and its text. Gates of logic are shown with the wiring instead."""
    if not text:
        return []
    if formula is None or not panels_of(formula):
        return [Section("The formula", code=text)]
    figure = new_figure(9, height_of(formula, 3))
    draw_panels(figure, formula, 3)
    return [Section("The formula", figure=figure), Section("As text", code=text, folded=True)]


def _wiring(analysis: Answers, gates: dict[int, NamedGate]) -> list[Section]:
    """A drawing, and a list of the gates. A large wiring is drawn in parts, from the top down."""
    structure = analysis.structure
    parts = wiring_parts(structure.wiring)
    drawn = [
        draw_part(structure.wiring, part, structure.nodes, gates, analysis.labels)
        for part in parts[:_MOST_DRAWINGS]
    ]
    text = f"It is drawn in {len(parts)} parts." if len(parts) > 1 else ""
    text += f" The first {_MOST_DRAWINGS} are shown." * (len(parts) > _MOST_DRAWINGS)
    further = [
        Section(
            f"The causes of {structure.nodes[max(part)]}", figure=figure, folded=True, closed=True
        )
        for part, figure in zip(parts[1:], drawn[1:], strict=False)
    ]
    outline = _labelled(_outline(analysis), analysis)
    listed = Section(
        "The gates", "Each gate stands below the first one that it feeds.", table=outline
    )
    return [Section("The wiring", text, drawn[0]), *further, listed]


def _labelled(table: pd.DataFrame, analysis: Answers) -> pd.DataFrame:
    """The table with a column of labels, if any of the nodes in its index has one."""
    labels = analysis.labels
    if labels.keys() & set(table.index):
        table.insert(1, "label", [labels.get(name, "") for name in table.index])
    return table


def _causes(analysis: Answers, fixed: dict[str, Any]) -> list[Section]:
    """What brings the state about: its cut sets or, where there are none, the best setting."""
    try:
        sets = analysis.cut_sets(_LISTED_SETS)
    except InputError as error:
        return [_best_setting(analysis, fixed, str(error))]
    text = (
        f"{_some(len(sets), analysis.n_cut_sets, 'sets')}. The inputs of one bring the state about "
        "by being on together, and none can be spared."
    )
    table, labels = sets.assign(events=sets.events.map(_members)), analysis.labels
    if labels:
        in_words = (
            "; ".join(labels.get(n, str(n)) for n in sorted(each, key=str)) for each in sets.events
        )
        table.insert(1, "labels", list(in_words))
    by_order = analysis.cut_sets_by_order().rename("cut sets").reset_index()
    sections = [
        Section("Minimal cut sets", text, table=table),
        Section("Cut sets by order", "A set's order is its number of inputs.", table=by_order),
    ]
    return [*sections, _best_setting(analysis, fixed, "")] if fixed else sections


def _best_setting(analysis: Answers, fixed: dict[str, Any], remark: str) -> Section:
    try:
        best = analysis.best_setting(fixed)
    except InputError as error:
        return Section("The best setting", f"{error} {remark}")
    what = f"P({analysis.target} = {analysis.state})" if analysis.mean is None else analysis.target
    held = f" with {listing(fixed)} held" if fixed else ""
    text = f"At the best setting found{held}, {what} is {analysis.value_at(best):.6g}. {remark}"
    return Section(
        "The best setting", text, table=pd.DataFrame(best.items(), columns=["input", "state"])
    )


def _outline(analysis: Answers) -> pd.DataFrame:
    """The gates as an indented list, depth first from the target. A shared one is listed once."""
    words, parents = analysis.gates().to_dict(), analysis.structure.parents
    rows, stack = {}, [(analysis.target, 0)]
    while stack:
        node, depth = stack.pop()
        if node in words:
            indent = "│\N{NO-BREAK SPACE}\N{NO-BREAK SPACE}" * min(depth, _DEEPEST_INDENT)
            rows[node] = f"{indent}{node}", words.pop(node), parents[node]
            stack += [(parent, depth + 1) for parent in parents[node][::-1]]
    return pd.DataFrame(rows.values(), list(rows), ["node", "gate", "of"])


def _priors(analysis: Answers) -> pd.DataFrame:
    on, priors = analysis.on_states, analysis.priors
    rows = [
        (name, f"{on[name]} (on): {cell_text(prior[on[name]])}" if name in on else prior)
        for name, prior in priors.items()
    ]
    rows += [(name, "not given") for name in analysis.structure.inputs if name not in priors]
    return pd.DataFrame(rows, [name for name, _ in rows], ["input", "probability"])


def _headline(analysis: Answers, most: int) -> str:
    if analysis.mean is not None:
        return f"The mean of {short(analysis.target, most)} is {analysis.mean:.6g}"
    event = f"{short(analysis.target, most)} = {short(analysis.state, most)}"
    try:
        return f"P({event}) = {analysis.probability:.6g}"
    except InputError:
        return f"What brings about {event}"


def _some(shown: int, total: int, what: str) -> str:
    return f"The leading {shown} of {total:,} {what}" if shown < total else f"All {total} {what}"


def _members(events: frozenset[str]) -> str:
    return ", ".join(sorted(map(str, events))) or "(none needed)"
