"""A gate of many Boolean parents as a chain of small tables, and the gates that only count.

One table for n parents has 2^n rows. A *chain* takes the parents in turn instead, as an automaton
does. Its first table takes some of them. Each later table, or *link*, takes the state of the one
before and one more parent, and so has the shape (earlier states * 2, states). The last link gives
the gate's own state. An OR of a thousand parents is then a thousand tables of four rows.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Self

import numpy as np

from hiddenwood.arrays import DRIFT, Bools, Floats, Ints, all_states

WIDEST_TABLE = 12  # parents, or 4,096 rows. In a network, a gate with more is spelled as a chain.
ROUNDING = 1e-12  # In a deterministic table, a smaller probability counts as 0.


def as_one_table(chain: Sequence[Floats]) -> Floats:
    """The table (rows, states) that a chain stands for. Its parents need not be Boolean."""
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
    """The parents whose second state makes the gate's second state less likely, on average.

    The average is over all states of the other parents, by a forward and a backward pass.
    """
    links = [link.reshape(-1, 2, link.shape[1]) for link in chain[1:]]
    forward = [chain[0].mean(axis=0)]  # the distribution of the state that enters each link
    for link in links[:-1]:
        forward.append(forward[-1] @ link.mean(axis=1))
    backward = np.array([0.0, 1.0])  # how likely each state makes the gate's second state
    lowers = []
    for link, entering in zip(links[::-1], forward[::-1], strict=False):
        lowers.append(_lowers(link @ backward, entering))
        backward = link.mean(axis=1) @ backward
        # Only differences matter. Unless they are rescaled, a wide OR rounds them all to 0.
        backward = (backward - backward.min()) / (np.ptp(backward) or 1)
    by_parents = (chain[0] @ backward).reshape((2,) * _n_first(chain))
    for place in reversed(range(by_parents.ndim)):
        lowers.append(_lowers(np.moveaxis(by_parents, place, -1).reshape(-1, 2), 1))
    return np.array(lowers[::-1], dtype=bool)


def _lowers(pairs: Floats, weights: Floats | int) -> bool:
    """Whether the second of each pair is lower, on a weighted average and beyond rounding."""
    changes = (pairs[:, 1] - pairs[:, 0]) * weights
    return bool(changes.sum() < -DRIFT * np.abs(changes).sum())


def _n_first(chain: Sequence[Floats]) -> int:
    """How many parents the first table takes."""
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
        # reached[count, state]: whether that state can occur after so many active parents.
        reached = np.zeros((first + 1, chain[0].shape[1]), dtype=bool)
        counts = (all_states([2] * first) ^ negated[:first]).sum(axis=1)
        np.logical_or.at(reached, counts, chain[0] > ROUNDING)
        for link, flip in zip(chain[1:], negated[first:].tolist(), strict=True):
            possible = (link > ROUNDING).reshape(-1, 2, link.shape[1])
            idle, active = (reached @ possible[:, state ^ flip] for state in (0, 1))
            reached = np.pad(idle, ((0, 1), (0, 0))) | np.pad(active, ((1, 0), (0, 0)))
        if reached.all(axis=1).any():  # Some count can give either state of the gate.
            return None
        return cls(tuple(negated.tolist()), tuple(reached[:, 1].tolist()))

    @property
    def at_least(self) -> int | None:
        """The k, if this is a k-of-n gate: 1 for an OR, and n for an AND."""
        k = self.truth.count(False)
        return k if 0 < k < len(self.truth) and all(self.truth[k:]) else None

    def __call__(self, states: Bools) -> Bools:
        """Whether the gate is in its second state, for its parents' states (parents, rows)."""
        counts = (states ^ np.array(self.negated)[:, None]).sum(axis=0)
        found: Bools = np.array(self.truth)[counts]
        return found

    def table(self) -> Floats:
        rows = all_states([2] * len(self.negated)).astype(bool)
        return np.eye(2)[self(rows.T).astype(np.intp)]

    def chain(self) -> list[Floats]:
        """The smallest chain for this gate whose first table takes two parents.

        A link's state stands for the count of active parents so far. A count's *future* is the part
        of `truth` that the remaining parents can still reach. Counts with one future share a state.
        """
        n_parents = len(self.negated)
        if n_parents <= 2:
            return [self.table()]
        truth = bytes(map(bool, self.truth))
        counts = np.array([0, 1]) ^ self.negated[0]  # one count for each state of the last link
        chain = []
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
    """The number of rows of `as_one_table`, without building it."""
    return len(chain[0]) * math.prod(len(b) // a.shape[1] for a, b in pairwise(chain))
