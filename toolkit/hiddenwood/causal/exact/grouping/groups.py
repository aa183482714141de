"""Groups of inputs, trees of them, and how many states some settings of a group stand for."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from hiddenwood.arrays import Floats, Ints
from hiddenwood.causal.model.wiring import Wiring

Nest: TypeAlias = "int | tuple[Nest, ...]"  # a tree: an input, or the parents of a gate


@dataclass(frozen=True, eq=False)
class Group:
    """Inputs that are taken to reach the target only through one hidden node; or a single input."""

    nest: Nest
    inputs: Ints
    pivots: Ints  # (states, its inputs): a setting for each state that has shown
    contexts: Ints  # whole settings, at which the pivots give different answers


def states_of(rows: Floats, noise: float | None) -> tuple[Ints, Floats]:
    """The indices of the fewest rows that span all; and each row's weights on them, (rows, states).

    A row holds the answers at one setting of a group, in all contexts. So each chosen row stands
    for one state that the group's node needs.

    Without `noise`, rows are certain, and each equals a chosen one. Otherwise each is a mix of them
    whose weights sum to 1, and they are picked as in a QR decomposition with pivoting.
    """
    if noise is None:
        keys: dict[bytes, int] = {}
        kinds = [keys.setdefault(row.tobytes(), len(keys)) for row in np.ascontiguousarray(rows)]
        return np.unique(kinds, return_index=True)[1], np.eye(len(keys))[kinds]
    offsets, chosen = rows - rows[0], [0]
    left = offsets.copy()
    while np.abs(left).max() > noise * len(chosen) and len(chosen) < len(rows):
        chosen.append(int(np.square(left).sum(axis=1).argmax()))
        direction = left[chosen[-1]] / np.linalg.norm(left[chosen[-1]])
        left -= np.outer(left @ direction, direction)
    weights = np.linalg.lstsq(offsets[chosen[1:]].T, offsets.T)[0].T
    return np.array(chosen), np.column_stack([1 - weights.sum(axis=1), weights])


def wired(nest: Nest, flat: Wiring, n_states: int) -> Wiring:
    """The wiring of a tree, with `n_states` for each hidden node.

    `flat` has the same inputs and target, and no hidden nodes.
    """
    parents = list(flat.parents[:-1])

    def number(part: Nest) -> int:
        if isinstance(part, int):
            return part
        parents.append(tuple(map(number, part)))
        return len(parents) - 1

    number(nest if isinstance(nest, tuple) else (nest,))
    hidden = [n_states] * (len(parents) - len(flat.parents))
    return Wiring(tuple(parents), (*flat.input_states, *hidden, flat.n_states[-1]))


def inputs_in(nest: Nest) -> list[int]:
    return [nest] if isinstance(nest, int) else [n for part in nest for n in inputs_in(part)]


def halved(nests: Sequence[Nest]) -> Nest:
    """A balanced binary tree, for parts about whose grouping nothing is known."""
    middle = len(nests) // 2
    return (halved(nests[:middle]), halved(nests[middle:])) if middle else nests[0]


def with_the_rest(nest: Nest, n_inputs: int) -> Nest:
    """The inputs that have not mattered go in a branch of their own, in case they do."""
    rest = sorted(set(range(n_inputs)) - set(inputs_in(nest)))
    if not rest:
        return nest
    return halved(rest) if nest == () else (nest, halved(rest))
