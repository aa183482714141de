"""Prediction with any model, by its mean over completions."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from hiddenwood.arrays import SUM_ROUNDING, Floats, Ints
from hiddenwood.errors import InputError
from hiddenwood.missing.batching import by_groups
from hiddenwood.missing.density.coupling import Coupling
from hiddenwood.missing.expected.expectation import Rows
from hiddenwood.missing.expected.links import INVERSE_LINKS
from hiddenwood.missing.expected.of_function import FunctionExpectation, answers
from hiddenwood_adapters.missing.densities.fitted import TableDensity
from hiddenwood_adapters.missing.forests.calling import failures_of
from hiddenwood_adapters.missing.forests.source_model import SourceModel
from hiddenwood_adapters.missing.frames.columns import Columns
from hiddenwood_adapters.missing.predictors.base import SINGLE_ROUNDING, Predictor
from hiddenwood_adapters.missing.predictors.black_box import BlackBox


@dataclass(frozen=True)
class Probes:
    """Rows drawn from the density, and the model's outputs on them, by which it is known again."""

    values: Floats  # (rows, columns)
    outputs: Floats  # (rows, outputs)
    places: Ints  # of the classes that it predicts; empty, if it predicts none

    @classmethod
    def of(cls, box: BlackBox, values: Floats, n_outputs: int) -> "Probes":
        """Those of the rows that the model has an answer to."""
        outputs = answers(box.outputs, values, n_outputs)
        answered = np.isfinite(outputs).all(axis=1)
        if not answered.any():
            raise InputError("it has no finite prediction for any row drawn from the density.")
        chooses = box.labels is not None and box.has("predict")
        places = box.choices(values[answered]) if chooses else np.empty(0, np.intp)
        return cls(values[answered], outputs[answered], places)


@dataclass(frozen=True)
class AveragingPredictor(Predictor):
    expectation: FunctionExpectation
    box: BlackBox
    probes: Probes
    # Whether its class does not follow from its probabilities. A row then gets the class that most
    # of its completions get.
    by_votes: bool
    reason: str  # why it was not imported
    # By column, the rare values that the model answers as it does a made-up one.
    ignored: Mapping[int, Floats] = field(default_factory=dict)

    @classmethod
    def of(
        cls,
        density: TableDensity,
        classes: Any,
        box: BlackBox,
        probes: Probes,
        kept: tuple[int, ...],
        reason: str,
    ) -> "AveragingPredictor":
        scale = _scale(probes.outputs, are_alike=classes is not None)
        averaged = FunctionExpectation(
            density.binned, density.variables.coupling, box.outputs, scale
        )
        threshold, by_votes = _rule_for_classes(box.source, probes)
        return cls(
            density,
            classes,
            threshold,
            averaged,
            box,
            probes,
            by_votes,
            reason,
            objective=box.source.interface.objective,
            kept=kept,
        )

    @property
    def description(self) -> str:
        return f"averaged over completions ({self.reason.rstrip('.')})"

    def with_unseen(self, column: int, new: Sequence[Any]) -> Self:
        """The model is tried on the new categories at once, so that a refusal can name them."""
        box = replace(self.box, layout=self.box.layout.with_more_categories(column, new))
        rows = np.resize(self.probes.values, (len(new), len(self.columns)))
        rows[:, column] = self.columns.n_categories(column) + np.arange(len(new))
        with failures_of(box.model):
            box.outputs(rows)
        return replace(self, box=box, expectation=replace(self.expectation, function=box.outputs))

    def is_constant(self, values: Floats, column: int, numbers: Floats) -> bool:
        """This is tried on the rows, with their gaps taken from the probes.

        Scores show a change that is lost in a probability of 0 or 1.
        """
        shape = max(len(values), len(self.probes.values)), len(self.columns)
        given, probes = np.resize(values, shape), np.resize(self.probes.values, shape)
        rows = np.tile(np.where(np.isnan(given), probes, given), (len(numbers), 1))
        rows[:, column] = np.repeat(numbers, len(given))
        expectation = self._scores if self.box.has("decision_function") else self.expectation
        found = expectation.evaluate(rows).reshape(len(numbers), len(given), -1)
        # A number that the model has no answer to shows no change.
        return not (np.abs(found - found[0]) > SINGLE_ROUNDING * expectation.scale).any()

    def coupling_to(self, density: TableDensity) -> Coupling:
        return density.variables.coupling

    def removable_categories(self, column: int) -> Floats:
        return self.ignored.get(column, np.empty(0))

    def with_columns(self, columns: Columns) -> Self:
        box = replace(self.box, layout=self.box.layout.with_stand_ins(columns))
        return replace(super().with_columns(columns), box=box)

    def with_values(self, column: int, values: Floats) -> Self:
        renamed = dict(zip(self.density.bins_of(column).values, values, strict=True))
        rows = self.probes.values.copy()
        rows[:, column] = [renamed.get(value, value) for value in rows[:, column]]
        return replace(
            super().with_values(column, values), probes=replace(self.probes, values=rows)
        )

    def scores(self, rows: Rows) -> Floats:
        if not self.box.has("decision_function"):
            return self.shares_as_scores(self.outputs(rows))
        return self._scores.predict(rows)

    def scores_of(self, outputs: Floats) -> Floats:
        """Log-odds, stretched to the scale that the model's own scores have on the probes."""
        if not self.box.has("decision_function"):
            return self.shares_as_scores(outputs)
        log_odds = INVERSE_LINKS["sigmoid" if self.is_binary else "softmax"]
        ours, theirs = log_odds(self.probes.outputs), self.box.scores(self.probes.values)
        if ours.shape != theirs.shape:
            raise InputError("This model's scores are not by class, so adapt cannot change them.")
        return np.asarray(log_odds(outputs) * np.vdot(ours, theirs) / np.vdot(ours, ours))

    def choices(self, values: Floats) -> Ints:
        if not self.box.has("predict") or self.offsets is not None:
            return super().choices(values)

        def choices(is_voting: bool, rows: Ints) -> Ints:
            if is_voting:
                return np.asarray(self.mean(values[rows], self._votes.predict, rows).argmax(axis=1))
            return self.choose(self.mean(values[rows], numbers=rows))

        # A whole row has one completion, so its vote is the model's own class.
        return by_groups(choices, ~self.filled(values).any(axis=1) | self.by_votes)

    @property
    def choosing(self) -> Self:
        is_voting = self.by_votes and self.offsets is None
        return replace(self, expectation=self._votes) if is_voting else self

    @property
    def ranking(self) -> Self:
        """Without probabilities, a whole row's outputs are 0s and a 1. Its scores rank the rest."""
        if self.classes is None or self.box.has("predict_proba"):
            return self
        if not self.box.has("decision_function"):
            raise InputError(
                "Prediction sets need a classifier with predict_proba or decision_function, and "
                f"the {self.box.source.name} has neither."
            )
        return replace(self, expectation=self._soft_votes, corrections=())

    @cached_property
    def _soft_votes(self) -> FunctionExpectation:
        return self._averaged(self.box.soft_votes)

    @cached_property
    def _scores(self) -> FunctionExpectation:
        return self._averaged(self.box.scores)

    @cached_property
    def _votes(self) -> FunctionExpectation:
        return self._averaged(self.box.votes)

    def _averaged(self, function: Callable[[Floats], Floats]) -> FunctionExpectation:
        """The expectation of another of the model's methods."""
        scale = _scale(function(self.probes.values), are_alike=True)
        return replace(self.expectation, function=function, scale=scale)


def _rule_for_classes(model: SourceModel, probes: Probes) -> tuple[float | None, bool]:
    """`Predictor.threshold` and `by_votes`, from the model's probabilities and classes.

    Of two classes, a threshold that the model states is taken if the probes agree with it.
    """
    chances, places = probes.outputs, probes.places
    if not len(places):
        return model.interface.threshold, False
    if chances.shape[1] != 2:
        return None, bool((chances[np.arange(len(places)), places] < chances.max(axis=1)).any())
    # Any threshold between these two gives the model's own class to every probe.
    low = chances[places == 0, 1].max(initial=0.0)
    high = chances[places == 1, 1].min(initial=1.0)
    given = [getattr(model.estimator, name, None) for name in ("best_threshold_", "threshold")]
    # scikit-learn gives the second class at the threshold itself, where votes often lie.
    stated = [each * (1 - SUM_ROUNDING) for each in given if isinstance(each, float)]
    for threshold in (model.interface.threshold, *stated, 0.5, 0.5 - SUM_ROUNDING):
        if isinstance(threshold, float) and low <= threshold < high:
            return float(threshold), False
    return (float(low + high) / 2, False) if low < high else (None, True)


def _scale(outputs: Floats, *, are_alike: bool) -> Floats:
    """Each output's standard deviation, by which its sampling error is judged.

    Outputs that `are_alike` share the largest, or a rare class would ask for very many draws.
    """
    spreads: Floats = outputs.std(axis=0)
    return np.full(len(spreads), spreads.max()) if are_alike else spreads
