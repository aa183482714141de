"""One page about a study: its best setting, its progress, what the inputs do, and its wiring."""

from collections.abc import Callable
from itertools import islice, product

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from hiddenwood.arrays import Floats
from hiddenwood.causal.surface.ensemble import LeftOut
from hiddenwood.errors import InputError
from hiddenwood_adapters.causal.analysis import trial_report
from hiddenwood_adapters.causal.analysis.uncertain import TrialAnalysis
from hiddenwood_adapters.causal.directions import directions
from hiddenwood_adapters.causal.learned import named_gates
from hiddenwood_adapters.causal.plots import draw_wiring
from hiddenwood_adapters.causal.study.evidence import Fit
from hiddenwood_adapters.causal.study.status import Status, suspects_in_words
from hiddenwood_adapters.causal.study.surface_fit import SurfaceFit
from hiddenwood_adapters.causal.study.table_fit import TableFit
from hiddenwood_adapters.causal.tables import named_net, on_states
from hiddenwood_adapters.figures import PALETTE, new_figure, short, tidy
from hiddenwood_adapters.files.atomic import PathLike
from hiddenwood_adapters.files.page import Section, write_page
from hiddenwood_adapters.networks.nodes import Nodes, State

_LEVEL = 0.9
_MOST_ROWS = 256  # Nobody would read more.


def write_report(
    fit: Fit,
    status: Status,
    analyze: Callable[[State | None], TrialAnalysis],
    curve: Callable[[], pd.DataFrame],
    sign: int,
    path: PathLike,
) -> None:
    """`analyze` takes a state, or None for the one to report on. `sign` is that of the goal."""
    structure, analysis = fit.structure, analyze(None)
    try:
        analysis.state  # noqa: B018
        best = trial_report.best_setting(analysis, {})
    except InputError as error:  # The effects can be shown even if no state is known to be the aim.
        analysis = analyze(structure.states[structure.target][-1])
        best = Section("The best setting", str(error))
    error_words = f"predicted probabilities are off by an estimated {status.error:.3f} on average"
    if np.isnan(status.error):
        error_words = "the error cannot be told yet"
    elif structure.is_numeric:
        error_words = f"the root mean square error on left-out outcomes is {status.error:.3g}"
    failed = f" and {status.n_failed:,} failed" if status.n_failed else ""
    lead = (
        f"After {status.n_trials:,} trials, with {status.n_pending:,} pending{failed}, "
        f"{error_words}. {status.wiring} {status.records or ''}"
    )
    if sign and best.table is not None:
        lead = f"{best.text.partition(' An input')[0]} {lead}"
    lead = " ".join([*suspects_in_words(status.suspects), lead])
    sections = [best, *_progress(fit, analysis, sign), *trial_report.effects(analysis)]
    if isinstance(fit, TableFit):
        sections += _of_tables(fit, curve())
    elif isinstance(fit, SurfaceFit):
        sections += _of_surface(fit)
    write_page(path, f"Study of {structure.target}", lead, sections)


def _progress(fit: Fit, analysis: TrialAnalysis, sign: int) -> list[Section]:
    """The outcomes of each call of `tell`, without old records."""
    if not (trials := fit.designed_trials):
        return []
    structure, figure = fit.structure, new_figure(8, 3.2)
    axes = figure.subplots()
    rounds = np.unique([trial.told or 0 for trial in trials], return_inverse=True)[1] + 1
    outcomes = pd.DataFrame([trial.outcome for trial in trials], rounds)
    if structure.is_numeric:
        text, label = "Each dot is a trial, in the round in which it was told.", structure.target
        jitter = np.random.default_rng(0).uniform(-0.15, 0.15, len(rounds))
        axes.plot(rounds + jitter, outcomes[0], "o", color=PALETTE[2], alpha=0.5, markersize=4)
        if sign:
            record = sign * (sign * outcomes[0]).groupby(level=0).max().cummax()
            axes.plot(record, color=PALETTE[1], label="best so far")
            axes.legend(frameon=False, loc="lower left", bbox_to_anchor=(0, 1))
    else:
        text, label = "How often the state came out in each round.", f"share of {analysis.state}"
        counts = outcomes.groupby(level=0).sum()
        hits = counts[structure.states[structure.target].index(analysis.state)]
        axes.plot(hits / counts.sum(axis=1), marker="o", color=PALETTE[2], clip_on=False)
        axes.set_ylim(0, 1)
    axes.set(xlabel="round", ylabel=short(label, 40), xlim=(0.5, rounds.max() + 0.5))
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    tidy(axes)
    return [Section("Progress", text, figure)]


def _of_surface(fit: SurfaceFit) -> list[Section]:
    sections, structure = [], fit.supported
    if structure.is_numeric and fit.response.is_tested:
        text = "Each trial as it was predicted without its setting. A good model is near the line."
        figure = _predicted(fit.response.surfaces[0].left_out, structure.target)
        sections.append(Section("Predicted against measured", text, figure))
    if structure.hidden:
        text = "As given." if fit.structure.hidden else "As far as the trials support it."
        figure = draw_wiring(structure.wiring, structure.nodes, {})
        sections.append(Section("The wiring", text, figure))
    return sections


def _predicted(left_out: LeftOut, target: str) -> Figure:
    figure = new_figure(5, 4.4)
    axes = figure.subplots()
    axes.plot(left_out.outcomes, left_out.predictions, "o", color=PALETTE[0], alpha=0.6, ms=4)
    axes.axline((left_out.outcomes.mean(),) * 2, slope=1, color="#888888", linewidth=0.8)
    ends = np.array([axes.get_xlim(), axes.get_ylim()])
    axes.set(xlim=(ends.min(), ends.max()), ylim=(ends.min(), ends.max()), aspect="equal")
    axes.set(xlabel=f"measured {short(target)}", ylabel=f"predicted {short(target)}")
    tidy(axes)
    return figure


def _of_tables(fit: TableFit, curve: pd.DataFrame) -> list[Section]:
    structure, net, doubts = fit.structure, fit.net, fit.doubts
    nodes, measured = named_net(structure, net), fit.data.measured(net.wiring)
    # Each posterior gives bounds (low and high, table rows, states) for each gate.
    drawn = [each.table_bounds(directions(structure), measured, _LEVEL) for each in fit.posteriors]
    bounds = [fit.covering(of_gate) for of_gate in zip(*drawn, strict=True)]
    sections = [
        Section(
            "The wiring",
            "The table says which states a gate's name refers to.",
            draw_wiring(structure.wiring, structure.nodes, named_gates(structure, net)),
            _gates(fit),
        ),
        Section(
            "Learning curve",
            "The error that the study estimated after the first trials told.",
            _curve(curve),
        ),
        Section("Tables", "A hidden node's table is less certain than the predictions are."),
    ]
    for name, own in zip(structure.nodes[::-1], bounds[::-1], strict=False):
        doubt = f"The outcome does not determine it: {doubts[name]}." if name in doubts else ""
        sections.append(Section(str(name), doubt, table=_table(nodes, name, own), folded=True))
    return sections


def _gates(fit: TableFit) -> pd.DataFrame | None:
    structure, names, on = fit.structure, fit.structure.nodes, on_states(fit.structure)

    def event(node: int, *, negated: bool = False) -> str:
        return f"{names[node]} = {structure.states[names[node]][on[node] ^ negated]}"

    rows = [
        (
            event(node),
            gate.name,
            [event(p, negated=p in gate.negated) for p in structure.wiring.parents[node]],
        )
        for node, gate in reversed(named_gates(structure, fit.net).items())
    ]
    return pd.DataFrame(rows, columns=["state", "gate", "of"]) if rows else None


def _curve(points: pd.DataFrame) -> Figure:
    figure = new_figure(8, 3.4)
    axes = figure.subplots()
    axes.plot(points.trials, points.error, marker="o", color=PALETTE[0])
    axes.set(xlabel="trials", ylabel="estimated error", xlim=(0, None), ylim=(0, None))
    tidy(axes)
    return figure


def _table(nodes: Nodes, name: str, bounds: Floats) -> pd.DataFrame:
    """A gate's table, with each entry's interval. That is widened to hold the entry."""
    node = nodes[name]
    settings = islice(product(*(nodes[parent].states for parent in node.parents)), _MOST_ROWS)
    rows = [
        [
            *map(str, setting),
            *(f"{p:.2f} ({a:.2f} to {b:.2f})" for p, a, b in zip(*numbers, strict=True)),
        ]
        for setting, *numbers in zip(
            settings,
            node.table,
            np.minimum(bounds[0], node.table),
            np.maximum(bounds[1], node.table),
            strict=False,
        )
    ]
    if len(node.table) > _MOST_ROWS:
        rows.append([f"and {len(node.table) - _MOST_ROWS} more rows"])
    return pd.DataFrame(
        rows, columns=[*node.parents, *(f"P({name} = {state})" for state in node.states)]
    )
