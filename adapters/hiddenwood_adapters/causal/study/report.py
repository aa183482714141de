"""One page about a study: its best setting, its progress, what the inputs do, and its wiring."""

from collections.abc import Callable
from itertools import islice, product

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from hiddenwood.arrays import Floats
from hiddenwood.causal.diagnostics.wiring_tests import HINT
from hiddenwood.causal.surface.ensemble import LeftOut
from hiddenwood.errors import InputError
from hiddenwood_adapters.causal.analysis import findings, trial_report
from hiddenwood_adapters.causal.analysis.uncertain import TrialAnalysis
from hiddenwood_adapters.causal.directions import directions
from hiddenwood_adapters.causal.learned import named_gates
from hiddenwood_adapters.causal.plots import draw_wiring
from hiddenwood_adapters.causal.study.evidence import Fit
from hiddenwood_adapters.causal.study.status import Status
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
    """Write a study's page, which opens with the best setting if there is a goal.

    `analyze` takes a state, or None for the one to report on. `sign` is that of the goal.
    """
    structure, analysis = fit.structure, analyze(None)
    best = trial_report.best_setting(analysis, {}, is_in_lead=bool(sign))
    try:
        analysis.state  # noqa: B018
    except InputError:  # The effects can be shown even if no state is known to be the aim.
        analysis = analyze(structure.states[structure.target][-1])
    is_contradicted = status.wiring_p_value < HINT
    lead = [analysis.summary()] if sign else []
    lead += [status.summary(), *[status.wiring] * is_contradicted]
    lead += [] if sign else [findings.leading_input(analysis)]
    effects, progress = trial_report.effects(analysis), _progress(fit, analysis, sign)
    sections = [*best, *progress, *effects] if sign else [*effects, *best, *progress]
    if status.records:
        sections.append(Section("Old records", status.records))
    wiring = "" if is_contradicted else status.wiring
    if isinstance(fit, TableFit):
        sections += _of_tables(fit, wiring, curve())
    elif isinstance(fit, SurfaceFit):
        sections += _of_surface(fit, wiring)
    sections += trial_report.caveats(analysis)
    write_page(path, f"Study of {structure.target}", "\n".join(filter(None, lead)), sections)


def _progress(fit: Fit, analysis: TrialAnalysis, sign: int) -> list[Section]:
    """The outcomes of each call of `tell`, without old records. A state needs a goal for that."""
    structure, trials = fit.structure, fit.designed_trials
    if not (trials and (sign or structure.is_numeric)):
        return []
    figure = new_figure(6.4, 2.8)
    axes = figure.subplots()
    rounds = np.unique([trial.told or 0 for trial in trials], return_inverse=True)[1] + 1
    outcomes = pd.DataFrame([trial.outcome for trial in trials], rounds)
    if structure.is_numeric:
        text, label = "Each dot is a trial, in the round in which it was told.", structure.target
        jitter = np.random.default_rng(0).uniform(-0.15, 0.15, len(rounds))
        axes.plot(rounds + jitter, outcomes[0], "o", color=PALETTE[2], alpha=0.5, markersize=4)
        if sign:
            record = sign * (sign * outcomes[0]).groupby(level=0).max().cummax()
            axes.plot(record, ".-", color=PALETTE[1], label="best so far")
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


def _of_surface(fit: SurfaceFit, wiring: str) -> list[Section]:
    sections, structure = [], fit.supported
    if structure.is_numeric and fit.response.is_tested:
        text = "Each trial, as predicted by a fit without its setting. A good fit is near the line."
        figure = _predicted(fit.response.surfaces[0].left_out, structure.target)
        sections.append(Section("Predicted against measured", text, figure))
    drawing = draw_wiring(structure.wiring, structure.nodes, {}) if structure.hidden else None
    return [*sections, Section("The wiring", wiring, drawing)]


def _predicted(left_out: LeftOut, target: str) -> Figure:
    figure = new_figure(4.4, 4)
    axes = figure.subplots()
    axes.plot(left_out.outcomes, left_out.predictions, "o", color=PALETTE[0], alpha=0.6, ms=4)
    axes.axline((left_out.outcomes.mean(),) * 2, slope=1, color="#888888", linewidth=0.8)
    ends = np.array([axes.get_xlim(), axes.get_ylim()])
    axes.set(xlim=(ends.min(), ends.max()), ylim=(ends.min(), ends.max()), aspect="equal")
    axes.set(xlabel=f"measured {short(target)}", ylabel=f"predicted {short(target)}")
    tidy(axes)
    return figure


def _of_tables(fit: TableFit, wiring: str, curve: pd.DataFrame) -> list[Section]:
    structure, net, doubts = fit.structure, fit.net, fit.doubts
    nodes, measured = named_net(structure, net), fit.data.measured(net.wiring)
    # Each posterior gives bounds (low and high, table rows, states) for each gate.
    drawn = [each.table_bounds(directions(structure), measured, _LEVEL) for each in fit.posteriors]
    bounds = [fit.covering(of_gate) for of_gate in zip(*drawn, strict=True)]
    sections = [
        Section(
            "The wiring",
            wiring,
            draw_wiring(structure.wiring, structure.nodes, named_gates(structure, net)),
            _gates(fit),
        ),
        Section(
            "Learning curve",
            "How the estimated error of the predicted probabilities fell as trials were told.",
            _curve(curve),
        ),
        Section(
            "Conditional probability tables",
            "With 90% intervals. A latent variable's table is less certain than the predictions.",
        ),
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
    return pd.DataFrame(rows, columns=["event", "gate", "of the events"]) if rows else None


def _curve(points: pd.DataFrame) -> Figure:
    figure = new_figure(6.4, 2.8)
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
