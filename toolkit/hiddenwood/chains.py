"""A gate of many Boolean parents as a chain of small tables, and the gates that only count.

In a chain, the first table takes some of the parents. Each later one takes the state of the one
before, which changes slowest, and one more parent. The last gives the gate's own state.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Self

import numpy as np

from hiddenwood.arrays import Bools, Floats, Ints, all_states

WIDEST_TABLE = 12  # parents; in a network, a gate with more is spelled as a chain
_ROUNDING = 1e-12


def as_one_table(chain: Sequence[Floats]) -> Floats:
    """(table rows, states), the first parent changing slowest. Parents may have any states."""
    table = chain[0]
    for link in chain[1:]:
        table = (table @ link.reshape(table.shape[1], -1)).reshape(-1, link.shape[1])
    return table


def through_chain(chain: Sequence[Floats], states: Ints) -> Floats:
    """The gate's distribution (rows, states) for its parents' states (rows, parents)."""
    first = _n_first(chain)
    found = chain[0][states[:, :first] @ 2 ** np.arange(first)[::-1]]
    for link, state in zip(chain[1:], states[:, first:].T, strict=True):
        by_state = link.reshape(-1, 2, link.shape[1])
        found = np.where(state[:, None], found @ by_state[:, 1], found @ by_state[:, 0])
    return np.asarray(found)


def lowering(chain: Sequence[Floats]) -> Bools:
    """The parents whose second state makes the gate's second state less likely, on average."""
    first, before = _n_first(chain), [chain[0].mean(axis=0)]
    links = [link.reshape(-1, 2, link.shape[1]) for link in chain[1:]]
    for link in links[:-1]:
        before.append(before[-1] @ link.mean(axis=1))
    worth, effects = np.array([0.0, 1.0]), []
    for link, chances in zip(links[::-1], before[::-1], strict=False):
        effects.append(_effect(link @ worth, chances))
        worth = link.mean(axis=1) @ worth
        worth = (worth - worth.min()) / (np.ptp(worth) or 1)  # or a wide OR would round to 1
    by_row = (chain[0] @ worth).reshape((2,) * first)
    for place in reversed(range(first)):
        pairs = np.moveaxis(by_row, place, -1).reshape(-1, 2)
        effects.append(_effect(pairs, np.ones(len(pairs))))
    return np.array(effects[::-1]) < 0


def _effect(pairs: Floats, weights: Floats) -> float:
    changes = (pairs[:, 1] - pairs[:, 0]) * weights
    return float(changes.sum()) if abs(changes.sum()) > 1e-9 * np.abs(changes).sum() else 0.0


def _n_first(chain: Sequence[Floats]) -> int:
    return len(chain[0]).bit_length() - 1


@dataclass(frozen=True)
class Counting:
    """A gate that depends only on how many parents are active: OR, AND, k-of-n, XOR and the like.

    A parent is active in its second state, or in its first if it is `negated`. With `count`
    active parents, the gate is in its second state if ``truth[count]``.

    >>> two_of_three = Counting((False, False, True), (False, False, True, True))
    >>> Counting.of(two_of_three.chain()) == two_of_three, two_of_three.at_least
    (True, 2)
    """

    negated: tuple[bool, ...]
    truth: tuple[bool, ...]

    @classmethod
    def of(cls, chain: Sequence[Floats]) -> Self | None:
        """The gate that a chain spells, if it only counts. One whole table is a chain too."""
        negated, first = lowering(chain), _n_first(chain)
        reached = np.zeros((first + 1, chain[0].shape[1]), dtype=bool)  # by count and state
        counts = (all_states([2] * first) ^ negated[:first]).sum(axis=1)
        np.logical_or.at(reached, counts, chain[0] > _ROUNDING)
        for link, flip in zip(chain[1:], negated[first:].tolist(), strict=True):
            possible = (link > _ROUNDING).reshape(-1, 2, link.shape[1])
            idle, active = (reached @ possible[:, state ^ flip] for state in (0, 1))
            reached = np.pad(idle, ((0, 1), (0, 0))) | np.pad(active, ((1, 0), (0, 0)))
        if reached.all(axis=1).any():
            return None
        return cls(tuple(negated.tolist()), tuple(reached[:, 1].tolist()))

    @property
    def at_least(self) -> int | None:
        """The k, if this is a k-of-n gate: 1 for an OR, and n for an AND."""
        k = self.truth.count(False)
        return k if 0 < k < len(self.truth) and all(self.truth[k:]) else None

    def __call__(self, states: Bools) -> Bools:
        """For the parents' states, (parents, rows)."""
        counts = (states ^ np.array(self.negated)[:, None]).sum(axis=0)
        found: Bools = np.array(self.truth)[counts]
        return found

    def table(self) -> Floats:
        rows = all_states([2] * len(self.negated)).astype(bool)
        return np.eye(2)[self(rows.T).astype(np.intp)]

    def chain(self) -> list[Floats]:
        """The first table takes two parents. Counts that have the same future are one state."""
        n_parents = len(self.negated)
        if n_parents <= 2:
            return [self.table()]
        truth = bytes(map(bool, self.truth))
        counts, chain = np.array([0, 1]) ^ self.negated[0], []
        for seen, flip in enumerate(self.negated[1:], 2):
            futures = [truth[c : c + n_parents - seen + 1] for c in range(seen + 1)]
            states = list(dict.fromkeys(futures)) if seen < n_parents else [b"\0", b"\1"]
            number = {future: state for state, future in enumerate(states)}
            reached = np.array([number[future] for future in futures])
            after = (counts[:, None] + (np.array([0, 1]) ^ flip)).ravel()
            chain.append(np.eye(len(states))[reached[after]])
            counts = np.unique(reached, return_index=True)[1]
        return chain


def n_rows(chain: Sequence[Floats]) -> int:
    """Of the one table that the chain stands for."""
    return len(chain[0]) * math.prod(len(b) // a.shape[1] for a, b in pairwise(chain))
