"""The settings from which a study picks its trials.

The *served* settings are those at which its predictions should be good. An *excluded* pattern is a
setting with gaps, and no trial may match it.
"""

import math

import numpy as np

from hiddenwood.arrays import GAP, Ints
from hiddenwood.causal.design.balanced import balanced
from hiddenwood.causal.model.settings import matching, natural_settings, uniform_settings
from hiddenwood.causal.model.wiring import Wiring

POOL = 1500  # So many candidates are drawn at a time, which bounds the work of choosing.
_UNIFORM_SHARE = 0.25  # This share of unsteered trials reaches states that no example has.
_REDRAWS = 20  # After so many moves, a setting that is still excluded is given up.


def served_settings(wiring: Wiring, examples: Ints, rng: np.random.Generator) -> Ints:
    """A sample of the examples, or uniform settings if there are none."""
    if not len(examples):
        return uniform_settings(wiring, POOL // 3, rng)
    return rng.permutation(examples)[:POOL]


def first_plate(
    wiring: Wiring,
    examples: Ints,
    earlier: Ints,
    excluded: Ints,
    n_trials: int,
    rng: np.random.Generator,
) -> Ints:
    """Trials for when no fit can steer them yet: a balanced design, or part of one.

    In a deep tree, nearly all balanced settings give one outcome. So most trials are like the
    examples, unless there are none, or there is room to try every setting.
    """
    has_room = math.prod(wiring.input_states) <= n_trials + len(earlier)
    n_balanced = n_trials if has_room or not len(examples) else round(_UNIFORM_SHARE * n_trials)
    plate = balanced(wiring, n_balanced, earlier, excluded, rng)
    if n_balanced < n_trials:
        usual = _similar(wiring, examples, n_trials - n_balanced, rng)
        plate = rng.permutation(np.concatenate([plate, usual]))
    spare = runnable(wiring, served_settings(wiring, examples, rng), excluded, n_trials, rng)
    return np.concatenate([avoiding(wiring, plate, excluded, rng), spare])[:n_trials]


def runnable(
    wiring: Wiring, served: Ints, excluded: Ints, n_rows: int, rng: np.random.Generator
) -> Ints:
    """Varied settings that are not excluded: `n_rows` of them, or none if none is found."""
    n_drawn = max(n_rows, POOL)
    is_uniform = rng.random((n_drawn, 1)) < _UNIFORM_SHARE
    uniform, usual = uniform_settings(wiring, n_drawn, rng), _similar(wiring, served, n_drawn, rng)
    allowed = avoiding(wiring, np.where(is_uniform, uniform, usual), excluded, rng)
    return np.resize(allowed, (n_rows, wiring.n_inputs)) if len(allowed) else allowed


def avoiding(wiring: Wiring, settings: Ints, excluded: Ints, rng: np.random.Generator) -> Ints:
    """The settings, with single inputs redrawn until they match no excluded pattern.

    A setting that still matches one after `_REDRAWS` rounds is dropped.
    """
    settings = settings.copy()
    for pattern in np.tile(excluded, (_REDRAWS, 1)):
        rows = np.flatnonzero(matching(settings, pattern[None]))
        inputs = rng.choice(np.flatnonzero(pattern != GAP), len(rows))
        settings[rows, inputs] = rng.integers(np.array(wiring.n_states)[inputs])
    return settings[~matching(settings, excluded)]


def crossed(
    wiring: Wiring, bases: Ints, donors: Ints, n_rows: int, rng: np.random.Generator
) -> Ints:
    """Random rows of `bases`, each with the inputs below one node taken from a row of `donors`."""
    children, nodes = rng.choice(bases, n_rows), rng.integers(wiring.target, size=n_rows)
    for child, donor, node in zip(children, rng.choice(donors, n_rows), nodes, strict=True):
        child[wiring.below[node]] = donor[wiring.below[node]]
    return children


def _similar(wiring: Wiring, served: Ints, n_rows: int, rng: np.random.Generator) -> Ints:
    """In equal shares: served settings, crosses of them, and settings around the commonest."""
    commonest = [np.bincount(column).argmax() for column in served.T]
    kinds = [
        rng.choice(served, n_rows),
        crossed(wiring, served, served, n_rows, rng),
        natural_settings(wiring, np.array(commonest), n_rows, rng),
    ]
    return np.array(kinds)[rng.integers(len(kinds), size=n_rows), np.arange(n_rows)]
