"""Groups that act through one number, found from pairs of moves around one setting.

If some inputs act through a node of two states, or through one term of a formula, then moving any
other input scales all their effects alike. An input that does not is part of the group.
"""

import math
from collections.abc import Iterator

import numpy as np

from hiddenwood.arrays import Bools, Floats, Ints
from hiddenwood.causal.exact.answers import Retraced
from hiddenwood.causal.exact.grouping.groups import Group
from hiddenwood.causal.exact.grouping.interactions import Interactions
from hiddenwood.causal.model.settings import single_moves
from hiddenwood.causal.model.wiring import Wiring

_MOST_PARENTS, _MOST_ROWS = 6, 256


def merge_modules(
    wiring: Wiring,
    seen: Retraced,
    groups: list[Group],
    base: Ints,
    noise: float,
    rng: np.random.Generator,
) -> list[Group]:
    """The groups that are left once all such gates of a few parents are made."""
    moved, owners = single_moves(wiring, base, [group.inputs[0] for group in groups])
    interactions = Interactions(seen, base, moved, owners, noise, rng)
    sizes, (low, high) = np.abs(interactions.effects), interactions.scales()
    while len(groups) > 2:
        rows = np.array([np.isin(owners, group.inputs) for group in groups])
        lows = np.array([low[own].max(axis=0) for own in rows])
        highs = np.array([high[own].min(axis=0) for own in rows])
        taken, made = np.zeros(len(groups), dtype=bool), []
        for members in sorted(_closures(rows, lows, highs), key=np.count_nonzero):
            parts = [groups[at] for at in np.flatnonzero(members)]
            if (members & taken).any() or math.prod(len(p.pivots) for p in parts) > _MOST_ROWS:
                continue
            taken, inputs = taken | members, np.concatenate([part.inputs for part in parts])
            strongest = moved[(sizes * rows[members].any(axis=0)).argmax()]
            pivots = np.array([base[inputs], strongest[inputs]])
            made.append(Group(tuple(part.nest for part in parts), inputs, pivots, base[None]))
            if members.sum() > 2:  # a part of a wider one may yet be a gate with what was just made
                break
        if not made:
            break
        groups = [group for group, gone in zip(groups, taken, strict=True) if not gone] + made
    return groups


def _closures(rows: Bools, lows: Floats, highs: Floats) -> Iterator[Bools]:
    """For pairs of groups, the smallest set around them that no other group tells apart."""
    shown = np.flatnonzero(np.isfinite(lows).all(axis=1))
    owner = rows.argmax(axis=0)
    for one in shown:
        others = shown[shown > one]
        clashes = np.maximum(lows[one], lows[others]) > np.minimum(highs[one], highs[others])
        for other in others[(clashes @ rows.T).sum(axis=1) <= _MOST_PARENTS]:
            members = np.isin(np.arange(len(rows)), [one, other])
            while members.sum() <= _MOST_PARENTS:
                added = owner[lows[members].max(axis=0) > highs[members].min(axis=0)]
                if members[added].all():
                    yield members
                    break
                members[added] = True
