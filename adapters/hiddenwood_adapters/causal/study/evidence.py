"""What every fit of a study shares: its told trials, and how far its old records are trusted.

A told row is *designed* if its inputs were set, and a *record* if they were only observed. Both are
stored as a `Trial`. Records may be confounded, so they are tested against the designed rows.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from hiddenwood.arrays import Floats, Ints
from hiddenwood.causal.bayes_net import BayesNet
from hiddenwood.causal.surface.design import Predictive
from hiddenwood_adapters.causal.structure import Structure
from hiddenwood_adapters.causal.study.store import Store, Trial

# Below the first p-value, records are left out. Below the second, they do not lower the error that
# is reported. Both are high, since losing good records costs less than trusting bad ones.
RECORDS_LEVEL, _DOUBT = 0.05, 0.25


@dataclass(frozen=True)
class Fit(ABC):
    """A model of a study's trials. Each part is worked out when it is first asked for."""

    structure: Structure
    trials: Sequence[Trial]  # that were told
    examples: Ints
    served: Ints  # the settings that the error is measured on
    seed: int
    store: Store | None = None

    @property
    def n_outcomes(self) -> int:
        return sum(trial.n_outcomes for trial in self.trials)

    @property
    def designed_trials(self) -> list[Trial]:
        return [trial for trial in self.trials if not trial.observed]

    @property
    def suspects(self) -> list[Trial]:
        """The trials whose numbers may be typing errors. An outcome with states has none."""
        return []

    @property
    def is_bounded(self) -> bool:
        """Whether the trials allow any interval that is narrower than the whole range."""
        return bool(self.designed_trials)

    @property
    def trusts_records(self) -> bool:
        return self.records_p_value is None or self.records_p_value >= RECORDS_LEVEL

    @property
    def doubts_records(self) -> bool:
        return self.records_p_value is not None and RECORDS_LEVEL <= self.records_p_value < _DOUBT

    @property
    def uses_both(self) -> bool:
        """Whether it rests on records and on designed rows.

        An interval then covers that of the designed rows alone too, since no test can rule out a
        bias in the records that is smaller than the trials' own noise.
        """
        return self.records_p_value is not None and self.trusts_records

    @property
    @abstractmethod
    def records_p_value(self) -> float | None:
        """The p-value of records and designed rows following one model, if there are both."""

    @property
    @abstractmethod
    def supported(self) -> Structure:
        """The wiring that was given, or else the one that the data support."""

    @property
    @abstractmethod
    def network(self) -> tuple[Structure, BayesNet, tuple[float, float] | None]:
        """Valid tables with their structure, and the ends of a numeric outcome's range."""

    @property
    @abstractmethod
    def doubts(self) -> dict[str, str]:
        """The hidden nodes of the `network` whose tables are not determined, with the reasons."""

    @property
    @abstractmethod
    def error(self) -> float:
        """The estimated error of the predictions, as `Status` defines it."""

    @property
    @abstractmethod
    def error_if_biased(self) -> float:
        """The error that the designed rows alone support, for a fit that also uses records."""

    @abstractmethod
    def predict(self, settings: Ints) -> Floats:
        """The target's distributions (rows, states), or a numeric outcome's means (rows, 1)."""

    @abstractmethod
    def interval(self, settings: Ints, level: float, *, of_outcome: bool = False) -> Floats:
        """The bounds on `predict`, with a first axis for the low and the high one."""

    @abstractmethod
    def draws(self, state: int) -> list[Callable[[Floats], Floats]]:
        """For each posterior that an interval must cover, a function as `Sensitivity` takes it.

        It gives the number, or the state's probability. The first one's estimate is `predict`'s.
        """

    @abstractmethod
    def predictive(self, state: int) -> tuple[Predictive, int]:
        """What the choice of trials needs to know of the number, or of the state's probability.

        It comes with a direction: 1, or -1 if it describes the other state of two instead.
        """
