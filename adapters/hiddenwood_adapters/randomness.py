"""The `random_state` option, turned into a generator of our own."""

from typing import TypeAlias

import numpy as np

from hiddenwood.errors import check_count

Seed: TypeAlias = int | np.random.Generator | np.random.RandomState | None


def generator(random_state: Seed) -> np.random.Generator:
    """A generator for a seed; with None, a fresh one. numpy's global state is never used."""
    if isinstance(random_state, np.random.RandomState):
        return np.random.default_rng(random_state.randint(2**31))
    if random_state is None or isinstance(random_state, np.random.Generator):
        return np.random.default_rng(random_state)
    return np.random.default_rng(check_count("random_state", random_state, least=0))
