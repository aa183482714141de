"""For each input, a setting at which it changes the answer."""

from collections.abc import Iterable
from functools import partial

import numpy as np

from hiddenwood.arrays import Bools, Floats, Ints
from hiddenwood.causal.exact.answers import Retraced
from hiddenwood.causal.exact.batching import Work, run_together
from hiddenwood.causal.model.settings import (
    corner_settings,
    natural_settings,
    single_moves,
    uniform_settings,
)
from hiddenwood.causal.model.wiring import Wiring

_TRIES_A_ROUND, _BISECTIONS_A_ROUND = 8, 3
_PATIENCE, _PATIENCE_AN_INPUT = 40, 8  # fruitless tries, before the rest are taken not to matter


class Witnesses:
    def __init__(
        self, wiring: Wiring, seen: Retraced, noise: float, rng: np.random.Generator
    ) -> None:
        self._wiring, self._seen, self._noise, self._rng = wiring, seen, noise, rng
        self.found: dict[int, Ints] = {}

    def look_around(self, setting: Ints, inputs: Iterable[int]) -> Floats:
        """How far each input moves the answer there; 0 for those that are not tried."""
        moved, nodes = single_moves(self._wiring, setting, inputs)
        answers = self._seen.ask(np.vstack([setting, moved]), "search")
        sizes = np.zeros(self._wiring.n_inputs)
        np.maximum.at(sizes, nodes, np.abs(answers[1:] - answers[0]).max(axis=1))
        for node in np.flatnonzero(sizes > self._noise).tolist():
            self.found.setdefault(node, setting)
        return sizes

    def search(self, usual: Ints) -> None:
        """Redraw the inputs that have no witness, all at once. If that shows, bisect for one."""
        wiring, rng, fruitless = self._wiring, self._rng, 0
        known = self._seen.everything()[0]
        corners = corner_settings(wiring, usual)
        varied = [uniform_settings(wiring, 100, rng), natural_settings(wiring, usual, 100, rng)]
        donors = np.concatenate([known[:300], *varied, corners.repeat(10, axis=0)])
        while (lacking := self._lacking).any() and fruitless < self._patience:
            near = np.array([*self.found.values(), usual])
            starts = np.concatenate([near, known[rng.permutation(len(known))[: len(near) + 4]]])
            starts = rng.choice(starts, size := max(_TRIES_A_ROUND, fruitless // 2))
            redrawn = lacking & (
                rng.random((size, len(lacking))) < rng.choice([1, 1, 0.5], (size, 1))
            )
            ends = np.where(redrawn, rng.choice(donors, size), starts)
            first, last = np.split(self._seen.ask(np.vstack([starts, ends]), "search"), 2)
            differ = np.flatnonzero(self._differ(first, last))[:_BISECTIONS_A_ROUND]
            fruitless, edges = 0 if len(differ) else fruitless + size, list[Ints]()
            works = [self._bisect(starts[row], ends[row], edges) for row in differ]
            run_together(works, partial(self._seen.ask, kind="search"), self._seen.is_new)
            for edge in edges:
                self.look_around(edge, np.flatnonzero(self._lacking))
            known = self._seen.everything()[0]

    @property
    def _lacking(self) -> Bools:
        has_choice = np.array(self._wiring.n_states[: self._wiring.n_inputs]) > 1
        return has_choice & ~np.isin(np.arange(self._wiring.n_inputs), list(self.found))

    @property
    def _patience(self) -> int:
        return _PATIENCE + _PATIENCE_AN_INPUT * self._wiring.n_inputs

    def _differ(self, first: Floats, second: Floats) -> Bools:
        """By so much that one of the steps between them must show."""
        return np.asarray(np.abs(first - second).max(axis=-1) > self._noise * self._wiring.n_inputs)

    def _bisect(self, low: Ints, high: Ints, edges: list[Ints]) -> Work[None]:
        while len(apart := self._rng.permutation(np.flatnonzero(low != high))) > 1:
            middle = low.copy()
            middle[apart[::2]] = high[apart[::2]]
            before, at, after = yield np.array([low, middle, high])
            is_below = np.abs(at - before).max() >= np.abs(after - at).max()
            low, high = (low, middle) if is_below else (middle, high)
        self.found.setdefault(int(apart[0]), low)
        edges += [low, high]
