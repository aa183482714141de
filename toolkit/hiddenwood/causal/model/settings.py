"""Making settings. A setting gives every input a state, and a batch is (rows, inputs).

A *pattern* is a setting with gaps, each of which stands for every state.
"""

import math
from collections.abc import Callable, Iterable, Sequence

import numpy as np

from hiddenwood.arrays import GAP, Bools, Floats, Ints, all_states
from hiddenwood.causal.model.wiring import Wiring

_LEAST_RATE = 0.02  # At this rate, one input in fifty is off its usual state.


def uniform_settings(wiring: Wiring, n_rows: int, rng: np.random.Generator) -> Ints:
    """Settings in which all states of an input are equally likely."""
    return rng.integers(wiring.input_states, size=(n_rows, wiring.n_inputs))


def many_settings(wiring: Wiring, rng: np.random.Generator, most: int = 20_000) -> Ints:
    """Every setting in random order, or a sample if there are too many."""
    if math.prod(wiring.input_states) > most:
        return uniform_settings(wiring, most, rng)
    return rng.permutation(all_states(wiring.input_states))


def natural_settings(
    wiring: Wiring, usual: Sequence[int] | Ints, n_rows: int, rng: np.random.Generator
) -> Ints:
    """Settings in which anything from a few inputs to all of them are off their usual states.

    `usual` is one setting, or one for each row. Each row moves inputs at a rate of its own, which
    is log-uniform. Uniform settings would nearly always trip a fault tree, and so tell little.
    """
    n_states = np.array(wiring.input_states)
    rates = np.exp(rng.uniform(np.log(_LEAST_RATE), 0, size=(n_rows, 1)))
    is_moved = rng.random((n_rows, wiring.n_inputs)) < rates
    shifts = rng.integers(1, np.maximum(n_states, 2), size=is_moved.shape)
    settings: Ints = (usual + is_moved * shifts) % n_states
    return settings


def corner_settings(wiring: Wiring, *usual: Ints) -> Ints:
    """Settings in which all inputs do alike.

    All are in their first state, their second or their last; or all are as in one of the `usual`
    settings, or one state past that.
    """
    n_states = np.array(wiring.input_states)
    by_place = [np.minimum(place, n_states - 1) for place in (0, 1, n_states.max())]
    shifted = [(setting.astype(int) + step) % n_states for setting in usual for step in (0, 1)]
    return np.unique(np.array([*by_place, *shifted], dtype=wiring.dtype), axis=0)


def single_moves(wiring: Wiring, setting: Ints, inputs: Iterable[int]) -> tuple[Ints, Ints]:
    """Each way to put one of the `inputs` in another state: the settings, and the inputs moved."""
    moves = [(n, s) for n in inputs for s in range(wiring.n_states[n]) if s != setting[n]]
    nodes, states = np.reshape(moves, (-1, 2)).T.astype(int)
    moved = np.tile(setting, (len(moves), 1))
    moved[np.arange(len(moves)), nodes] = states
    return moved, nodes


def neighbourhood(wiring: Wiring, setting: Ints) -> Ints:
    """The setting, and then all that differ from it in one input."""
    return np.vstack([setting, single_moves(wiring, setting, range(wiring.n_inputs))[0]])


def with_each_state(settings: Ints, n_states: Sequence[int]) -> Ints:
    """Each setting with each input in each of its states: (settings × all states, inputs)."""
    inputs = np.repeat(np.arange(len(n_states)), n_states)
    moved = np.repeat(settings[:, None], len(inputs), axis=1)
    moved[:, np.arange(len(inputs)), inputs] = np.concatenate([*map(np.arange, n_states)])
    return moved.reshape(-1, len(n_states))


def across_the_boundary(
    outcome: Callable[[Bools], Floats], starts: Bools, rng: np.random.Generator
) -> tuple[Bools, Bools]:
    """Pairs of Boolean settings that are one input apart, and mostly differ in their `outcome`.

    Each is found by bisection, on a random path from one of the `starts` to its opposite.
    """
    n_rows, n_inputs = starts.shape
    # A path flips the inputs in the order of their `steps`, so `steps < k` are its first k flips.
    steps, first = rng.random(starts.shape).argsort(axis=1), outcome(starts)
    low, high = np.zeros((n_rows, 1), dtype=int), np.full((n_rows, 1), n_inputs)
    for _ in range(n_inputs.bit_length()):
        middle = (low + high) // 2
        is_same = (outcome(starts ^ (steps < middle)) == first)[:, None]
        low, high = np.where(is_same, middle, low), np.where(is_same, high, middle)
    return starts ^ (steps < low), starts ^ (steps < high)


def matching(settings: Ints, patterns: Ints) -> Bools:
    """Which settings fit any of the patterns."""
    fits = np.zeros(len(settings), dtype=bool)
    for pattern in patterns:
        is_named = pattern != GAP
        fits |= (settings[:, is_named] == pattern[is_named]).all(axis=1)
    return fits


def hill_climb(
    score: Callable[[Ints], Floats], starts: Ints, n_states: Sequence[int], fixed: Ints, most: int
) -> tuple[Ints, float]:
    """The best setting found by changing one input at a time from each start, and its score.

    All settings fit the pattern `fixed`. The best starts come first, since the search ends after
    scoring `most` settings.
    """
    starts = starts[np.argsort(-score(starts), kind="stable")]
    best, highest = starts[0], float(score(starts[:1])[0])
    for setting in starts:
        reached = -np.inf
        while most >= sum(n_states):
            most -= sum(n_states)
            around = np.where(fixed == GAP, with_each_state(setting[None], n_states), fixed)
            scores = score(around)
            if scores.max() <= reached:
                break
            setting, reached = around[scores.argmax()], scores.max()
        if reached > highest:
            best, highest = setting, float(reached)
    return best, highest
