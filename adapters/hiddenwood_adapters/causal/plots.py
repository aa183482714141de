"""A system, drawn from the inputs on the left to the target on the right, with its tables."""

import math
from collections.abc import Sequence
from itertools import product
from typing import Any

import numpy as np
from matplotlib.bezier import BezierSegment
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch, PathPatch
from matplotlib.path import Path
from scipy.optimize import isotonic_regression

from hiddenwood.arrays import Floats
from hiddenwood.causal.gates import NamedGate
from hiddenwood.causal.tree import Tree
from hiddenwood.causal.wiring import Wiring
from hiddenwood_adapters.causal.structure import Structure
from hiddenwood_adapters.causal.tables import named_gates, named_tree
from hiddenwood_adapters.figures import new_figure, saved, short
from hiddenwood_adapters.files.atomic import PathLike
from hiddenwood_adapters.networks.nodes import Nodes

_LOOKS: dict[str, dict[str, Any]] = {
    "input": {"facecolor": "#DCEBF7", "edgecolor": "#0072B2"},
    "hidden": {"facecolor": "#F4F4F4", "edgecolor": "#666666", "linestyle": "--"},
    "target": {"facecolor": "#FCE3B8", "edgecolor": "#D55E00", "linewidth": 1.8},
}
_SHARED: dict[str, Any] = {"color": "#009E73", "linewidth": 0.9, "alpha": 0.7}
_MOST_LABELLED, _MOST_LEVELS, _MOST_TABLES, _MOST_ROWS = 200, 24, 16, 16


def draw_tree(
    structure: Structure,
    tree: Tree | None = None,
    *,
    tables: bool = True,
    path: PathLike | None = None,
) -> Figure:
    """With `tree`, recognised gates are named, and the tables nearest the target are shown."""
    wiring = structure.wiring
    nodes = named_tree(structure, tree) if tree is not None and tables else {}
    # A wide gate has no one table to show.
    shown = [
        n
        for n in structure.nodes[::-1]
        if n in nodes and nodes[n].parents == structure.parents[n] != []
    ]
    n_tables = min(len(shown), _MOST_TABLES)
    width = max(9.0, 2.1 * min(len(wiring.levels) + 1, _MOST_LEVELS))
    height = 1 + 0.3 * min(max(np.ptp(_positions(wiring)[1]) + 1, 5), _MOST_LABELLED)
    across = int(width // 3)
    lower = 2.5 * math.ceil(n_tables / across)
    figure = new_figure(width, height + lower)
    upper: Any = figure
    if n_tables:
        upper, below = upper.subfigures(2, 1, height_ratios=[height, lower])
        _draw_tables(below, nodes, shown[:n_tables], across)
    _draw_wiring(upper.subplots(), structure, {} if tree is None else named_gates(structure, tree))
    upper.suptitle(f"The causes of {short(structure.target, 60)}")
    return saved(figure, path)


def _draw_wiring(axes: Any, structure: Structure, gates: dict[int, NamedGate]) -> None:
    wiring, names = structure.wiring, structure.nodes
    x, y = _positions(wiring)
    labelled = wiring.n_inputs <= _MOST_LABELLED and len(wiring.levels) < _MOST_LEVELS
    for child in wiring.gates:
        for node in wiring.parents[child]:
            start, end, bend = (x[node], y[node]), (x[child], y[child]), x[child] - 0.5
            if node in wiring.shared:  # a curve, which cannot be taken for part of a bracket
                middle = (x[node] + x[child]) / 2
                corners = [start, (middle, y[node]), (middle, y[child]), end]
                curve = Path(corners, [Path.MOVETO, *[Path.CURVE4] * 3])
                axes.add_patch(PathPatch(curve, fill=False, **_SHARED))
                mark = BezierSegment(np.array(corners))(0.5)
            else:
                corners = [start, (bend, y[node]), (bend, y[child]), end]
                axes.plot(*zip(*corners, strict=True), color="#888888", linewidth=0.9)
                mark = np.array([bend - 0.05, y[node]])
            if child in gates and node in gates[child].negated:
                axes.plot(*mark, "o", color="#444444", markerfacecolor="white", markersize=5)
    kinds = ["input"] * wiring.n_inputs + ["hidden"] * len(wiring.hidden) + ["target"]
    for node, name in enumerate(names):
        look = _LOOKS[kinds[node]]
        if labelled:
            label = short(name, 22) + (f"\n{gates[node].name}" if node in gates else "")
            axes.text(
                x[node],
                y[node],
                label,
                ha="center",
                va="center",
                fontsize=8,
                bbox={"boxstyle": "round", **look},
            )
        else:
            axes.plot(x[node], y[node], "o", color=look["edgecolor"], markersize=3)
    handles: list[Any] = [Patch(label=kind, **look) for kind, look in _LOOKS.items()]
    if any(gate.negated for gate in gates.values()):
        handles.append(
            Line2D([], [], marker="o", color="#444444", markerfacecolor="white", label="negated")
        )
    if wiring.shared:
        handles.append(Line2D([], [], label="shared cause", **_SHARED))
    axes.legend(handles=handles, loc="lower right", frameon=False, fontsize=8)
    axes.set(xlim=(-0.5, x.max() + 0.5), ylim=(y.min() - 0.8, y.max() + 0.8))
    axes.set_axis_off()


def _positions(wiring: Wiring) -> tuple[Floats, Floats]:
    """A column for each level. A gate stands beside its parents, unless another is there."""
    x, y = np.zeros((2, len(wiring.parents)))
    y[wiring.below[wiring.target]] = -np.arange(wiring.n_inputs)
    for height, level in enumerate(wiring.levels, 1):
        own = [
            [p for p in wiring.parents[n] if p not in wiring.shared] or list(wiring.parents[n])
            for n in level
        ]
        wanted = np.array([y[parents].mean() for parents in own])
        order, apart = (
            np.argsort(wanted, kind="stable"),
            np.arange(len(level)) * (1 if wiring.is_tree else 1.5),
        )
        nodes = np.array(level)[order]
        x[nodes], y[nodes] = height, isotonic_regression(wanted[order] - apart).x + apart
    return x, y


def _brief(states: Sequence[object], most: int) -> list[str]:
    """Short labels that still differ: the names' beginnings, or else their positions.

    >>> _brief(["Occurred", "NotOccurred"], 4), _brief(["level 1", "level 2"], 4)
    (['Occ…', 'Not…'], ['#1', '#2'])
    """
    labels = [short(state, max(most, 2)) for state in states]
    if len(set(labels)) < len(labels):
        return [f"#{position + 1}" for position in range(len(labels))]
    return labels


def _draw_tables(figure: Any, nodes: Nodes, names: list[str], across: int) -> None:
    figure.suptitle(
        "Tables. Hidden states are one labelling among many that predict alike.", fontsize=9
    )
    grid = figure.subplots(math.ceil(len(names) / across), across, squeeze=False).ravel()
    for axes in grid[len(names) :]:
        axes.set_axis_off()
    for axes, name in zip(grid, names, strict=False):
        node = nodes[name]
        axes.imshow(
            node.table, cmap="Blues", vmin=0, vmax=1, aspect="auto", interpolation="nearest"
        )
        given = ", ".join(short(parent, max(5, 36 // len(node.parents))) for parent in node.parents)
        axes.set_title(f"{short(name, 30)}\ngiven {short(given, 40)}", fontsize=8, loc="right")
        labels = _brief(node.states, 22 // len(node.states))
        axes.set_xticks(range(len(labels)), labels, fontsize=7)
        if len(node.table) > _MOST_ROWS or len(node.states) > 8:
            axes.set_yticks([])
            axes.set_ylabel(f"{len(node.table)} rows", fontsize=7)
            continue
        rows = product(*(_brief(nodes[p].states, 18 // len(node.parents)) for p in node.parents))
        axes.set_yticks(range(len(node.table)), map(" ".join, rows), fontsize=7)
        for (row, state), chance in np.ndenumerate(node.table):
            colour = "white" if chance > 0.6 else "black"
            axes.text(
                state,
                row,
                f"{round(chance, 2):g}",
                ha="center",
                va="center",
                fontsize=7,
                color=colour,
            )
