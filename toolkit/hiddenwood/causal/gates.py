"""Recognising familiar gates among Boolean tables, up to relabelling of hidden states."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from hiddenwood.arrays import Floats
from hiddenwood.causal.tree import Tree
from hiddenwood.causal.wiring import combinations

_EXACT, _NEARLY = 1e-5, 0.2


@dataclass(frozen=True)
class NamedGate:
    name: str
    negated: tuple[int, ...]  # the parents that act when they are off


def recognise(tree: Tree, on_states: Sequence[int]) -> dict[int, NamedGate]:
    """`on_states` says which state of each input, and of the target, counts as on.

    A hidden node's on state is the one that most of its parents push it towards.
    """
    wiring, on, found = tree.wiring, list(on_states), {}
    for node in wiring.gates:
        parents = wiring.parents[node]
        if any(wiring.n_states[each] != 2 for each in (node, *parents)):
            continue
        rows = combinations(wiring.parent_states(node)) == [on[parent] for parent in parents]
        chances = tree.tables[node][:, on[node]]
        effects = np.array([chances[column].mean() - chances[~column].mean() for column in rows.T])
        if node != wiring.target and np.sign(effects).sum() < 0:
            on[node], chances, effects = 1 - on[node], 1 - chances, -effects
        negated = effects < -_EXACT
        if name := _name(rows, negated, chances, stretched=node != wiring.target):
            flipped = () if "XOR" in name else np.array(parents)[negated].tolist()
            found[node] = NamedGate(name, tuple(flipped))
    return found


def _name(rows: Floats, negated: Floats, chances: Floats, *, stretched: bool) -> str | None:
    """`stretched`: a hidden table is known only up to a linear stretch of its probabilities."""
    active, n_parents = rows ^ negated, rows.shape[1]
    counts = active.sum(axis=1)
    truths = {f"{k}-of-{n_parents}": counts >= k for k in range(2, n_parents)}
    truths |= (
        {"AND": counts == n_parents, "OR": counts > 0} if n_parents > 1 else {"copy": counts > 0}
    )
    if n_parents > 1:
        truths |= {"XOR": rows.sum(axis=1) % 2 == 1, "NOT XOR": rows.sum(axis=1) % 2 == 0}
    name, truth = min(truths.items(), key=lambda each: np.abs(chances - each[1]).max())
    distance = np.abs(chances - truth).max()
    if distance <= _EXACT:
        return name
    if n_parents > 1 and _is_noisy_or(active, 1 - chances, stretched):
        return "noisy-OR"
    if n_parents > 1 and _is_noisy_or(~active, chances, stretched):
        return "noisy-AND"
    return f"nearly {name}" if distance <= _NEARLY else None


def _is_noisy_or(active: Floats, off: Floats, stretched: bool) -> bool:
    """Whether each active parent multiplies the chance of staying off by its own factor."""
    n_parents = active.shape[1]
    by_pattern = off[np.argsort(active @ 2 ** np.arange(n_parents))]
    none, first, second, both = by_pattern[:4]
    floor = 0.0
    if stretched:
        if (interaction := none + both - first - second) <= _EXACT:
            return False
        floor = (none * both - first * second) / interaction
    if none - floor <= _EXACT:
        return False
    factors = (by_pattern[2 ** np.arange(n_parents)] - floor) / (none - floor)
    fitted = floor + (none - floor) * np.where(active, factors, 1).prod(axis=1)
    in_range = ((factors > -_EXACT) & (factors < 1 - _EXACT)).all()
    return bool(in_range and np.abs(fitted - off).max() <= _EXACT)
