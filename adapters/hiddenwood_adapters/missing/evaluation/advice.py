"""From each method's losses on the same rows to the method to use, and the code that uses it."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from hiddenwood.arrays import Floats

OURS, AUTO, ADAPTED = "Expected", "Expected, auto", "Adapted"
OWN, MEDIAN, RETRAINED = "Default branches", "Median", "Retraining"
KNN, ITERATIVE, HOT_DECK = "kNN", "Iterative, linear", "Hot-deck"
OWN_GAPS, OUTAGE, AT_RANDOM = "own gaps", "outage", "at random"

MEANINGS = {
    OWN: "The model's own predict on the rows as they are, with any preprocessing of its own",
    OURS: "The model's mean over the values that the gaps may have",
    AUTO: "The same, but gaps that mean something are left to the model, except in an outage",
    ADAPTED: "That, blended with boosters that were trained on such gaps",
    MEDIAN: "Fills in the median, or the commonest category",
    KNN: "Fills in the mean of the nearest training rows",
    ITERATIVE: "Fills in by regressing each column on the others",
    HOT_DECK: "The model's mean over the values of the nearest training rows",
    RETRAINED: "Replaces the model with scikit-learn's booster, trained on such gaps",
}

_WORTH_A_CHANGE = 0.01  # of the error
_ENOUGH_ROWS = 100
_IN_WORDS = {
    OURS: "expected prediction for every gap",
    AUTO: "expected prediction",
    ADAPTED: "an adapted model",
    OWN: "the model's own way with gaps",
    MEDIAN: "the median",
    RETRAINED: "a retrained booster",
    KNN: "kNN imputation",
    ITERATIVE: "iterative imputation",
    HOT_DECK: "hot-deck averaging",
}


@dataclass(frozen=True)
class Calls:
    """What the lines of code must know of the evaluation."""

    is_plain: bool  # whether the user's `model` has scikit-learn's methods
    classes: Sequence[Hashable] | None  # y's labels, where the model knows them only by number
    seed: int
    gives_classes: bool = False
    missing: float | None = None  # as the user gave it


@dataclass(frozen=True)
class Contest:
    """The methods under one kind of gaps, each with its losses on the same test rows."""

    gaps: str
    losses: Mapping[str, Floats]
    is_squared: bool  # whether the error is the root of the mean loss
    column: Hashable = None  # of an outage

    @property
    def usual(self) -> str:
        """What a user does without hiddenwood."""
        return OWN if OWN in self.losses else MEDIAN

    def error(self, method: str) -> float:
        return float(self.losses[method].mean() ** (0.5 if self.is_squared else 1))

    def difference(self, method: str, other: str) -> tuple[float, float]:
        """One error less the other, and the paired standard error of that."""
        first, second = self.error(method), self.error(other)
        paired = self.losses[method] - self.losses[other]
        spread = float(paired.std(ddof=1) / np.sqrt(len(paired)))
        return first - second, spread / (first + second if self.is_squared and spread else 1)

    def is_better(self, method: str, other: str, by: float = 1) -> bool:
        """By so many standard errors, and by enough to matter."""
        difference, spread = self.difference(method, other)
        return -difference > max(by * spread, _WORTH_A_CHANGE * self.error(other))

    @property
    def choice(self) -> str:
        """Few rows often rank wrongly, so a method that is seldom best must be clearly better."""
        chosen = AUTO
        for method in sorted({OURS, ADAPTED} & set(self.losses), key=self.error, reverse=True):
            if self.error(method) < (1 - _WORTH_A_CHANGE / 2) * self.error(chosen):
                chosen = method
        if self.gaps == OUTAGE and self._has_adapted and not self.is_better(chosen, ADAPTED):
            chosen = ADAPTED  # it has won on held-out rows of its own
        if self.is_better(best := min(self.losses, key=self.error), chosen, by=2):  # of several
            chosen = best
        if OWN not in self.losses:
            return chosen
        # The model has the benefit of the doubt only on the gaps that it was trained with.
        return chosen if self.is_better(chosen, OWN, by=self.gaps == OWN_GAPS) else OWN

    @property
    def _has_adapted(self) -> bool:
        return ADAPTED in self.losses and self.error(ADAPTED) != self.error(AUTO)

    def code(self, calls: Calls) -> str:
        """An expression in `hw`, `model`, `X`, `y` and `rows`."""
        method, call = self.choice, "predict_proba" if calls.gives_classes else "predict"
        out = [self.column] if self.gaps == OUTAGE else None
        seed = f", random_state={calls.seed}" if calls.seed else ""
        named = f", classes={calls.classes!r}" if calls.classes else ""
        if calls.missing is not None:
            named += f", missing={calls.missing!r}".replace("nan", 'float("nan")')
        if method == OWN and calls.is_plain and calls.missing is None:
            return f"model.{call}(rows)"
        if method not in (OURS, AUTO, ADAPTED):
            gaps = f", gaps={out or 'random'!r}" if self.gaps != OWN_GAPS else ""
            options = gaps + seed if method == RETRAINED else ""
            return f"hw.baseline(model, X, y, {method!r}{named}{options})(rows)"
        kept = ", keep_default=None" if method == OURS else ""
        made = f"hw.expect(model, X{kept}{named}{seed})"
        if method == ADAPTED:
            made += f".adapt(X, y{f', like={out!r}' if out else ''}{seed})"
        return f"{made}.{call}(rows{f', unknown={out!r}' if out else ''})"

    def sentence(self, metric: str) -> str:
        n_rows = len(self.losses[self.usual])
        doubt = f" With only {n_rows} test rows, luck may have decided this."
        return self._verdict(metric) + doubt * (n_rows < _ENOUGH_ROWS)

    def _verdict(self, metric: str) -> str:
        where = {
            OWN_GAPS: "On the table's own gaps",
            OUTAGE: f"In an outage of {self.column!r}",
            AT_RANDOM: "With gaps at random",
        }[self.gaps]
        if (method := self.choice) == OWN:
            return f"{where}, change nothing: no method clearly beats {_IN_WORDS[OWN]}."
        advice, usual = f"{where}, use {_IN_WORDS[method]}", self.error(self.usual)
        if method == self.usual or not usual:
            return f"{advice}."
        change, spread = (each / usual for each in self.difference(method, self.usual))
        if not self.is_better(method, self.usual):
            return f"{advice}, though {_IN_WORDS[self.usual]} does about as well."
        than = "the model's own" if self.usual == OWN else f"with {_IN_WORDS[self.usual]}"
        return f"{advice}, whose {metric} is {-change:.1%} ± {spread:.1%} lower than {than}."
