"""Settings to try: random ones, the corners, and those next to a given one."""

from collections.abc import Iterable, Sequence

import numpy as np

from hiddenwood.arrays import Ints
from hiddenwood.causal.model.wiring import Wiring


def uniform_settings(wiring: Wiring, n_rows: int, rng: np.random.Generator) -> Ints:
    """Every input in any of its states with equal chance: (rows, inputs)."""
    return rng.integers(wiring.n_states[: wiring.n_inputs], size=(n_rows, wiring.n_inputs))


def natural_settings(
    wiring: Wiring, usual: Sequence[int] | Ints, n_rows: int, rng: np.random.Generator
) -> Ints:
    """Each row moves inputs off their `usual` states at its own rate, log-uniform in [0.02, 1].

    Uniform settings trip nearly every fault tree. These range from calm to everything wrong.
    """
    n_states = np.array(wiring.n_states[: wiring.n_inputs])
    rates = np.exp(rng.uniform(np.log(0.02), 0, size=(n_rows, 1)))
    moved = rng.random((n_rows, wiring.n_inputs)) < rates
    shifts = rng.integers(1, np.maximum(n_states, 2), size=moved.shape)
    settings: Ints = (np.asarray(usual) + moved * shifts) % n_states
    return settings


def corner_settings(wiring: Wiring, *usual: Ints) -> Ints:
    """Where all inputs agree: each in its first state, in its second, or in its last; and each in
    its `usual` state, or one step past it.
    """
    n_states = np.array(wiring.n_states[: wiring.n_inputs])
    by_place = [np.minimum(place, n_states - 1) for place in (0, 1, n_states.max())]
    shifted = [(np.asarray(each, dtype=int) + step) % n_states for each in usual for step in (0, 1)]
    return np.unique(np.array([*by_place, *shifted], dtype=wiring.dtype), axis=0)


def single_moves(wiring: Wiring, setting: Ints, inputs: Iterable[int]) -> tuple[Ints, Ints]:
    """The setting with one of these inputs in another state, in every way; and which it is."""
    moves = [(n, s) for n in inputs for s in range(wiring.n_states[n]) if s != setting[n]]
    nodes, states = np.reshape(moves, (-1, 2)).T.astype(int)
    moved = np.tile(setting, (len(moves), 1))
    moved[np.arange(len(moves)), nodes] = states
    return moved, nodes


def neighbourhood(wiring: Wiring, setting: Ints) -> Ints:
    """The setting, and then all that differ from it in one input."""
    return np.vstack([setting, single_moves(wiring, setting, range(wiring.n_inputs))[0]])
