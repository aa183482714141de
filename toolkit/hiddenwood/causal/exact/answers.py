"""The record of every answer. It stands between learner and oracle, and asks nothing twice."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

import numpy as np

from hiddenwood.arrays import Bools, Floats, Ints
from hiddenwood.causal.model.wiring import Wiring

_FREE_KINDS = ("example", "known")


class OutOfBudget(Exception):
    """The work needs an experiment that the budget does not cover."""


class AnswerLog:
    """Answers by setting, in the order obtained, each with its round and its kind.

    `oracle` maps settings (rows, inputs) to the target's distribution (rows, target states).
    `budget` bounds the experiments, among which examples and known answers do not count.
    """

    def __init__(
        self, wiring: Wiring, oracle: Callable[[Ints], Floats], budget: int | None = None
    ) -> None:
        self._wiring, self._oracle, self._budget = wiring, oracle, budget
        self._answers: dict[bytes, Floats] = {}
        self.rounds: list[int] = []
        self.kinds: list[str] = []
        self.n_rounds = 0
        self.n_experiments = 0
        self.current_kind = "known"

    def ask(self, settings: Ints, kind: str) -> Floats:
        """Answers to `settings`. Those not yet known go to the oracle, as one batch."""
        keys = self._keys(settings)
        wanted = [key for key in dict.fromkeys(keys) if key not in self._answers]
        if new := wanted if kind in _FREE_KINDS else wanted[: self._left]:
            self.n_rounds, self.current_kind = self.n_rounds + 1, kind
            unanswered = self._settings(new)
            self.record(unanswered, self._oracle(unanswered))
        if len(new) < len(wanted):
            raise OutOfBudget
        return self._stacked([self._answers[key] for key in keys])

    def record(self, settings: Ints, answers: Floats) -> None:
        """Add answers to the current round. A setting keeps its first answer."""
        for key, answer in zip(self._keys(settings), answers, strict=True):
            if key not in self._answers:
                self._answers[key] = answer
                self.rounds.append(self.n_rounds)
                self.kinds.append(self.current_kind)
                self.n_experiments += self.current_kind not in _FREE_KINDS

    def keep_within(self, budget: int) -> None:
        """Set a budget, unless there is one."""
        self._budget = max(budget, self.n_experiments) if self._budget is None else self._budget

    @contextmanager
    def reserving(self, count: int) -> Iterator[None]:
        """Keep so many experiments of the budget for later, or a tenth if that is less."""
        if (budget := self._budget) is not None:
            self._budget = max(budget - min(count, budget // 10), self.n_experiments)
        try:
            yield
        finally:
            self._budget = budget

    def is_new(self, settings: Ints) -> Bools:
        """Which rows would cost an experiment: the first of each unanswered setting."""
        first = {key: row for row, key in reversed(list(enumerate(self._keys(settings))))}
        new = np.zeros(len(settings), dtype=bool)
        new[[row for key, row in first.items() if key not in self._answers]] = True
        return new

    def affordable(self, settings: Ints) -> Ints:
        """As many of `settings` as the budget covers."""
        if self._left is None:
            return settings
        new = self.is_new(settings)
        covered: Ints = settings[~new | (new.cumsum() <= self._left)]
        return covered

    def everything(self) -> tuple[Ints, Floats]:
        """All settings so far, and their answers."""
        return self._settings(list(self._answers)), self._stacked(list(self._answers.values()))

    def as_given(self) -> tuple[Ints, Floats]:
        """The same, with the answers as the oracle gave them."""
        return self.everything()

    @property
    def _left(self) -> int | None:
        return None if self._budget is None else self._budget - self.n_experiments

    def _keys(self, settings: Ints) -> list[bytes]:
        return [row.tobytes() for row in np.ascontiguousarray(settings, dtype=self._wiring.dtype)]

    def _settings(self, keys: list[bytes]) -> Ints:
        flat = np.frombuffer(b"".join(keys), dtype=self._wiring.dtype)
        return flat.reshape(len(keys), self._wiring.n_inputs)

    def _stacked(self, answers: list[Floats]) -> Floats:
        return np.array(answers).reshape(len(answers), self._wiring.n_states[-1])


class Retraced:
    """The part of a log that one piece of work has asked for itself.

    Deciding on those answers alone makes resumed work retrace its steps, all paid for already.
    """

    def __init__(self, wiring: Wiring, log: AnswerLog) -> None:
        self._log, self._own = log, AnswerLog(wiring, partial(log.ask, kind="known"))
        self.is_new, self.everything = self._own.is_new, self._own.everything

    def ask(self, settings: Ints, kind: str) -> Floats:
        self._log.ask(settings, kind)
        return self._own.ask(settings, kind)

    def unseen(self) -> Ints:
        """The answered settings that it has not asked for."""
        settings, _ = self._log.everything()
        found: Ints = settings[self.is_new(settings)]
        return found


def all_certain(answers: Floats) -> bool:
    return bool((answers.max(axis=1) == 1).all())


def few_distinct(answers: Floats) -> bool:
    """Whether the answers take few values, as where at most a gate or two is left to chance."""
    return len(np.unique(answers.round(12), axis=0)) <= min(4 + len(answers) // 8, 40)
