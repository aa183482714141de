"""The record of every answer. It stands between learner and oracle, and asks nothing twice.

Each answer has a *kind*, which says why it was asked: "table", "search", "probe" or "check" for
an experiment, and "example" or "known" for an answer that costs nothing.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from hiddenwood.arrays import Bools, Floats, Ints
from hiddenwood.causal.model.wiring import Wiring

_FREE_KINDS = ("example", "known")


class OutOfBudget(Exception):
    """The work needs an experiment that the budget does not cover."""


class AnswerLog:
    """Answers by setting, in the order obtained, each with its round and its kind.

    `oracle` maps settings (rows, inputs) to the target's distribution (rows, target states). Each
    call of it is a *round*. `budget` bounds the number of experiments. Where some inputs are
    numbers, settings have the `dtype` float, and hold those numbers.
    """

    # `unit`, `size`, `as_given` and `in_given_form` are trivial here. `NumericLog` overrides them,
    # because it stores an outcome that is a number as a probability.
    unit = 1.0  # A difference of 1 between probabilities stands for this much of the outcome.

    def __init__(
        self,
        wiring: Wiring,
        oracle: Callable[[Ints], Floats],
        budget: int | None = None,
        dtype: DTypeLike | None = None,
    ) -> None:
        self._dtype = dtype or wiring.dtype
        self.wiring, self._oracle, self.budget = wiring, oracle, budget
        self._answers: dict[bytes, Floats] = {}
        self.rounds: list[int] = []
        self.kinds: list[str] = []
        self.n_rounds = self.n_experiments = 0
        self.was_cut = False  # whether the budget has left any setting unasked
        self.kind = "known"  # that of the last call of the oracle

    def ask(self, settings: Ints, kind: str) -> Floats:
        """The answers to these settings. Those not yet known go to the oracle, as one batch.

        If the budget covers only some, those are asked and kept before `OutOfBudget` is raised.
        """
        return self._stacked(self._obtained(settings, kind))

    def ask_as_given(self, settings: Any, kind: str) -> Floats:
        """As `ask`, with the answers as the oracle gave them."""
        answers = self._obtained(settings, kind)
        return np.array(answers).reshape(len(answers), -1 if answers else 1)

    def _obtained(self, settings: Ints, kind: str) -> list[Floats]:
        keys = self._keys(settings)
        wanted = [key for key in dict.fromkeys(keys) if key not in self._answers]
        is_free = kind in _FREE_KINDS or self.budget is None
        new = wanted if is_free else wanted[: (self.budget or 0) - self.n_experiments]
        if new:
            self.n_rounds, self.kind = self.n_rounds + 1, kind
            unanswered = self._settings(new)
            self.record(unanswered, self._oracle(unanswered))
        if len(new) < len(wanted):
            self.was_cut = True
            raise OutOfBudget
        return [self._answers[key] for key in keys]

    def ask_new(self, settings: Ints, kind: str, most: int | None = None) -> Ints:
        """Ask up to `most` unanswered settings, as far as the budget goes, and return those."""
        new = settings[self.is_new(settings)][:most].astype(self._dtype)
        with suppress(OutOfBudget):
            self.ask(new, kind)
        return np.asarray(new[~self.is_new(new)])

    def record(self, settings: Ints, answers: Floats, kind: str | None = None) -> None:
        """Add answers to the current round. A setting that has an answer already keeps that one.

        `kind` is by default that of the last call of the oracle.
        """
        kind = kind or self.kind
        for key, answer in zip(self._keys(settings), answers, strict=True):
            if key not in self._answers:
                self._answers[key] = answer
                self.rounds.append(self.n_rounds)
                self.kinds.append(kind)
                self.n_experiments += kind not in _FREE_KINDS

    def default_budget(self, budget: int) -> None:
        """Set a budget, unless there is one."""
        if self.budget is None:
            self.budget = max(budget, self.n_experiments)

    @contextmanager
    def reserving(self, count: int) -> Iterator[None]:
        """Within the block, lower the budget by `count`, or by a tenth if that is less."""
        budget = self.budget
        if budget is not None:
            self.budget = max(budget - min(count, budget // 10), self.n_experiments)
        try:
            yield
        finally:
            self.budget = budget

    def is_new(self, settings: Any) -> Bools:
        """Which rows would cost an experiment: the first of each unanswered setting."""
        first = {key: row for row, key in reversed(list(enumerate(self._keys(settings))))}
        new = np.zeros(len(settings), dtype=bool)
        new[[row for key, row in first.items() if key not in self._answers]] = True
        return new

    def knows(self, settings: Ints) -> bool:
        """Whether asking these would cost nothing."""
        return all(key in self._answers for key in self._keys(settings))

    @property
    def settings(self) -> Ints:
        """All that have been answered."""
        return self._settings(list(self._answers))

    @property
    def answers(self) -> Floats:
        """The target's distribution at each of `settings`."""
        return self._stacked(list(self._answers.values()))

    @property
    def as_given(self) -> Floats:
        """The answers as the oracle gave them."""
        return self.answers

    @property
    def size(self) -> float:
        """The scale of the answers as given. A user's tolerance is a share of it."""
        return 1.0

    def in_given_form(self, distributions: Floats) -> Floats:
        """The answers that an oracle would give for these distributions of the target."""
        return distributions

    def _keys(self, settings: Ints) -> list[bytes]:
        return [row.tobytes() for row in np.ascontiguousarray(settings, dtype=self._dtype)]

    def _settings(self, keys: list[bytes]) -> Ints:
        flat = np.frombuffer(b"".join(keys), dtype=self._dtype)
        return flat.reshape(len(keys), self.wiring.n_inputs)

    def _stacked(self, answers: list[Floats]) -> Floats:
        return np.array(answers).reshape(len(answers), self.wiring.n_states[-1])


class Transcript(AnswerLog):
    """The part of a log that one algorithm has asked for itself.

    An algorithm that decides on its transcript alone takes the same steps when it is resumed, and
    so pays for none of them again.
    """

    def __init__(self, log: AnswerLog) -> None:
        super().__init__(log.wiring, self._from_the_log)
        self._log = log

    def _from_the_log(self, settings: Ints) -> Floats:
        try:
            return self._log.ask(settings, self.kind)
        except OutOfBudget:
            answered = settings[~self._log.is_new(settings)]
            self.record(answered, self._log.ask(answered, "known"))
            raise

    def knows(self, settings: Ints) -> bool:
        return self._log.knows(settings)

    def others(self) -> Ints:
        """The settings that the log has, and that this algorithm has not asked for."""
        settings = self._log.settings
        return np.asarray(settings[self.is_new(settings)])


def all_certain(answers: Floats) -> bool:
    """Whether each answer is a single state."""
    return bool((answers.max(axis=1) == 1).all())


def few_distinct(answers: Floats) -> bool:
    """Whether the answers take few values, as where at most a gate or two is left to chance."""
    return len(np.unique(answers.round(12), axis=0)) <= min(4 + len(answers) // 8, 40)
