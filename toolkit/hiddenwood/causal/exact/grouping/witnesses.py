"""Finding a *witness* for each input: a setting at which moving it changes the answer.

This is adaptive group testing. The inputs that have none are redrawn all at once. If that changes
the answer, bisection finds one input that does so alone.
"""

from collections.abc import Iterable

import numpy as np

from hiddenwood.arrays import Bools, Floats, Ints
from hiddenwood.causal.exact.answers import Transcript
from hiddenwood.causal.exact.batching import Work, run_together
from hiddenwood.causal.model.settings import (
    corner_settings,
    natural_settings,
    single_moves,
    uniform_settings,
)

# The search ends after `_TRIES * (n_inputs + 5)` fruitless tries in a row. With ten inputs, a
# witness that one try in 40 would find is then found 19 times in 20.
_TRIES = 8
_BISECTIONS_A_ROUND = 3  # More at once would often find the same input.


class Witnesses:
    """The witnesses found so far. A change in an answer counts only if it exceeds `noise`."""

    def __init__(self, seen: Transcript, noise: float, rng: np.random.Generator) -> None:
        self._wiring, self._seen, self._noise, self._rng = seen.wiring, seen, noise, rng
        self.found: dict[int, Ints] = {}  # by input

    def look_around(self, setting: Ints, inputs: Iterable[int]) -> Floats:
        """Move each of `inputs` alone, and keep `setting` as the witness of any new one that shows.

        The result is (all inputs,): the largest change in the answer, or 0 for an input not tried.
        """
        moved, nodes = single_moves(self._wiring, setting, inputs)
        answers = self._seen.ask(np.vstack([setting, moved]), "search")
        sizes = np.zeros(self._wiring.n_inputs)
        np.maximum.at(sizes, nodes, np.abs(answers[1:] - answers[0]).max(axis=1))
        for node in np.flatnonzero(sizes > self._noise).tolist():
            self.found.setdefault(node, setting)
        return sizes

    def search(self, usual: Ints) -> None:
        """Go on until every input has a witness, or the rest seem not to matter.

        `usual` is the setting with every input off. A try takes a start, and redraws some inputs
        that lack a witness by copying them from a *donor*, which is one of many varied settings.
        """
        wiring, rng, n_fruitless = self._wiring, self._rng, 0
        varied = [uniform_settings(wiring, 100, rng), natural_settings(wiring, usual, 100, rng)]
        corners = corner_settings(wiring, usual).repeat(10, axis=0)
        donors = np.concatenate([self._seen.settings[:300], *varied, corners])
        while self._lacking.any() and n_fruitless < _TRIES * (wiring.n_inputs + 5):
            # An input is likeliest to show where another one has.
            near = np.array([*self.found.values(), usual])
            elsewhere = rng.permutation(self._seen.settings)[: len(near) + 4]
            size = max(_TRIES, n_fruitless // 2)
            starts = rng.choice(np.concatenate([near, elsewhere]), size)
            # Two tries in three redraw every input that lacks a witness, and the others half.
            is_redrawn = rng.random(starts.shape) < rng.choice([1, 1, 0.5], (size, 1))
            ends = np.where(is_redrawn & self._lacking, rng.choice(donors, size), starts)
            before, after = np.split(self._seen.ask(np.vstack([starts, ends]), "search"), 2)
            # With a change of this size, at least one of the steps between them must show.
            changes = np.abs(after - before).max(axis=1) > self._noise * wiring.n_inputs
            n_fruitless = 0 if changes.any() else n_fruitless + size
            rows, edges = np.flatnonzero(changes)[:_BISECTIONS_A_ROUND], list[Ints]()
            run_together(
                (self._bisect(starts[r], ends[r], edges) for r in rows), self._seen, "search"
            )
            for edge in edges:
                self.look_around(edge, np.flatnonzero(self._lacking))

    @property
    def _lacking(self) -> Bools:
        counts = enumerate(self._wiring.input_states)
        return np.array([count > 1 and node not in self.found for node, count in counts])

    def _bisect(self, low: Ints, high: Ints, edges: list[Ints]) -> Work[None]:
        """Narrow two settings to one input apart, record its witness, and add both to `edges`."""
        while np.count_nonzero(low != high) > 1:
            half, middle = self._rng.permutation(np.flatnonzero(low != high))[::2], low.copy()
            middle[half] = high[half]
            before, between, after = yield np.array([low, middle, high])
            is_below = np.abs(between - before).max() >= np.abs(after - between).max()
            low, high = (low, middle) if is_below else (middle, high)
        self.found.setdefault(int((low != high).argmax()), low)
        edges += [low, high]
