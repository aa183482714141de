"""Recognising familiar gates among Boolean tables: AND, OR, k-of-n, XOR and their noisy forms.

A gate is given as a chain of tables (see `chains.py`), which for a narrow gate is just one. A
parent is *active* when it is on, or when it is off if it is negated.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from hiddenwood.arrays import Bools, Floats, Ints, all_states
from hiddenwood.causal.analysis.diagram import ROUNDING
from hiddenwood.causal.model.wiring import Wiring
from hiddenwood.chains import Counting, lowering, n_rows, through_chain

_ALL_NEGATED = {"copy": "NOT", "AND": "NOR", "OR": "NAND"}
_LEARNED = 1e-5  # A learned entry may be off by this much.
_NEARLY = 0.2  # A table this close to a gate's is called "nearly" that gate.


@dataclass(frozen=True)
class NamedGate:
    """A gate of a known kind, such as an OR, and which of its parents are negated."""

    name: str
    negated: tuple[int, ...] = ()  # the parents that act when they are off

    def spelled(self, names: Sequence[str], n_parents: int) -> str:
        """The name with its negations. `names` are those of all nodes.

        >>> NamedGate("AND", (1,)).spelled("abc", 2), NamedGate("AND", (0, 1)).spelled("abc", 2)
        ('AND (not b)', 'NOR')
        """
        *manner, kind = self.name.split(" ")
        if len(self.negated) == n_parents and kind in _ALL_NEGATED:
            return " ".join([*manner, _ALL_NEGATED[kind]])
        return self.name + "".join(f" (not {names[parent]})" for parent in self.negated)


def boolean_gates(
    wiring: Wiring, chains: Sequence[Sequence[Floats]], on: Sequence[int], *, literal: bool = False
) -> dict[int, NamedGate]:
    """The gates that have a name. `on` says which state of each node counts as on.

    Unless the tables are `literal`, they were learned. A hidden one is then known only up to a
    linear stretch of its probabilities, and small differences are passed over.
    """
    n_states = [*wiring.input_states, *(chain[-1].shape[1] for chain in chains)]
    found = {}
    for node, chain in zip(wiring.gates, chains, strict=True):
        parents = np.array(wiring.parents[node])
        is_boolean = all(n_states[each] == 2 for each in (node, *parents))
        # A chain that repeats a parent has more rows.
        if not is_boolean or n_rows(chain) != 2 ** len(parents):
            continue
        parents_on = np.take(on, parents)
        is_wide = len(chain) > 1
        # (rows, parents). A wide gate is only sampled, and in its sample a 1 stands for the state
        # that makes the gate's second state more likely.
        states = (
            _some_rows(len(parents)) ^ lowering(chain)
            if is_wide
            else all_states([2] * len(parents))
        )
        is_on = states == parents_on
        chances = through_chain(chain, states)[:, on[node]]
        # A parent is negated if turning it on makes the gate less likely to be on.
        if is_wide:
            # `lowering` speaks of second states, so it is flipped where just one of the two is on.
            negated = lowering(chain) == (parents_on == on[node])
            if np.isin(chances, (0, 1)).all() and Counting.of(chain) is None:
                continue  # The sampled rows are deterministic, but the whole is no counting gate.
        else:
            negated = np.array([chances[a].mean() < chances[~a].mean() - _LEARNED for a in is_on.T])
        is_stretched = node != wiring.target and not literal
        name = _name(is_on, negated, chances, ROUNDING if literal else _LEARNED, is_stretched)
        if name:
            found[node] = NamedGate(name, () if "XOR" in name else tuple(parents[negated].tolist()))
    return found


def _some_rows(n_parents: int) -> Ints:
    """A sample (rows, parents) of the 0/1 rows of a table that is too large to list.

    It has the rows that `_is_noisy_or` reads: no 1, each single 1, and the first parent with each
    other; then their complements; and eight random rows for each count of 1s.
    """
    few = np.eye(n_parents + 1, n_parents, k=-1, dtype=np.intp)
    few = np.concatenate([few, few[1:2] | few[2:]])
    orders = np.random.default_rng(0).permuted(np.tile(np.arange(n_parents), (8, 1)), axis=1)
    by_count = (orders[:, None] < np.arange(n_parents)[:, None]).reshape(-1, n_parents)
    return np.concatenate([few, 1 - few, by_count])


def _name(
    is_on: Bools, negated: Bools, chances: Floats, slack: float, is_stretched: bool
) -> str | None:
    """The name of the familiar gate that these rows match to within `slack`, if there is one.

    `is_on` is (rows, parents), and `chances` has the gate's chance of being on in each row. If the
    table `is_stretched`, the chances are known only up to a linear map.
    """
    active, n_parents = is_on ^ negated, len(negated)
    counts, is_odd = active.sum(axis=1), is_on.sum(axis=1) % 2 == 1
    truths = {"copy": counts > 0}
    if n_parents > 1:
        truths = {f"{k}-of-{n_parents}": counts >= k for k in range(2, n_parents)}
        truths |= {"AND": counts == n_parents, "OR": counts > 0, "XOR": is_odd, "NOT XOR": ~is_odd}
    distances = {name: np.abs(chances - truth).max() for name, truth in truths.items()}
    nearest = min(distances, key=distances.__getitem__)
    if distances[nearest] <= slack:
        return nearest
    if n_parents > 1 and _is_noisy_or(active, 1 - chances, is_stretched):
        return "noisy-OR"
    if n_parents > 1 and _is_noisy_or(~active, chances, is_stretched):
        return "noisy-AND"
    return f"nearly {nearest}" if distances[nearest] <= _NEARLY else None


def _is_noisy_or(active: Bools, off: Floats, is_stretched: bool) -> bool:
    """Whether each active parent multiplies the chance of staying `off` by a factor of its own.

    In a stretched table, that holds for the chance less a floor, which two parents determine.
    """
    counts = active.sum(axis=1)
    # The chance of staying off with no active parent, and with each parent active alone.
    none = off[counts == 0][0]
    alone = off[(active & (counts == 1)[:, None]).argmax(axis=0)]
    floor = 0.0
    if is_stretched:
        both = off[active[:, 0] & active[:, 1] & (counts == 2)][0]
        interaction = none + both - alone[0] - alone[1]
        if interaction <= _LEARNED:
            return False
        # This solves (none - floor) * (both - floor) = (alone[0] - floor) * (alone[1] - floor).
        floor = (none * both - alone[0] * alone[1]) / interaction
    if none - floor <= _LEARNED:
        return False
    factors = (alone - floor) / (none - floor)
    fitted = floor + (none - floor) * np.where(active, factors, 1).prod(axis=1)
    in_range = ((factors > -_LEARNED) & (factors < 1 - _LEARNED)).all()
    return bool(in_range and np.abs(fitted - off).max() <= _LEARNED)
