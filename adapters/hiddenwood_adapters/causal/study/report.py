"""One page about a study: what the inputs do, the tree, its tables and the learning curve."""

from contextlib import suppress
from itertools import islice, product

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from hiddenwood.arrays import Floats
from hiddenwood.errors import InputError
from hiddenwood_adapters.aliases import Network
from hiddenwood_adapters.causal.analysis.analysis import Analysis, analyze
from hiddenwood_adapters.causal.directions import directions
from hiddenwood_adapters.causal.learned import named_gates
from hiddenwood_adapters.causal.plots import draw_wiring
from hiddenwood_adapters.causal.study.fitting import Fit
from hiddenwood_adapters.causal.study.status import Status
from hiddenwood_adapters.causal.tables import named_net, on_states
from hiddenwood_adapters.figures import PALETTE, new_figure, short, tidy
from hiddenwood_adapters.files.atomic import PathLike
from hiddenwood_adapters.files.page import Section, write_page
from hiddenwood_adapters.networks.nodes import Nodes, State
from hiddenwood_adapters.networks.state_names import on_state

_LEVEL = 0.9
_MOST_ROWS, _DRAWN_EFFECTS = 256, 30  # Nobody would read more.
_SETTINGS_AVERAGED = 200  # An effect is a mean over so many, each with every draw of the posterior.


def write_report(
    fit: Fit,
    status: Status,
    curve: pd.DataFrame,
    network: Network,
    aim: State | None,
    path: PathLike,
) -> None:
    """`curve` is the study's learning curve, and `aim` the target's state to report on."""
    structure, net = fit.structure, fit.net
    analysis = analyze(network, structure.target, state=aim, priors="uniform")
    states = structure.states[structure.target]
    state = len(states) - 1
    with suppress(InputError):  # The effects can be shown even if no state is known to be the aim.
        state = states.index(analysis.state)
    chance = f"P({structure.target} = {states[state]})"
    lead = (
        f"After {status.n_trials:,} trials, with {status.n_pending:,} pending, predicted "
        f"probabilities are off by an estimated {status.error:.3f} on average. "
        f"{status.wiring} {status.records or ''}"
    )
    effects, nodes = _effects(fit, state), named_net(structure, net)
    measured = fit.data.measured(net.wiring)
    # Each posterior gives bounds (low and high, table rows, states) for each gate.
    drawn = [each.table_bounds(directions(structure), measured, _LEVEL) for each in fit.posteriors]
    bounds = [fit.covering(of_gate) for of_gate in zip(*drawn, strict=True)]
    doubts = fit.doubts
    sections = [
        Section(
            "Effects",
            f"How much {chance} changes when one input does, averaged over the others' usual "
            "settings. All intervals on this page are at 90%.",
            _effects_figure(effects, chance),
        ),
        Section("Every effect", table=effects, folded=True, closed=True),
        _best_setting(fit, analysis, state, chance),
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
    write_page(path, f"Study of {structure.target}", lead, sections)


def _effects(fit: Fit, state: int) -> pd.DataFrame:
    """The mean change in the state's probability, as an input leaves its off or its first state."""
    structure, settings, rows = fit.structure, fit.served[:_SETTINGS_AVERAGED], []

    def means(node: int, value: int) -> list[Floats]:
        """With one input held: the fit's mean, and then (chains, draws) for each posterior."""
        held = np.where(np.arange(settings.shape[1]) == node, value, settings)
        drawn = [np.concatenate([*p.draws.predictions(held)], axis=2) for p in fit.posteriors]
        return [each[..., state].mean(axis=-1) for each in (fit.net.predict(held), *drawn)]

    for node, name in enumerate(structure.inputs):
        states = structure.states[name]
        first = 1 - on_state(states) if len(states) == 2 else 0
        before = means(node, first)
        for value in sorted(set(range(len(states))) - {first}):
            effect, *drawn = map(np.subtract, means(node, value), before)
            bounds = [p.bounds(each, _LEVEL) for p, each in zip(fit.posteriors, drawn, strict=True)]
            low, high = fit.covering(bounds, least=-1)
            rows.append((str(name), str(states[first]), str(states[value]), effect, low, high))
    table = pd.DataFrame(rows, columns=["input", "from", "to", "effect", "low", "high"])
    return table.sort_values("effect", key=abs, ascending=False).round(4)


def _effects_figure(effects: pd.DataFrame, chance: str) -> Figure:
    shown = effects.head(_DRAWN_EFFECTS)
    figure, places = new_figure(8, 0.9 + 0.28 * len(shown)), range(len(shown))
    axes = figure.subplots()
    axes.axvline(0, color="#888888", linewidth=0.8)
    axes.hlines(places, shown.low, shown.high, color=PALETTE[0])
    axes.plot(shown.effect, places, "o", color=PALETTE[0])
    labels = [
        f"{short(a, 24)}: {short(b, 12)} → {short(c, 12)}" for a, b, c, *_ in shown.to_numpy()
    ]
    axes.set_yticks(places, labels, fontsize=8)
    axes.set(xlabel=f"change in {short(chance, 60)}", ylim=(len(shown) - 0.4, -0.6))
    tidy(axes)
    return figure


def _best_setting(fit: Fit, analysis: Analysis, state: int, chance: str) -> Section:
    try:
        best = analysis.best_setting()
    except InputError as error:
        return Section("The best setting", str(error))
    states = fit.structure.states
    codes = np.array([[states[name].index(best[name]) for name in fit.structure.inputs]])
    low, high = (bound[0, state] for bound in fit.interval(codes, _LEVEL))
    text = (
        f"Of the settings that can be run, this has the highest {chance} found: "
        f"{analysis.value_at(best):.2f} ({low:.2f} to {high:.2f}). An input whose effect is "
        "uncertain may be better otherwise."
    )
    table = pd.DataFrame(best.items(), columns=["input", "state"], dtype=object).map(str)
    return Section("The best setting", text, table=table)


def _gates(fit: Fit) -> pd.DataFrame | None:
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
