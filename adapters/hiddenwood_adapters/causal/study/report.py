"""One page about a study: what the inputs do, the tree, its tables and the learning curve."""

from collections.abc import Sequence
from itertools import islice, product

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from hiddenwood.arrays import GAP, Floats, Ints
from hiddenwood.causal.analysis.diagram import TooLarge
from hiddenwood.causal.analysis.response import Response
from hiddenwood.errors import listing
from hiddenwood_adapters.causal.directions import directions
from hiddenwood_adapters.causal.plots import draw_tree
from hiddenwood_adapters.causal.study.fitting import Fit
from hiddenwood_adapters.causal.study.status import Status
from hiddenwood_adapters.causal.tables import named_gates, named_tree, on_states
from hiddenwood_adapters.figures import PALETTE, new_figure, short, tidy
from hiddenwood_adapters.files.atomic import PathLike
from hiddenwood_adapters.files.page import Section, write_page
from hiddenwood_adapters.networks.nodes import Nodes, named_on_state, on_state

_LEVEL, _MOST_ROWS, _DRAWN_EFFECTS, _SETTINGS_AVERAGED = 0.9, 256, 30, 200


def write_report(
    fit: Fit, status: Status, curve: pd.DataFrame, excluded: Ints, state: int | None, path: PathLike
) -> None:
    structure, tree = fit.structure, fit.tree
    states = structure.states[structure.target]
    if state is None:
        state = named_on_state(states) if len(states) == 2 else len(states) - 1
    # The effects on either of two states tell the same, but only one of them is the aim.
    aim, state = state, len(states) - 1 if state is None else state
    chance = f"P({structure.target} = {states[state]})"
    lead = (
        f"After {status.n_trials:,} trials, with {status.n_pending:,} pending, predicted "
        f"probabilities are off by an estimated {status.error:.3f} on average. "
        f"{status.wiring} {status.records or ''}"
    )
    effects, nodes = _effects(fit, state), named_tree(structure, tree)
    measured = fit.data.measured(tree.wiring)
    by_belief = [each.table_bounds(directions(structure), measured, _LEVEL) for each in fit.beliefs]
    bounds = [_widest(fit, own, least=0) for own in zip(*by_belief, strict=True)]
    doubts = fit.doubts
    sections = [
        Section(
            "Effects",
            f"How much {chance} changes when one input does, averaged over the others' usual "
            "settings. All intervals on this page are at 90%.",
            _effects_figure(effects, chance),
        ),
        Section("Every effect", table=effects, folded=True, closed=True),
        _best_setting(fit, aim, chance, excluded),
        Section(
            "The wiring",
            "The table says which states a gate's name refers to.",
            draw_tree(structure, tree, tables=False),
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


def _widest(fit: Fit, bounds: Sequence[Floats], *, least: int) -> Floats:
    """The bounds that cover each belief's. Without trials, they are `least` and 1."""
    low, high = np.min(bounds, axis=(0, 1)), np.max(bounds, axis=(0, 1))
    if not fit.has_trials:
        low, high = np.full_like(low, least), np.ones_like(high)
    return np.array([low, high])


def _effects(fit: Fit, state: int) -> pd.DataFrame:
    structure, beliefs, rows = fit.structure, fit.beliefs, []
    settings = fit.served[:_SETTINGS_AVERAGED]

    def mean_at(node: int, own: int) -> tuple[float, list[Floats]]:
        moved = np.where(np.arange(settings.shape[1]) == node, own, settings)
        drawn = [
            sum(part[..., state].sum(axis=2) for part in belief.draws.predictions(moved))
            for belief in beliefs
        ]
        return fit.tree.predict(moved)[:, state].mean(), [
            np.asarray(each / len(moved)) for each in drawn
        ]

    for node, name in enumerate(structure.inputs):
        states = structure.states[name]
        first = 1 - on_state(states) if len(states) == 2 else 0
        before, drawn_before = mean_at(node, first)
        for own in sorted(set(range(len(states))) - {first}):
            after, drawn = mean_at(node, own)
            changes = zip(beliefs, drawn, drawn_before, strict=True)
            bounds = [belief.bounds(now - then, _LEVEL) for belief, now, then in changes]
            low, high = _widest(fit, bounds, least=-1)
            rows.append(
                (str(name), str(states[first]), str(states[own]), after - before, low, high)
            )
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


def _best_setting(fit: Fit, state: int | None, chance: str, excluded: Ints) -> Section:
    tree, structure, free = fit.tree, fit.structure, np.full(len(fit.structure.inputs), GAP)
    if state is None:
        return Section(
            "The best setting",
            f"Say which state of {structure.target} to aim for, with state= or --state. It has "
            f"{listing(structure.states[structure.target])}.",
        )
    try:
        best, _ = Response(tree, state).best(free, excluded, np.random.default_rng(0))
    except TooLarge:
        return Section("The best setting", "The causes are too densely connected to search.")
    if best is None:
        return Section("The best setting", "Every setting that was tried has been ruled out.")
    highest = tree.predict(best[None])[0, state]
    low, high = (each[0, state] for each in fit.interval(best[None], _LEVEL))
    text = (
        f"Of the settings that can be run, this has the highest {chance} found: {highest:.2f} "
        f"({low:.2f} to {high:.2f}). An input whose effect is uncertain may be better otherwise."
    )
    rows = [
        (str(n), str(structure.states[n][at])) for n, at in zip(structure.inputs, best, strict=True)
    ]
    return Section("The best setting", text, table=pd.DataFrame(rows, columns=["input", "state"]))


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
        for node, gate in reversed(named_gates(structure, fit.tree).items())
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
