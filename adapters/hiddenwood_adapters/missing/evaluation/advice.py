"""From each method's losses on the same rows to the method to use, and the code that uses it."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from hiddenwood.arrays import Floats

OURS, AUTO, ADAPTED = "Expected", "Expected, auto", "Adapted"
OWN, MEDIAN, RETRAINED = "Default branches", "Median", "Retraining"
OWN_GAPS, OUTAGE, AT_RANDOM = "own gaps", "outage", "at random"

# The methods that `evaluate` compares. Each has its name within a sentence, and what it does.
METHODS = {
    OWN: (
        "the model's built-in handling",
        "Passes the missing values to the model as they are, through any preprocessing of its own",
    ),
    OURS: (
        "expected prediction for every missing value",
        "Averages the model's prediction over the values that a missing one may have",
    ),
    AUTO: (
        "expected prediction",
        "The default of hw.expect. Like Expected, but where a value's absence is informative, it "
        "is left to the model, unless the whole column is missing",
    ),
    ADAPTED: (
        "an adapted model",
        "Blends expected prediction with boosters that were trained with the same values missing",
    ),
    MEDIAN: ("median imputation", "Imputes the median, or the most frequent category"),
    "kNN": ("kNN imputation", "Imputes the mean of the nearest training rows"),
    "Iterative, linear": (
        "iterative imputation",
        "Imputes by regressing each column on the others",
    ),
    "Hot-deck": (
        "hot-deck averaging",
        "Averages the model's prediction over the values of the nearest training rows",
    ),
    RETRAINED: (
        "a retrained booster",
        "Replaces the model with scikit-learn's booster, trained with the same values missing",
    ),
}

# A method that lowers the error by less than this share is not worth the trouble of a change.
_WORTH_A_CHANGE = 0.01
# With fewer test rows the advice warns, since in the benchmark it is then often 5% off the best.
_FEW_TEST_ROWS = 100


@dataclass(frozen=True)
class CodeOptions:
    """What a line of advised code must pass on from the call of `evaluate`."""

    is_plain: bool  # whether the user's `model` has scikit-learn's methods, and takes rows as given
    classes: Sequence[Hashable] | None  # y's labels, where the model knows them only by number
    seed: int
    gives_classes: bool = False
    missing: float | None = None  # as the user gave it
    has_weights: bool = False
    has_offset: bool = False


@dataclass(frozen=True)
class Comparison:
    """The methods under one kind of gaps, each with its losses on the same test rows."""

    gaps: str  # `OWN_GAPS`, `OUTAGE` or `AT_RANDOM`
    losses: Mapping[str, Floats]  # by method, for each row
    is_squared: bool  # whether the error is the root of the mean loss
    column: Hashable = None  # of an outage

    @property
    def reference(self) -> str:
        """The method that others are measured against: what a user does without hiddenwood."""
        return OWN if OWN in self.losses else MEDIAN

    def error(self, method: str) -> float:
        return float(self.losses[method].mean() ** (0.5 if self.is_squared else 1))

    def distinct(self) -> dict[str, list[str]]:
        """The methods from best to worst, each with any others that had just the same losses."""
        groups: dict[str, list[str]] = {}
        for method in filter(self.losses.__contains__, METHODS):
            alike = (each for each in groups if self._are_alike(each, method))
            if first := next(alike, None):
                groups[first].append(method)
            else:
                groups[method] = []
        return {method: groups[method] for method in sorted(groups, key=self.error)}

    def _are_alike(self, method: str, other: str) -> bool:
        """Whether two methods' losses differ by no more than single precision's rounding."""
        first, second = self.losses[method], self.losses[other]
        return bool(np.abs(first - second).mean() <= 1e-5 * np.abs(first).mean())

    def difference(self, method: str, other: str) -> tuple[float, float]:
        """One error less the other, and the paired standard error of that."""
        first, second = self.error(method), self.error(other)
        paired = self.losses[method] - self.losses[other]
        spread = float(paired.std(ddof=1) / np.sqrt(len(paired)))
        # The difference of two roots is that of their squares, divided by their sum.
        return first - second, spread / (first + second if self.is_squared and spread else 1)

    def is_better(self, method: str, other: str, by: float = 1) -> bool:
        """Whether it beats the other `by` so many standard errors, and by enough to matter."""
        difference, spread = self.difference(method, other)
        return -difference > max(by * spread, _WORTH_A_CHANGE * self.error(other))

    @property
    def choice(self) -> str:
        """The method to advise.

        Few rows often rank the methods wrongly, so the advice starts from the one that is usually
        best, and a method that is seldom best needs more evidence. The benchmark `advice` measures
        this rule.
        """
        chosen = AUTO
        for method in sorted({OURS, ADAPTED} & set(self.losses), key=self.error, reverse=True):
            if self.error(method) < (1 - _WORTH_A_CHANGE / 2) * self.error(chosen):
                chosen = method
        # If `adapt` changed anything, it has already won on held-out rows of its own.
        has_adapted = ADAPTED in self.losses and self.error(ADAPTED) != self.error(AUTO)
        if self.gaps == OUTAGE and has_adapted and not self.is_better(chosen, ADAPTED):
            chosen = ADAPTED
        best = min(self.losses, key=self.error)
        if self.is_better(best, chosen, by=2):
            chosen = best
        if OWN not in self.losses:
            return chosen
        # The model has the benefit of the doubt only on the gaps that it was trained with.
        standard_errors = 1 if self.gaps == OWN_GAPS else 0
        return chosen if self.is_better(chosen, OWN, by=standard_errors) else OWN

    def code(self, options: CodeOptions) -> str:
        """The advised method as a Python expression in `hw`, `model`, `X`, `y` and `rows`."""
        method, call = self.choice, "predict_proba" if options.gives_classes else "predict"
        out = [self.column] if self.gaps == OUTAGE else None
        seed = f", random_state={options.seed}" if options.seed else ""
        named = f", classes={options.classes!r}" if options.classes else ""
        if options.missing is not None:
            named += f", missing={options.missing!r}".replace("nan", 'float("nan")')
        by_row = (
            ", sample_weight=weights" * options.has_weights + ", offset=offset" * options.has_offset
        )
        rows = "rows" + ", offset=rows_offset" * options.has_offset
        if method == OWN and options.is_plain and options.missing is None:
            return f"model.{call}(rows)"
        if method not in (OURS, AUTO, ADAPTED):
            gaps = f", gaps={out or 'random'!r}" if self.gaps != OWN_GAPS else ""
            of_retraining = gaps + seed if method == RETRAINED else ""
            return f"hw.baseline(model, X, y, {method!r}{named}{by_row}{of_retraining})({rows})"
        kept = ", keep_default=None" if method == OURS else ""
        made = f"hw.expect(model, X{kept}{named}{seed})"
        if method == ADAPTED:
            made += f".adapt(X, y{f', like={out!r}' if out else ''}{by_row}{seed})"
        return f"{made}.{call}({rows}{f', unknown={out!r}' if out else ''})"

    def sentence(self, metric: str) -> str:
        """The advice in words, with its gain over what the user would do anyway."""
        n_rows = len(self.losses[self.reference])
        doubt = f" This rests on only {n_rows} test rows, so it may be due to chance."
        return self._verdict(metric) + doubt * (n_rows < _FEW_TEST_ROWS)

    def _verdict(self, metric: str) -> str:
        where = {
            OWN_GAPS: "For the values that are missing already",
            OUTAGE: f"If the whole column {self.column!r} is missing",
            AT_RANDOM: "If values are missing at random",
        }[self.gaps]
        if (method := self.choice) == OWN:
            return f"{where}, change nothing: no method clearly beats {METHODS[OWN][0]}."
        advice, usual = f"{where}, use {METHODS[method][0]}", self.error(self.reference)
        if method == self.reference or not usual:
            return f"{advice}."
        change, spread = (each / usual for each in self.difference(method, self.reference))
        if not self.is_better(method, self.reference):
            return f"{advice}, though {METHODS[self.reference][0]} does about as well."
        than = METHODS[self.reference][0]
        return f"{advice}: its {metric} is {-change:.1%} ± {spread:.1%} lower than with {than}."
