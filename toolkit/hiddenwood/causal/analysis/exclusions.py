"""The best setting among those that can be run, by branch and bound.

A pattern is a setting with gaps. A branch is a pattern of held inputs, and its bound is the score
of its best setting when exclusions are ignored.
"""

from collections.abc import Callable, Iterator, Sequence

import numpy as np

from hiddenwood.arrays import GAP, Ints

_MOST_SEARCHES = 500  # While no allowed setting has been found, ten times as many are made.


def best_allowed(
    search: Callable[[Ints], tuple[Ints, bool]],
    score: Callable[[Ints], float],
    n_states: Sequence[int],
    fixed: Ints,
    excluded: Ints,
) -> tuple[Ints | None, bool]:
    """The best setting that fits `fixed` and no `excluded` pattern; and whether that is proved.

    `search` gives the best setting that fits a pattern, and whether that is proved.
    """
    best, highest, proofs = None, -np.inf, []

    def branch(held: Ints) -> tuple[float, Ints, Ints]:
        setting, is_proved = search(held)
        proofs.append(is_proved)
        return score(setting), held, setting

    def violated(setting: Ints) -> list[Ints]:
        return list(excluded[((excluded == GAP) | (excluded == setting)).all(axis=1)])

    stack = [branch(fixed)]
    while stack:
        bound, held, setting = stack.pop()
        if bound <= highest:
            continue
        patterns = violated(setting)
        if not patterns:
            best, highest = setting, bound
        elif len(proofs) > _MOST_SEARCHES * (10 if best is None else 1):
            return best, False
        else:
            ways = [way for way in _ways_out(patterns[0], held, n_states) if not violated(way)]
            # The branch with the highest bound goes on top, and so is searched first.
            stack += sorted(map(branch, ways), key=lambda each: each[0])
    return best, all(proofs)


def _ways_out(pattern: Ints, held: Ints, n_states: Sequence[int]) -> Iterator[Ints]:
    """Disjoint branches that hold all the settings of `held` that do not fit the `pattern`.

    Each agrees with the pattern up to one of the free inputs, and has another state at that one.
    """
    held = held.copy()
    for node in np.flatnonzero((pattern != GAP) & (held == GAP)).tolist():
        for state in sorted(set(range(n_states[node])) - {pattern[node]}):
            held[node] = state
            yield held.copy()
        held[node] = pattern[node]
