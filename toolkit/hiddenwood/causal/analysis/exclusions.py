"""The best setting among those that can be run, by branch and bound."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np

from hiddenwood.arrays import GAP, Ints

_MOST_SEARCHES = 500


def best_allowed(
    search: Callable[[Ints], tuple[Ints, bool]],
    score: Callable[[Ints], float],
    n_states: Sequence[int],
    fixed: Ints,
    excluded: Ints,
) -> tuple[Ints | None, bool]:
    """The best setting that fits no pattern of `excluded`, if any; and whether that is proved.

    `search` gives the best setting that keeps some inputs fixed, which bounds all that do.
    """
    found, highest, is_proved, n_searches = None, -np.inf, True, 0

    def searched(held: Ints) -> tuple[float, Ints, Ints]:
        nonlocal is_proved, n_searches
        setting, is_best = search(held)
        is_proved, n_searches = is_proved and is_best, n_searches + 1
        return score(setting), held, setting

    branches = [searched(fixed)]
    while branches:
        bound, held, setting = branches.pop()
        if bound <= highest:
            continue
        if not len(broken := _fitting(excluded, setting)):
            found, highest = setting, bound
        elif n_searches > _MOST_SEARCHES * (10 if found is None else 1):
            return found, False
        else:
            ways = (
                e for e in _ways_out(broken[0], held, n_states) if not len(_fitting(excluded, e))
            )
            branches += sorted(map(searched, ways), key=lambda branch: branch[0])
    return found, is_proved


def _fitting(patterns: Ints, setting: Ints) -> Ints:
    return np.asarray(patterns[((patterns == GAP) | (patterns == setting)).all(axis=1)])


def _ways_out(pattern: Ints, held: Ints, n_states: Sequence[int]) -> Iterator[Ints]:
    """`held`, split by the first input at which a setting leaves the pattern."""
    held = held.copy()
    for node in np.flatnonzero((pattern != GAP) & (held == GAP)).tolist():
        for state in sorted(set(range(n_states[node])) - {pattern[node]}):
            held[node] = state
            yield held.copy()
        held[node] = pattern[node]
