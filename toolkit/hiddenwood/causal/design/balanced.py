"""Balanced designs, for when nothing is known yet that could steer the trials.

A design is chosen for a low discrete discrepancy (Hickernell and Liu, "Uniform designs limit
aliasing", 2002). That is a weighted sum of how unevenly it tries each input's states, each pair's,
and so on, so orthogonal arrays minimise it. No setting is repeated before all have been tried.
"""

import math
from functools import lru_cache

import numpy as np

from hiddenwood.arrays import Bools, Floats, Ints, all_states
from hiddenwood.causal.model.wiring import Wiring

_DECAY = 0.1  # how much less a set of inputs counts for each one more that it has
_MOST_LISTED = 1024  # settings of the inputs that are balanced together
_EXCHANGES = 3  # passes, in which each trial may give way to a better one


def balanced(
    wiring: Wiring, n_trials: int, earlier: Ints, excluded: Ints, rng: np.random.Generator
) -> Ints:
    """Settings (trials, inputs) that, with the `earlier` ones, try all states about equally often.

    Many inputs are balanced in groups, whose rows are joined at random. An excluded pattern that
    spans two groups is left to the caller.
    """
    settings = np.empty((n_trials, wiring.n_inputs), dtype=np.int64)
    for group in _groups(wiring):
        shape = tuple(wiring.n_states[node] for node in group)
        listed = all_states(shape)
        is_within = (np.delete(excluded, group, axis=1) < 0).all(axis=1)
        allowed = ~matching(listed, excluded[is_within][:, group])
        tried = np.ravel_multi_index(tuple(earlier[:, group].T), shape)
        picks = _least_discrepant(_likeness(shape), allowed, tried, n_trials, rng)
        settings[:, group] = listed[rng.permutation(picks)]
    return settings


def matching(settings: Ints, patterns: Ints) -> Bools:
    """Which settings fit any pattern. In a pattern, -1 fits every state."""
    found = np.zeros(len(settings), dtype=bool)
    for pattern in patterns:
        found |= (settings[:, pattern >= 0] == pattern[pattern >= 0]).all(axis=1)
    return found


def _groups(wiring: Wiring) -> list[list[int]]:
    """The inputs in groups that can be listed. A gate's inputs stay together where they fit."""
    groups: list[list[int]] = [[]]
    placed: set[int] = set()

    def fits(nodes: list[int]) -> bool:
        return math.prod(wiring.n_states[node] for node in nodes) <= _MOST_LISTED

    for gate in wiring.gates:
        own = [
            node for node in wiring.parents[gate] if node < wiring.n_inputs and node not in placed
        ]
        placed.update(own)
        for nodes in [own] if fits(own) else [[node] for node in own]:
            if groups[-1] and nodes and not fits(groups[-1] + nodes):
                groups.append([])
            groups[-1] += nodes
    return groups


@lru_cache(maxsize=4)
def _likeness(shape: tuple[int, ...]) -> Floats:
    """The discrepancy's kernel between all settings, in table order."""
    kernel: Floats = np.ones((1, 1))
    for n_states in shape:
        own = 1 + _DECAY * (n_states * np.eye(n_states) - 1)
        kernel = np.kron(kernel, own).astype(float, copy=False)
    return kernel


def _least_discrepant(
    likeness: Floats, allowed: Bools, earlier: Ints, n_picks: int, rng: np.random.Generator
) -> Ints:
    """Each pick is, among the least tried settings, the one least like all other trials."""
    n_tried = np.bincount(earlier, minlength=len(allowed)).astype(float)
    # The noise breaks ties, so that studies with other seeds get other designs.
    crowding = likeness @ n_tried + 1e-9 * rng.random(len(allowed))
    n_tried[~allowed] = np.inf

    def pick() -> int:
        best = int(np.where(n_tried == n_tried.min(), crowding, np.inf).argmin())
        n_tried[best] += 1
        crowding[:] += likeness[best]
        return best

    picks = np.array([pick() for _ in range(n_picks)], dtype=np.intp)
    # Only the last picks have a choice: the others fill whole copies of the list.
    last = np.arange(n_picks)[-len(allowed) :]
    for place in np.tile(last, _EXCHANGES):
        n_tried[picks[place]] -= 1
        crowding -= likeness[picks[place]]
        picks[place] = pick()
    return picks
