"""Balanced designs, for when nothing is known yet that could steer the trials.

A design is chosen for a low discrete discrepancy (Hickernell and Liu, "Uniform designs limit
aliasing", 2002). That is a weighted sum of how unevenly it tries each input's states, each pair's,
and so on, so orthogonal arrays minimise it. No setting is repeated before all have been tried.
"""

import math

import numpy as np

from hiddenwood.arrays import GAP, Bools, Floats, Ints, all_states
from hiddenwood.causal.model.settings import matching
from hiddenwood.causal.model.wiring import Wiring

_DECAY = 0.1  # Balance in a set of inputs counts this much less for each further input in it.
_MOST_LISTED = 1024  # A group of inputs has at most so many settings, so its kernel takes 8 MB.
_EXCHANGES = 3  # In each pass of exchanges, every trial may give way to a better one.


def balanced(
    wiring: Wiring, n_trials: int, earlier: Ints, excluded: Ints, rng: np.random.Generator
) -> Ints:
    """Settings (trials, inputs) that, with the `earlier` ones, try all states about equally often.

    Many inputs are balanced in groups, whose rows are joined at random. An excluded pattern that
    spans two groups is left to the caller.
    """
    settings = np.empty((n_trials, wiring.n_inputs), dtype=np.int64)
    for group in _groups(wiring):
        shape = [wiring.n_states[node] for node in group]
        listed = all_states(shape)
        is_within = (np.delete(excluded, group, axis=1) == GAP).all(axis=1)
        allowed = ~matching(listed, excluded[is_within][:, group])
        tried = np.ravel_multi_index(tuple(earlier[:, group].T), shape)
        # The discrepancy is the sum of this kernel over all pairs of trials.
        kernel: Floats = np.ones((1, 1))
        for n_states in shape:
            kernel = np.kron(kernel, 1 + _DECAY * (n_states * np.eye(n_states) - 1)).astype(float)
        picks = _least_discrepant(kernel, allowed, tried, n_trials, rng)
        settings[:, group] = listed[rng.permutation(picks)]
    return settings


def _groups(wiring: Wiring) -> list[list[int]]:
    """The inputs in groups that can be listed. A gate's inputs stay together where they fit."""
    groups: list[list[int]] = [[]]
    unplaced = set(range(wiring.n_inputs))

    def fits(nodes: list[int]) -> bool:
        return math.prod(wiring.n_states[node] for node in nodes) <= _MOST_LISTED

    for gate in wiring.gates:
        inputs = [node for node in wiring.parents[gate] if node in unplaced]
        unplaced.difference_update(inputs)
        for nodes in [inputs] if fits(inputs) else [[node] for node in inputs]:
            if groups[-1] and nodes and not fits(groups[-1] + nodes):
                groups.append([])
            groups[-1] += nodes
    return groups


def _least_discrepant(
    kernel: Floats, allowed: Bools, earlier: Ints, n_picks: int, rng: np.random.Generator
) -> Ints:
    """Each pick is, among the least tried settings, the one least like all other trials."""
    n_tried = np.bincount(earlier, minlength=len(allowed)).astype(float)
    # The noise breaks ties, so that studies with other seeds get other designs.
    crowding = kernel @ n_tried + 1e-9 * rng.random(len(allowed))
    n_tried[~allowed] = np.inf

    def pick() -> int:
        best = int(np.where(n_tried == n_tried.min(), crowding, np.inf).argmin())
        n_tried[best] += 1
        crowding[:] += kernel[best]
        return best

    picks = np.array([pick() for _ in range(n_picks)], dtype=np.intp)
    # Only the last picks have a choice, since the others fill whole copies of the list.
    last = np.arange(n_picks)[-len(allowed) :]
    for place in np.tile(last, _EXCHANGES):
        n_tried[picks[place]] -= 1
        crowding -= kernel[picks[place]]
        picks[place] = pick()
    return picks
