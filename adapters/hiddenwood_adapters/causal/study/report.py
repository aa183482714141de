"""One page about a study: the tree, its tables and their uncertainty, and the learning curve."""

from itertools import islice, product

import pandas as pd
from matplotlib.figure import Figure

from hiddenwood.arrays import Floats
from hiddenwood.causal.trials.posterior import Posterior, logit_interval
from hiddenwood_adapters.causal.plots import draw_tree
from hiddenwood_adapters.causal.structure import Structure
from hiddenwood_adapters.causal.study.status import Status
from hiddenwood_adapters.causal.tables import named_tree
from hiddenwood_adapters.figures import PALETTE, new_figure, tidy
from hiddenwood_adapters.files.atomic import PathLike
from hiddenwood_adapters.files.page import Section, write_page
from hiddenwood_adapters.networks.nodes import Nodes

_MOST_ROWS = 256


def write_report(
    structure: Structure, status: Status, posterior: Posterior, curve: pd.DataFrame, path: PathLike
) -> None:
    nodes = named_tree(structure, posterior.tree)
    gates = list(
        zip([*structure.hidden, structure.target], posterior.table_deviations(), strict=True)
    )
    lead = (
        f"After {status.n_trials:,} trials, with {status.n_pending:,} pending, predicted "
        f"probabilities are off by an estimated {status.error:.3f} on average. "
        + (status.contradiction or "The data do not contradict the wiring.")
    )
    sections = [
        Section("The wiring", figure=draw_tree(structure, posterior.tree, tables=False)),
        Section(
            "Learning curve",
            "The error that the model expects of itself, after the first trials told.",
            _curve(curve),
        ),
        Section(
            "Tables",
            "Each probability comes with a 90% interval. Trials fix a hidden node's "
            "table only up to a relabelling and a stretch of its states, so its intervals stay "
            "wider than those of the predictions.",
        ),
        *(
            Section(str(name), table=_table(nodes, name, deviations), folded=True)
            for name, deviations in gates[::-1]
        ),
    ]
    write_page(path, f"Study of {structure.target}", lead, sections)


def _curve(points: pd.DataFrame) -> Figure:
    figure = new_figure(8, 3.4)
    axes = figure.subplots()
    axes.plot(points.trials, points.error, marker="o", color=PALETTE[0])
    axes.set(xlabel="trials", ylabel="estimated error", xlim=(0, None), ylim=(0, None))
    tidy(axes)
    return figure


def _table(nodes: Nodes, name: str, deviations: Floats) -> pd.DataFrame:
    node = nodes[name]
    settings = islice(product(*(nodes[parent].states for parent in node.parents)), _MOST_ROWS)
    rows = [
        [
            *map(str, setting),
            *(f"{p:.2f} ({a:.2f} to {b:.2f})" for p, a, b in zip(*numbers, strict=True)),
        ]
        for setting, *numbers in zip(
            settings, node.table, *logit_interval(node.table, deviations, 0.9), strict=False
        )
    ]
    if len(node.table) > _MOST_ROWS:
        rows.append([f"and {len(node.table) - _MOST_ROWS} more rows"])
    return pd.DataFrame(
        rows, columns=[*node.parents, *(f"P({name} = {state})" for state in node.states)]
    )
