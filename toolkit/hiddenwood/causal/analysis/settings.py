"""The settings that an analysis puts to a network, and how many of them it can afford."""

import math
from collections.abc import Callable, Sequence

import numpy as np
from scipy.special import logsumexp

from hiddenwood.arrays import GAP, Floats, Ints, all_states
from hiddenwood.causal.analysis.diagram import TooLarge
from hiddenwood.causal.bayes_net import BayesNet
from hiddenwood.causal.inference.passes import elimination
from hiddenwood.errors import InputError

_MOST_WORK = 2**29  # entries of tables and factors, over all rows: a few seconds
_MOST_LISTED = 2**18
_TILTS = (0, 0, 0.01, 0.03, 0.1, 0.3, 1)  # from the priors towards uniform


def affordable_rows(tree: BayesNet, *, with_gaps: bool = False) -> int:
    """How many predictions a question may take."""
    wiring = tree.wiring
    work = sum(table.size + 8 for table in tree.tables)
    if any(with_gaps or node >= wiring.n_inputs for node in wiring.shared):
        free = range(len(wiring.parents)) if with_gaps else wiring.gates
        try:
            work += 4 * elimination(wiring, frozenset(free)).entries
        except InputError:
            return 0
    return _MOST_WORK // work


def every_setting(n_states: Sequence[int], fixed: Ints | None, most: int) -> Ints:
    """In table order, with the inputs that are not gaps in `fixed` held there."""
    fixed = np.full(len(n_states), GAP) if fixed is None else fixed
    counts = [n if state == GAP else 1 for n, state in zip(n_states, fixed, strict=True)]
    if math.prod(counts) > min(most, _MOST_LISTED, 32 * _MOST_LISTED // len(counts)):
        raise TooLarge
    return (all_states(counts) + np.maximum(fixed, 0)).astype(np.int16)


def neighbours(settings: Ints, n_states: Sequence[int]) -> Ints:
    """Each setting with each input in each of its states: (settings × all states, inputs)."""
    inputs = np.repeat(np.arange(len(n_states)), n_states)
    moved = np.repeat(settings[:, None], len(inputs), axis=1)
    moved[:, np.arange(len(inputs)), inputs] = np.concatenate([*map(np.arange, n_states)])
    return moved.reshape(-1, len(n_states))


def weighted_settings(
    priors: Sequence[Floats], n_rows: int, rng: np.random.Generator
) -> tuple[Ints, Floats]:
    """Draws in which rare states are common, and weights that make them stand for the priors."""
    tilts = np.array(_TILTS)[:, None]
    chosen = rng.integers(len(tilts), size=n_rows)
    settings = np.empty((n_rows, len(priors)), dtype=np.int16)
    logs = np.zeros((len(tilts), n_rows))
    for node, prior in enumerate(priors):
        tilted = (1 - tilts) * prior + tilts / len(prior)
        passed = tilted.cumsum(axis=1)[chosen, :-1] <= rng.random((n_rows, 1))
        settings[:, node] = passed.sum(axis=1)
        with np.errstate(divide="ignore"):
            logs += np.log(tilted)[:, settings[:, node]]
    return settings, len(tilts) * np.exp(logs[0] - logsumexp(logs, axis=0))


def climbed(
    score: Callable[[Ints], Floats], starts: Ints, n_states: Sequence[int], fixed: Ints, most: int
) -> tuple[Ints, float]:
    """The best setting found, and its score, by moving one input at a time from each start."""
    best, highest = starts[0], float(score(starts[:1])[0])
    for setting in starts:
        reached = -np.inf
        while (most := most - sum(n_states)) >= 0:
            around = np.where(fixed == GAP, neighbours(setting[None], n_states), fixed)
            if (scores := score(around)).max() <= reached:
                break
            setting, reached = around[scores.argmax()], scores.max()
        if reached > highest:
            best, highest = setting, float(reached)
    return best, highest
