"""Groups of inputs, and the count of the states that some of their settings stand for."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from hiddenwood.arrays import Floats, Ints
from hiddenwood.causal.model.wiring import Wiring

Nest: TypeAlias = "int | tuple[Nest, ...]"  # an input, or the parents of a gate


@dataclass(frozen=True, eq=False)
class Group:
    nest: Nest
    inputs: Ints
    pivots: Ints  # (states, its inputs): a setting for each state that has shown
    contexts: Ints  # whole settings, at which they differ


def states_of(rows: Floats, noise: float | None) -> tuple[Ints, Floats]:
    """The fewest rows that stand for all, and each row's weights on them.

    Without `noise`, rows are certain and each equals one of those. Otherwise it is a signed mix.
    """
    if noise is None:
        keys: dict[bytes, int] = {}
        kinds = [keys.setdefault(row.tobytes(), len(keys)) for row in np.ascontiguousarray(rows)]
        return np.unique(kinds, return_index=True)[1], np.eye(len(keys))[kinds]
    moves, chosen = rows - rows[0], [0]
    left = moves.copy()
    while np.abs(left).max() > noise * len(chosen) and len(chosen) < len(rows):
        chosen.append(int(np.square(left).sum(axis=1).argmax()))
        direction = left[chosen[-1]] / np.linalg.norm(left[chosen[-1]])
        left -= np.outer(left @ direction, direction)
    weights = np.linalg.lstsq(moves[chosen[1:]].T, moves.T, rcond=None)[0].T
    return np.array(chosen), np.column_stack([1 - weights.sum(axis=1), weights])


def wired(nest: Nest, input_states: Sequence[int], n_outcomes: int, n_hidden: int = 2) -> Wiring:
    """For a nest that has every input once."""
    parents: list[tuple[int, ...]] = [()] * len(input_states)

    def number(part: Nest) -> int:
        if isinstance(part, int):
            return part
        parents.append(tuple(map(number, part)))
        return len(parents) - 1

    number(nest if isinstance(nest, tuple) else (nest,))
    hidden = [n_hidden] * (len(parents) - len(input_states) - 1)
    return Wiring(tuple(parents), (*input_states, *hidden, n_outcomes))


def chain_of(nests: Sequence[Nest]) -> Nest:
    """Parts about which nothing is known, two at a time."""
    if len(nests) == 1:
        return nests[0]
    return chain_of(nests[: len(nests) // 2]), chain_of(nests[len(nests) // 2 :])
