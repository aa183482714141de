"""Finding a rule that is right on every labelled cell that it covers.

A *condition* allows some states of one input: those on one side of a threshold, or one named
state, or all but one. A rule grows from a seed row, by the condition with the most information
gain, as in Quinlan's FOIL ("Learning Logical Definitions from Relations", 1990).
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from hiddenwood.arrays import Bools, Ints
from hiddenwood.causal.formula import Decision, Rule


class RuleFinder:
    """Methods take the rows that are `left`, which no earlier rule has covered, as a mask."""

    def __init__(
        self, cells: Ints, labels: Ints, n_states: Sequence[int], is_ordered: Sequence[bool]
    ) -> None:
        self._labels = labels
        self._conditions: list[tuple[int, Bools]] = []
        for node, count in enumerate(n_states):
            flags = (
                np.tri(count, dtype=bool)[:-1] if is_ordered[node] else np.eye(count, dtype=bool)
            )
            self._conditions += [(node, each) for each in (*flags, *~flags) if count > 1]
        holds = [allowed[cells[:, node]] for node, allowed in self._conditions]
        self._holds = np.reshape(holds, (-1, len(cells))).astype(np.float32)  # (conditions, rows)

    def simple(self, left: Bools) -> Rule | None:
        """The rule of one condition that covers most rows, if any is right."""
        is_label = self._labels[:, None] == np.arange(self._labels.max() + 1)
        counts = self._holds @ (is_label & left[:, None]).astype(np.float32)
        covered = counts.max(axis=1) * (np.count_nonzero(counts, axis=1) == 1)
        if not covered.any():
            return None
        return self._rule([int(covered.argmax())], int(counts[covered.argmax()].argmax()))

    def grown(self, seed: int, left: Bools) -> Rule:
        """A rule that covers the seed row. No other row may have its cell and another label."""
        is_right = self._labels == self._labels[seed]
        usable = np.flatnonzero(self._holds[:, seed])
        holds, covered, chosen = self._holds[usable], left.copy(), []
        while (covered & ~is_right).any():
            n_right, n_wrong = (
                holds @ (covered & each).astype("f") for each in (is_right, ~is_right)
            )
            gains = n_right * np.log(n_right / (n_right + n_wrong) / is_right[covered].mean())
            gains[n_wrong == (covered & ~is_right).sum()] = -np.inf
            chosen.append(int(gains.argmax()))
            covered &= holds[chosen[-1]] > 0
        # Later conditions may have made an earlier one needless, or needlessly narrow.
        wrong = (left & ~is_right).astype(np.float32)
        right = (left & is_right).astype(np.float32)
        for _ in range(len(chosen)):
            del chosen[0]
            by_others = holds[chosen].prod(axis=0)
            if wrong @ by_others:
                is_enough = holds @ (wrong * by_others) == 0
                chosen.append(int((holds @ (right * by_others) * is_enough).argmax()))
        return self._rule(usable[chosen].tolist(), int(self._labels[seed]))

    def _rule(self, chosen: list[int], label: int) -> Rule:
        allowed: dict[int, Bools] = {}
        for node, flags in (self._conditions[place] for place in sorted(chosen)):
            allowed[node] = flags & allowed.get(node, True)
        return Rule({node: tuple(flags.tolist()) for node, flags in allowed.items()}, label)


def shortened(decision: Decision, cells: Ints, labels: Ints) -> Decision:
    """A list of rules without the rules and conditions that the labelled cells do not call for.

    A condition may only serve to leave room for a later rule. So without it, its rule is tried
    further down the list too.
    """

    def shorter(rules: tuple[Rule, ...]) -> Iterator[tuple[Rule, ...]]:
        for place, rule in enumerate(rules):
            others = rules[:place] + rules[place + 1 :]
            yield others
            for node in rule.allowed if len(rule.allowed) > 1 else ():
                wider = Rule({n: own for n, own in rule.allowed.items() if n != node}, rule.label)
                # It must follow every rule that decides one of its cells otherwise.
                is_wrong = wider.applies(cells) & (labels != rule.label)
                later = 0
                while later < len(others) and is_wrong.any():
                    is_wrong &= ~others[later].applies(cells)
                    later += 1
                if not is_wrong.any():
                    yield *others[: max(later, place)], wider, *others[max(later, place) :]

    while True:
        rivals = (replace(decision, rules=rules) for rules in shorter(decision.rules))
        better = next((each for each in rivals if (each.labels(cells) == labels).all()), None)
        if better is None:
            return decision
        decision = better


def grouped(decision: Decision, cells: Ints, labels: Ints) -> Decision:
    """With each rule moved up to the last one of its label, if the labelled cells allow that.

    People write the rules for one outcome together, so that order is likelier, and reads better.
    """
    for place in range(len(decision.rules)):
        *before, rule = decision.rules[: place + 1]
        after = [n + 1 for n, other in enumerate(before) if other.label == rule.label]
        if after and after[-1] < place:
            before.insert(after[-1], rule)
            moved = replace(decision, rules=(*before, *decision.rules[place + 1 :]))
            decision = moved if (moved.labels(cells) == labels).all() else decision
    return decision
