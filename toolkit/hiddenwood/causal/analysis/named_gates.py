"""Recognising familiar gates among Boolean tables, and sums and products among numbers."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from hiddenwood.arrays import Bools, Floats, Ints, all_states
from hiddenwood.causal.model.wiring import Wiring
from hiddenwood.chains import Counting, as_one_table, lowering, n_rows, through_chain

_EXACT, _LITERAL, _NEARLY = 1e-5, 1e-13, 0.2
_MOST_ROWS = 2**16


@dataclass(frozen=True)
class NamedGate:
    name: str
    negated: tuple[int, ...]  # the parents that act when they are off


def recognise(
    wiring: Wiring, chains: Sequence[Sequence[Floats]], on: Sequence[int], *, literal: bool = False
) -> dict[int, NamedGate]:
    """`on` says which state of each node counts as on.

    Unless the tables are `literal`, they were learned: a hidden one is then known only up to a
    linear stretch of its probabilities, and small differences are passed over.
    """
    n_states = [*wiring.n_states[: wiring.n_inputs], *(chain[-1].shape[1] for chain in chains)]
    found = {}
    for node, chain in zip(wiring.gates, chains, strict=True):
        parents = wiring.parents[node]
        if any(n_states[each] != 2 for each in (node, *parents)):
            continue
        if len(chain[0]) << len(chain) - 1 != 1 << len(parents):  # a chain that repeats a parent
            continue
        parents_on = np.array([on[parent] for parent in parents])
        if len(chain) > 1:
            negated = lowering(chain) == (parents_on == on[node])
            states = _some_rows(len(parents)) ^ lowering(chain)
        else:
            states = all_states([2] * len(parents))
        rows, chances = states == parents_on, through_chain(chain, states)[:, on[node]]
        if len(chain) == 1:
            negated = np.array([chances[a].mean() < chances[~a].mean() - _EXACT for a in rows.T])
        stretched = node != wiring.target and not literal
        name = _name(rows, negated, chances, _LITERAL if literal else _EXACT, stretched=stretched)
        is_certain = np.isin(chances, (0, 1)).all()
        if name and not (len(chain) > 1 and is_certain and Counting.of(chain) is None):
            flipped = () if "XOR" in name else np.array(parents)[negated].tolist()
            found[node] = NamedGate(name, tuple(flipped))
    return found


def _some_rows(n_parents: int) -> Ints:
    """Of a table too large to list: rows with up to two parents apart, and some for each count."""
    few = np.concatenate([np.zeros((1, n_parents)), np.eye(n_parents)]).astype(np.intp)
    few = np.concatenate([few, few[1:2] | few[2:]])
    orders = np.random.default_rng(0).permuted(np.tile(np.arange(n_parents), (8, 1)), axis=1)
    by_count = (orders[:, None] < np.arange(n_parents)[:, None]).reshape(-1, n_parents)
    return np.concatenate([few, 1 - few, by_count])


def _name(
    rows: Bools, negated: Bools, chances: Floats, slack: float, *, stretched: bool
) -> str | None:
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
    if distance <= slack:
        return name
    if n_parents > 1 and _is_noisy_or(active, 1 - chances, stretched):
        return "noisy-OR"
    if n_parents > 1 and _is_noisy_or(~active, chances, stretched):
        return "noisy-AND"
    return f"nearly {name}" if distance <= _NEARLY else None


def _is_noisy_or(active: Bools, off: Floats, stretched: bool) -> bool:
    """Whether each active parent multiplies the chance of staying off by its own factor."""
    counts = active.sum(axis=1)
    none, alone = off[counts == 0][0], off[(active & (counts == 1)[:, None]).argmax(axis=0)]
    first, second, both = alone[0], alone[1], off[active[:, 0] & active[:, 1] & (counts == 2)][0]
    floor = 0.0
    if stretched:
        if (interaction := none + both - first - second) <= _EXACT:
            return False
        floor = (none * both - first * second) / interaction
    if none - floor <= _EXACT:
        return False
    factors = (alone - floor) / (none - floor)
    fitted = floor + (none - floor) * np.where(active, factors, 1).prod(axis=1)
    in_range = ((factors > -_EXACT) & (factors < 1 - _EXACT)).all()
    return bool(in_range and np.abs(fitted - off).max() <= _EXACT)


def recognise_arithmetic(
    wiring: Wiring, chains: Sequence[Sequence[Floats]]
) -> dict[int, NamedGate]:
    """A number may be a "sum" or "product" of a term for each parent, up to scale and shift."""
    found = {}
    for node, chain in zip(wiring.gates, chains, strict=True):
        shape, is_number = wiring.parent_states(node), chain[-1].shape[1] == 2
        if is_number and len(shape) > 1 and n_rows(chain) == wiring.n_rows(node) <= _MOST_ROWS:
            values = as_one_table(chain)[:, 1].reshape(shape)
            if name := _operation(values):
                found[node] = NamedGate(name, ())
    return found


def _operation(values: Floats) -> str | None:
    centred, slack, axes = values - values.mean(), 1e-7 * np.ptp(values), range(values.ndim)
    terms = [centred.mean(axis=tuple(set(axes) - {axis}), keepdims=True) for axis in axes]
    if np.abs(centred - sum(terms)).max() <= slack:
        return "sum"
    rows = (np.moveaxis(values, axis, 0).reshape(values.shape[axis], -1) for axis in axes)
    return "product" if _is_product(rows, slack) else None


def _is_product(unfoldings: Iterable[Floats], slack: float) -> bool:
    """Whether one shift leaves each parent's rows multiples of each other."""
    shifts = []
    for rows in unfoldings:
        step = (moves := rows - rows[0])[np.abs(moves).max(axis=1).argmax()]
        basis = np.column_stack([np.ones(len(step)), step])
        fit = np.linalg.lstsq(basis, rows.T, rcond=None)[0]
        if np.abs(basis @ fit - rows.T).max() > slack:
            return False
        shifts += fit[0].tolist()
    return bool(np.ptp(shifts) <= 100 * slack)
