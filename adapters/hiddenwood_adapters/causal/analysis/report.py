"""An analysis to look at: its picture and its page."""

import textwrap
from contextlib import suppress
from typing import Any

import pandas as pd
from matplotlib.figure import Figure

from hiddenwood.causal.analysis.named_gates import NamedGate
from hiddenwood.errors import InputError
from hiddenwood_adapters.causal.analysis import findings, trial_report
from hiddenwood_adapters.causal.analysis.answers import Answers
from hiddenwood_adapters.causal.formula_text import NamedFormula
from hiddenwood_adapters.causal.plots import draw_part, wiring_parts
from hiddenwood_adapters.causal.term_plots import draw_formula, panels_of
from hiddenwood_adapters.figures import PALETTE, new_figure, short, tidy
from hiddenwood_adapters.files.atomic import PathLike
from hiddenwood_adapters.files.page import Section, write_page
from hiddenwood_adapters.formatting import cell_text

# These keep a picture or a table to about one screen.
_FEWEST_BARS, _BARS, _DRAWN_SETS, _LISTED_SETS = 8, 20, 10, 25
_MOST_DRAWINGS, _DEEPEST_INDENT = 16, 12
_MEASURES = {
    "total_effect": "Total effect is the share of the variance that an input has a part in.",
    "structural_effect": "Structural effect is the share of the variance that an input has a part "
    "in, when all settings count alike.",
    "criticality": "Criticality is the share of the probability that would go if an input were "
    "never on.",
}
_RELIABILITY = (
    "With an input on and off, the probability P becomes P₁ and P₀. Birnbaum is P₁ − P₀, "
    "achievement worth is P₁ / P, and reduction worth is P / P₀."
)


def draw(analysis: Answers, *, is_alone: bool) -> Figure:
    """A bar chart of the most important inputs.

    If it `is_alone`, and not on a page that says so, it has a title and the leading cut sets too.
    """
    shares, sets = findings.ranking(analysis), pd.DataFrame()
    with suppress(InputError):
        sets = analysis.cut_sets(_DRAWN_SETS) if is_alone else sets
    # Bars that would read as 0.00 are left out, but for the first few.
    leading = shares.head(min(max((shares >= 0.005).sum(), _FEWEST_BARS), _BARS))
    heights = [0.8 + 0.28 * len(leading), *([0.8 + 0.38 * len(sets)] if len(sets) else [])]
    figure = new_figure(6.4, 0.4 * is_alone + sum(heights))
    if is_alone:
        figure.suptitle(textwrap.fill(short(_headline(analysis), 120), 64))
    panels = figure.subplots(len(heights), height_ratios=heights, squeeze=False)[:, 0]
    errors = analysis.importance().head(len(leading)).get("standard_error")
    _bars(panels[0], map(short, leading.index), leading, errors, "{:.2f}", PALETTE[2])
    measure = str(shares.name).replace("_", " ")
    panels[0].set_xlabel(measure + ("" if errors is None else ", ± one standard error"))
    panels[0].set_title(_some(len(leading), len(shares), "inputs"), fontsize=10, loc="left")
    if len(sets):
        labels = (
            textwrap.fill(_members(each), 30, max_lines=2, placeholder=" …") for each in sets.events
        )
        measure = "order" if sets.probability.isna().any() else "probability"
        digits = "{:.0f}" if measure == "order" else "{:.1e}"
        _bars(panels[1], labels, sets[measure], None, digits, PALETTE[1])
        panels[1].set_xlabel(f"{measure} of a minimal cut set")
        title = _some(len(sets), analysis.n_cut_sets, "cut sets")
        panels[1].set_title(title, fontsize=10, loc="left")
    return figure


def _bars(
    axes: Any, labels: Any, values: pd.Series, errors: pd.Series | None, digits: str, colour: str
) -> None:
    bars = axes.barh(range(len(values)), values.fillna(0), xerr=errors, color=colour, height=0.7)
    axes.bar_label(bars, [*map(digits.format, values)], padding=3)
    axes.set_yticks(range(len(values)), list(labels))
    axes.set_ylim(len(values) - 0.4, -0.6)
    axes.margins(x=0.16)
    axes.set_xlim(left=0)
    tidy(axes)
    axes.grid(axis="y", visible=False)


def write_report(
    analysis: Any,
    gates: dict[int, NamedGate],
    formula: NamedFormula | None,
    text: str,
    fixed: dict[str, Any],
    path: PathLike,
) -> None:
    """Write the page of an analysis. `text` is that of its formula, if it has one."""
    lead, name = analysis.summary(fixed=fixed), analysis.target
    if text:
        lead = f"In this network, {name} follows the formula below. {lead}"
    sections = [*_formula(text, formula), *_importance(analysis), *_causes(analysis, fixed)]
    if analysis.structure.hidden or not text:  # Otherwise, the formula has said it all.
        sections += _wiring(analysis, gates)
    sections += trial_report.caveats(analysis)  # Working out the sections may have added some.
    lead = trial_report.with_a_reminder(lead, analysis)
    independent, priors = "The inputs are taken to be independent.", _priors(analysis)
    sections.append(Section("Priors", independent, table=priors, folded=True, closed=True))
    write_page(path, f"Analysis of {name}", lead, sections)


def _importance(analysis: Answers) -> list[Section]:
    shares = findings.ranking(analysis)
    table = analysis.importance().dropna(axis=1, how="all").loc[shares.index]
    sections = [
        Section("Importance of the inputs", _MEASURES[shares.name], draw(analysis, is_alone=False))
    ]
    if len(table.columns) > 1 or len(table) > _FEWEST_BARS:  # Else the chart has said it all.
        notes = [_MEASURES[name] for name in table if name in _MEASURES and name != shares.name]
        notes += [_RELIABILITY] * ("birnbaum" in table)
        table = table.reset_index().set_axis(table.index)
        table = _labelled(table.rename(columns=lambda name: name.replace("_", " ")), analysis)
        sections.append(
            Section(
                "All measures", " ".join(notes), table=table, folded=True, closed=len(table) > _BARS
            )
        )
    return sections


def _formula(text: str, formula: NamedFormula | None) -> list[Section]:
    """The formula's plots and its text. Gates of logic are shown with the wiring instead."""
    if formula is None or not panels_of(formula):
        return [Section("The formula", code=text)] if text else []
    figure = draw_formula(formula)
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
    is_drawn = len(gates) == len(outline)  # The drawing names only the gates of a known kind.
    listed = Section("The gates as a list", table=outline, folded=True, closed=is_drawn)
    return [Section("The wiring", text, drawn[0]), *further, listed]


def _labelled(table: pd.DataFrame, analysis: Answers) -> pd.DataFrame:
    """The table with a column of labels, if any of the nodes in its index has one."""
    labels = analysis.labels
    if labels.keys() & set(table.index):
        table.insert(1, "label", [labels.get(name, "") for name in table.index])
    return table


def _causes(analysis: Answers, fixed: dict[str, Any]) -> list[Section]:
    """What brings the state about: its cut sets or, where there are none, the best setting."""
    is_in_lead = bool(fixed) or hasattr(analysis, "interval")
    try:
        sets = analysis.cut_sets(_LISTED_SETS)
    except InputError:
        return trial_report.best_setting(analysis, fixed, is_in_lead=is_in_lead)
    counts = analysis.cut_sets_by_order().items()
    text = (
        "The inputs of a set bring the state about by being on together, and none can be spared. "
        "A set's order is its number of inputs."
    )
    if len(sets) < analysis.n_cut_sets:
        by_order = ", ".join(f"{count:,} of order {order}" for order, count in counts)
        text += f" There are {by_order}. These are the leading {len(sets)}."
    table, labels = sets.assign(events=sets.events.map(_members)), analysis.labels
    if labels:
        in_words = (
            "; ".join(labels.get(n, str(n)) for n in sorted(each, key=str)) for each in sets.events
        )
        table.insert(1, "labels", list(in_words))
    best = trial_report.best_setting(analysis, fixed, is_in_lead=True) if fixed else []
    return [Section("Minimal cut sets", text, table=table), *best]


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
    table = pd.DataFrame(rows, [name for name, _ in rows], ["input", "probability"])
    return _labelled(table, analysis)


def _headline(analysis: Answers) -> str:
    try:
        return findings.overall_value(analysis).removesuffix(".")
    except InputError:
        return f"What brings about {analysis.target} = {analysis.state}"


def _some(shown: int, total: int, what: str) -> str:
    return f"The leading {shown} of {total:,} {what}" if shown < total else ""


def _members(events: frozenset[str]) -> str:
    return ", ".join(sorted(map(str, events))) or "(none needed)"
