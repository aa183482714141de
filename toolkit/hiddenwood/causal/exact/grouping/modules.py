"""Finding *modules*: groups that act through one number, from pairs of moves around one setting.

If some inputs act through a node of two states, or through one term of a formula, then moving any
other input scales all their effects alike. An input that scales them differently is part of the
module. So a module is found as a closure: from two groups, add whichever tells them apart.

A *move* changes one input of the `base` setting, and its *effect* is the change in the answer.
Making move b multiplies the effect of move a by 1 + scale(a, b). The answers may be imprecise, so
`Interactions` gives a lower and an upper bound on each scale.

A module is kept within the numbers of parents and rows for which FrugalExp asks a whole table.
"""

import math
from collections.abc import Iterator

import numpy as np

from hiddenwood.arrays import Bools, Floats, Ints
from hiddenwood.causal.exact.answers import Transcript
from hiddenwood.causal.exact.frugal import NARROW, SHORT_TABLE
from hiddenwood.causal.exact.grouping.groups import Group
from hiddenwood.causal.exact.grouping.interactions import Interactions
from hiddenwood.causal.model.settings import single_moves


def merge_modules(
    seen: Transcript,
    groups: list[Group],
    base: Ints,
    noise: float,
    rng: np.random.Generator,
) -> list[Group]:
    """The groups that are left once all modules are merged. Each of `groups` is a single input."""
    moved, owners = single_moves(seen.wiring, base, [group.inputs[0] for group in groups])
    interactions = Interactions(seen, base, moved, owners, noise, rng)
    low, high = interactions.scales()
    while len(groups) > 2:
        # These three are (groups, moves). Every move scales a group's own moves alike, so the
        # intervals for those are intersected.
        owns = np.array([np.isin(owners, group.inputs) for group in groups])
        lows = np.array([low[own].max(axis=0) for own in owns])
        highs = np.array([high[own].min(axis=0) for own in owns])
        taken, made = np.zeros(len(groups), dtype=bool), []
        for members in sorted(_closures(owns, lows, highs), key=np.count_nonzero):
            parts = [groups[at] for at in np.flatnonzero(members)]
            if (members & taken).any() or math.prod(len(p.pivots) for p in parts) > SHORT_TABLE:
                continue
            taken |= members
            inputs = np.concatenate([part.inputs for part in parts])
            strongest = moved[np.abs(interactions.effects * np.isin(owners, inputs)).argmax()]
            pivots = np.array([base[inputs], strongest[inputs]])
            made.append(Group(tuple(part.nest for part in parts), inputs, pivots, base[None]))
            # With this module made, a wider closure may fall into smaller ones, so they are redone.
            if members.sum() > 2:
                break
        if not made:
            break
        groups = [group for group, gone in zip(groups, taken, strict=True) if not gone] + made
    return groups


def _closures(owns: Bools, lows: Floats, highs: Floats) -> Iterator[Bools]:
    """For pairs of groups, the smallest set around them that no other group tells apart.

    The arguments are (groups, moves): which moves are a group's own, and the bounds on how each
    move scales the group. Each result is a mask (groups,) with at most `NARROW` members.
    """
    shown = np.flatnonzero(np.isfinite(lows).all(axis=1))
    owner = owns.argmax(axis=0)
    for one in shown:
        others = shown[shown > one]
        # A move tells two groups apart if their bounds on its scale do not overlap.
        clashes = np.maximum(lows[one], lows[others]) > np.minimum(highs[one], highs[others])
        for other in others[(clashes @ owns.T).sum(axis=1) <= NARROW]:
            members = np.isin(np.arange(len(owns)), [one, other])
            while members.sum() <= NARROW:
                added = owner[lows[members].max(axis=0) > highs[members].min(axis=0)]
                if members[added].all():
                    yield members
                    break
                members[added] = True
