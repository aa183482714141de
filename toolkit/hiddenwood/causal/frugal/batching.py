"""Batching and budgeting of experiments.

A piece of work is a generator that yields settings and is sent their answers. That lets many
nodes be learned side by side, each written as if it were alone.
"""

from collections.abc import Generator, Iterable
from typing import TypeAlias, TypeVar

import numpy as np

from hiddenwood.arrays import Floats, Ints
from hiddenwood.causal.answers import Ledger
from hiddenwood.causal.wiring import Wiring

Result = TypeVar("Result")
Work: TypeAlias = Generator[Ints, Floats, Result]


class OutOfBudget(Exception):
    """The work needs an experiment that the budget does not cover."""


class NotDeterministic(Exception):
    """An answer came that is not a single state."""


class Lab:
    """A ledger with a budget.

    `seen` holds the answers that this search has itself asked for. Deciding on those alone makes a
    resumed search retrace its steps, all of them paid for already.
    """

    def __init__(
        self, wiring: Wiring, ledger: Ledger, budget: int | None, *, deterministic: bool
    ) -> None:
        self.ledger, self._budget, self._deterministic = ledger, budget, deterministic
        self.seen = Ledger(wiring, lambda settings: ledger.ask(settings, "known"))

    def affordable(self, settings: Ints) -> Ints:
        """As many of `settings` as the budget covers."""
        if self._budget is None:
            return settings
        new = self.ledger.is_new(settings)
        covered: Ints = settings[~new | (new.cumsum() <= self._budget - self.ledger.n_experiments)]
        return covered

    def ask(self, settings: Ints, kind: str) -> Floats:
        self.ledger.ask(self.affordable(settings[self.ledger.is_new(settings)]), kind)
        if self.ledger.is_new(settings).any():
            raise OutOfBudget
        answers = self.seen.ask(settings, kind)
        if self._deterministic and not all_certain(answers):
            raise NotDeterministic
        return answers

    def run(self, works: Iterable[Work[None]], kind: str) -> None:
        """Advance all works together, with one round of experiments for all that are waiting."""
        waiting = [(work, request) for work in works if (request := next(work, None)) is not None]
        while waiting := [step for pair in waiting if (step := self._advance(*pair, kind))]:
            self.ask(np.concatenate([request for _, request in waiting]), kind)

    def _advance(
        self, work: Work[None], request: Ints, kind: str
    ) -> tuple[Work[None], Ints] | None:
        """Run `work` on known answers, up to its first request for a new one."""
        try:
            while not self.ledger.is_new(request).any():
                request = work.send(self.ask(request, kind))
        except StopIteration:
            return None
        return work, request


def all_certain(answers: Floats) -> bool:
    return bool((answers.max(axis=1) == 1).all())
