"""ControlExp: Table 2 of Tadepalli, Barrie and Russell, "Learning Causal Trees with Latent
Variables via Controlled Experimentation" (2019), for Boolean trees.

From the target down, find for each node a context (the paper's c) under which it shows at the
target, and controls (z and d) that turn it off and on. Its table can then be read row by row.
docs/methods/hidden-causes.md lists where the paper cannot be followed to the letter.
"""

from dataclasses import dataclass

import numpy as np

from hiddenwood.arrays import Ints, all_states
from hiddenwood.causal.bayes_net import BayesNet, two_states
from hiddenwood.causal.exact.answers import AnswerLog
from hiddenwood.causal.exact.normalize import normalize
from hiddenwood.causal.model.wiring import Wiring


@dataclass(frozen=True)
class Controls:
    """Two whole settings that share a node's context and turn the node off and on."""

    off: Ints
    on: Ints
    low: float  # the answer that stands for the node's state 0
    high: float  # the answer that stands for its state 1


@dataclass(frozen=True)
class Learned:
    """The result of ControlExp."""

    net: BayesNet
    indistinguishable: tuple[int, ...]  # hidden nodes that never showed, and so are constant


def control_exp(wiring: Wiring, log: AnswerLog, examples: Ints, gamma: float) -> Learned:
    """Learn every table. With no examples, the model is the constant 1/2.

    `examples` is (rows, inputs). A node shows if it moves the answer by more than `gamma`.
    """
    tables = {node: np.tile([1.0, 0.0], (wiring.n_rows(node), 1)) for node in wiring.gates}
    tables[wiring.target][:] = 0.5
    controls: dict[int, Controls] = {}
    if len(examples):
        answers = log.ask(examples, "example")[:, 1]
        extremes = examples[answers.argmin()], examples[answers.argmax()]
        controls[wiring.target] = Controls(*extremes, low=0.0, high=1.0)

    for node in reversed(wiring.gates):
        if node not in controls:
            continue
        own = controls[node]
        for parent in wiring.parents[node]:
            if parent in wiring.hidden:
                found = _find_controls(wiring, log, examples, parent, own, gamma)
                if found:
                    controls[parent] = found
        answers = log.ask(_table_settings(wiring, node, controls), "table")[:, 1]
        on = (answers - own.low) / (own.high - own.low)
        tables[node] = two_states(on)

    # Controls found among examples need not be the extremes, so entries can leave [0, 1].
    # Clipping would change the function; normalising does not.
    net = normalize(BayesNet.of(wiring, list(tables.values())))
    return Learned(net, tuple(node for node in wiring.hidden if node not in controls))


def _find_controls(
    wiring: Wiring, log: AnswerLog, examples: Ints, node: int, above: Controls, gamma: float
) -> Controls | None:
    """Search the examples for the context in which `node` shows most, then for its controls.

    `above` has the controls of the node's child. The result is None if the node never shows.
    """
    own, below_child = wiring.below[node], wiring.below[wiring.child[node]]
    candidates = _overwritten(above.off, below_child, examples)
    answers = log.ask(candidates, "search")[:, 1]
    for reference in (above.off, above.on):
        swapped = candidates.copy()
        swapped[:, own] = reference[own]
        effects = np.abs(answers - log.ask(swapped, "search")[:, 1])
        if effects.max() > gamma:
            variants = _overwritten(candidates[effects.argmax()], own, examples)
            shown = log.ask(variants, "search")[:, 1]
            return Controls(
                variants[shown.argmin()], variants[shown.argmax()], shown.min(), shown.max()
            )
    return None


def _overwritten(setting: Ints, inputs: Ints, examples: Ints) -> Ints:
    """`setting` once for each example, with `inputs` taken from that example."""
    settings = np.tile(setting, (len(examples), 1))
    settings[:, inputs] = examples[:, inputs]
    return settings


def _table_settings(wiring: Wiring, node: int, controls: dict[int, Controls]) -> Ints:
    """For each row of the node's table, a setting that puts its parents in those states."""
    rows = all_states(wiring.parent_states(node))
    settings = np.tile(controls[node].off, (len(rows), 1))
    for states, parent in zip(rows.T, wiring.parents[node], strict=True):
        if parent < wiring.n_inputs:
            settings[:, parent] = states
        elif parent in controls:
            inputs, found = wiring.below[parent], controls[parent]
            settings[:, inputs] = np.array([found.off[inputs], found.on[inputs]])[states]
    return settings
