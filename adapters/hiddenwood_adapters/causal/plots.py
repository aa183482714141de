"""A system, drawn from the inputs on the left to the target on the right, with its tables."""

import math
import textwrap
from collections.abc import Collection, Mapping, Sequence
from itertools import product
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from hiddenwood.causal.analysis.named_gates import NamedGate
from hiddenwood.causal.model.wiring import Wiring
from hiddenwood_adapters.causal.formula_text import NamedFormula
from hiddenwood_adapters.causal.term_plots import draw_formula, draw_panels, height_of, panels_of
from hiddenwood_adapters.figures import new_figure, saved, short
from hiddenwood_adapters.files.atomic import PathLike
from hiddenwood_adapters.networks.nodes import Nodes

_LOOKS: dict[str, dict[str, Any]] = {
    "input": {"facecolor": "#DCEBF7", "edgecolor": "#0072B2"},
    "latent": {"facecolor": "#F4F4F4", "edgecolor": "#666666", "linestyle": "--"},
    "target": {"facecolor": "#FCE3B8", "edgecolor": "#D55E00", "linewidth": 1.8},
}
_SHARED: dict[str, Any] = {"facecolor": "#CDEFE2", "edgecolor": "#009E73"}
_CONTINUED: dict[str, Any] = {"facecolor": "#FFFFFF", "edgecolor": "#222222"}
_NEGATED: dict[str, Any] = {"color": "#444444", "markerfacecolor": "white"}
# Past these limits, labels or tables would be too small to read, and are left out.
_MOST_LABELLED, _MOST_LEVELS, _MOST_TABLES, _MOST_ROWS = 300, 24, 16, 16
_EDGES_A_PART, _LEVELS_A_PART = 60, 6  # A drawing of this size is legible at the width of a page.


def draw_wiring(
    wiring: Wiring,
    names: Sequence[str],
    gates: Mapping[int, NamedGate],
    nodes: Nodes | None = None,
    undetermined: Collection[str] = (),
    is_numeric: bool = False,
    path: PathLike | None = None,
    *,
    formula: NamedFormula | None = None,
    labels: Mapping[str, str] | None = None,
    continued: Collection[int] = (),
) -> Figure:
    """The wiring with its named `gates`. A formula's terms go above it, or `nodes`' tables below.

    A formula stands alone if there are no hidden nodes to draw. `labels` say what nodes stand for.
    The `continued` leaves are gates that are drawn elsewhere.
    """
    if formula and panels_of(formula) and not wiring.hidden:
        return saved(draw_formula(formula), path)
    nodes = nodes or {}
    # A wide gate has helpers for parents, and no one table to show.
    shown = [
        names[node]
        for node in reversed(wiring.gates if nodes else ())
        if list(nodes[names[node]].parents) == [names[p] for p in wiring.parents[node]]
    ]
    n_tables = min(len(shown), _MOST_TABLES)
    least_width = 9.0 if formula or labels or n_tables > 4 else 6.4
    width = max(least_width, (2.1 if labels else 1.7) * min(len(wiring.levels) + 1, _MOST_LEVELS))
    height = 1 + 0.3 * min(max(_unfolded(wiring)[0].n_inputs, 5), _MOST_LABELLED)
    across = int(width // 3)
    more = height_of(formula, across) if formula else 2.5 * math.ceil(n_tables / across)
    figure = new_figure(width, height + more)
    of_wiring: Any = figure
    if formula:
        above, of_wiring = of_wiring.subfigures(2, 1, height_ratios=[more, height])
        draw_panels(above, formula, across)
    elif n_tables:
        of_wiring, below = of_wiring.subfigures(2, 1, height_ratios=[height, more])
        _draw_tables(below, nodes, shown[:n_tables], across, undetermined)
        below.suptitle(_caption(is_numeric, {*shown[:n_tables]} & {*undetermined}), fontsize=9)
    _draw_nodes(of_wiring.subplots(), wiring, names, gates, labels or {}, continued)
    of_wiring.suptitle(f"The causes of {short(names[-1], 60)}")
    return saved(figure, path)


def wiring_parts(wiring: Wiring) -> list[list[int]]:
    """The gates, in parts that each fit one drawing, as a fault tree is split over pages."""
    parts, tops, placed = [], [wiring.target], set[int]()
    for top in tops:
        part, queue, n_edges = list[int](), [(top, 0)], 0
        for node, depth in queue:
            if node in placed or node < wiring.n_inputs:
                continue
            n_parents = len(wiring.parents[node])
            if part and (n_edges + n_parents > _EDGES_A_PART or depth == _LEVELS_A_PART):
                tops.append(node)
                continue
            part.append(node)
            placed.add(node)
            n_edges += n_parents
            queue += [(parent, depth + 1) for parent in wiring.parents[node]]
        parts += [sorted(part)] if part else []
    return parts


def draw_part(
    wiring: Wiring,
    part: Sequence[int],
    names: Sequence[str],
    gates: Mapping[int, NamedGate],
    labels: Mapping[str, str],
) -> Figure:
    """Draw one of `wiring_parts`."""
    leaves = sorted({parent for node in part for parent in wiring.parents[node]}.difference(part))
    number = {node: place for place, node in enumerate([*leaves, *part])}
    parents = [tuple(number[parent] for parent in wiring.parents[node]) for node in part]
    own_gates = {
        number[node]: NamedGate(
            gates[node].name, tuple(map(number.__getitem__, gates[node].negated))
        )
        for node in gates.keys() & part
    }
    return draw_wiring(
        Wiring((*[()] * len(leaves), *parents), (2,) * len(number)),
        [names[node] for node in number],
        own_gates,
        labels=labels,
        continued=[number[node] for node in leaves if node >= wiring.n_inputs],
    )


def _unfolded(wiring: Wiring) -> tuple[Wiring, list[int]]:
    """The wiring as a tree, and the node that each of its nodes stands for.

    As in a fault tree's diagram, a shared cause is drawn whole once, and is a leaf elsewhere.
    """
    repeats = [node for node in wiring.shared for _ in wiring.children[node][1:]]
    parents: list[tuple[int, ...]] = [()] * (len(repeats) + wiring.n_inputs)
    unused = {node: repeats.index(node) for node in wiring.shared}

    def drawn(parent: int, child: int) -> int:
        if child == wiring.children[parent][0]:
            return len(repeats) + parent
        unused[parent] += 1
        return unused[parent] - 1

    parents += [tuple(drawn(each, node) for each in wiring.parents[node]) for node in wiring.gates]
    return Wiring(tuple(parents), (2,) * len(parents)), [*repeats, *range(len(wiring.parents))]


def _draw_nodes(
    axes: Any,
    own: Wiring,
    names: Sequence[str],
    gates: Mapping[int, NamedGate],
    labels: Mapping[str, str],
    continued: Collection[int],
) -> None:
    """The leaves stand in a column, and each gate at the mean height of its parents."""
    wiring, stands_for = _unfolded(own)
    x, y = np.zeros((2, len(stands_for)))
    y[wiring.below[wiring.target]] = -np.arange(wiring.n_inputs)
    for height, level in enumerate(wiring.levels, 1):
        for place in level:
            x[place], y[place] = height, y[list(wiring.parents[place])].mean()
    for place, child in wiring.child.items():
        bend, gate = x[child] - 0.5, gates.get(stands_for[child])
        corners = [x[place], bend, bend, x[child]], [y[place], y[place], y[child], y[child]]
        axes.plot(*corners, color="#888888", linewidth=0.9)
        if gate and stands_for[place] in gate.negated:
            axes.plot(bend - 0.05, y[place], "o", markersize=5, **_NEGATED)
    labelled = wiring.n_inputs <= _MOST_LABELLED and len(wiring.levels) < _MOST_LEVELS
    kinds = ["input"] * own.n_inputs + ["latent"] * len(own.hidden) + ["target"]
    for place, node in enumerate(stands_for):
        look = (_CONTINUED if node in continued else _LOOKS[kinds[node]]) | (
            _SHARED if len(own.children[node]) > 1 else {}
        )
        if labelled:
            is_named = node in gates and wiring.parents[place]
            text, label = short(names[node], 22), labels.get(names[node], "")
            text += " ▸" * (node in continued)
            if label and wiring.parents[place]:
                text += "\n" + textwrap.fill(label, 24, max_lines=2, placeholder="…")
            elif label:
                text = f"{short(label, 44)} · {text}"
            text += "\n" + textwrap.fill(gates[node].name, 24) if is_named else ""
            # Leaves that may have long labels end at their edges, and reach out to the left.
            side = "right" if labels and not wiring.parents[place] else "center"
            box = {"boxstyle": "round", **look}
            axes.text(x[place], y[place], text, ha=side, va="center", fontsize=9, bbox=box)
        else:
            axes.plot(x[place], y[place], "o", color=look["edgecolor"], markersize=3)
    handles: list[Any] = [
        Patch(label=kind, **look) for kind, look in _LOOKS.items() if kind in kinds
    ]
    if own.shared:
        handles.append(Patch(label="shared: drawn at each use", **_SHARED))
    if continued:
        handles.append(Patch(label="▸ drawn on its own", **_CONTINUED))
    if any(gate.negated for gate in gates.values()):
        handles.append(Line2D([], [], marker="o", label="negated", **_NEGATED))
    axes.legend(handles=handles, loc="lower right", ncols=len(handles), frameon=False, fontsize=8)
    axes.set(xlim=(-0.5, x.max() + 0.5), ylim=(y.min() - 1.4, 0.8))
    axes.set_axis_off()


def _brief(states: Sequence[object], most: int) -> list[str]:
    """Short labels that still differ: the names' beginnings, or else their positions.

    >>> _brief(["Occurred", "NotOccurred"], 4), _brief(["level 1", "level 2"], 4)
    (['Occ…', 'Not…'], ['#1', '#2'])
    """
    labels = [short(state, max(most, 2)) for state in states]
    if len(set(labels)) < len(labels):
        return [f"#{position + 1}" for position in range(len(labels))]
    return labels


def _caption(is_numeric: bool, undetermined: Collection[str]) -> str:
    title = "Conditional probability tables"
    if is_numeric:
        title += ".\nThe second column of each is the node's number, rescaled to lie from 0 to 1"
    caveat = ".\n* Not identifiable: other tables for this node and its child give the same outcome"
    return title + caveat * bool(undetermined)


def _draw_tables(
    figure: Any, nodes: Nodes, names: list[str], across: int, undetermined: Collection[str]
) -> None:
    grid = figure.subplots(math.ceil(len(names) / across), across, squeeze=False).ravel()
    for axes in grid[len(names) :]:
        axes.set_axis_off()
    for axes, name in zip(grid, names, strict=False):
        node = nodes[name]
        axes.imshow(
            node.table, cmap="Blues", vmin=0, vmax=1, aspect="auto", interpolation="nearest"
        )
        given = ", ".join(short(parent, max(5, 36 // len(node.parents))) for parent in node.parents)
        title = short(name, 30) + " *" * (name in undetermined)
        axes.set_title(f"{title}\ngiven {short(given, 40)}", fontsize=8, loc="right")
        labels = _brief(node.states, 22 // len(node.states))
        axes.set_xticks(range(len(labels)), labels, fontsize=7)
        if len(node.table) > _MOST_ROWS or len(node.states) > 8:
            axes.set_yticks([])
            axes.set_ylabel(f"{len(node.table)} rows", fontsize=7)
            continue
        rows = product(*(_brief(nodes[p].states, 20 // len(node.parents)) for p in node.parents))
        axes.set_yticks(range(len(node.table)), map(", ".join, rows), fontsize=7)
        for (row, state), chance in np.ndenumerate(node.table):
            colour = "white" if chance > 0.6 else "black"
            axes.text(
                state,
                row,
                f"{chance:.2f}",
                ha="center",
                va="center",
                fontsize=7,
                color=colour,
            )
