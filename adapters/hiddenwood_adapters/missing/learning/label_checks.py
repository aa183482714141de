"""Refusing labelled rows whose y cannot be what the model predicts.

The statistical tests are in the toolkit's `diagnostics/agreement.py`. `predicted` and `outcomes`
are (rows, outputs). For classes, they are probabilities and one-hot rows.
"""

from collections.abc import Hashable, Sequence

import numpy as np

from hiddenwood.arrays import Floats
from hiddenwood.errors import InputError, listing
from hiddenwood.missing.diagnostics import agreement
from hiddenwood.missing.selection import ENOUGH_ROWS, sample_rows
from hiddenwood_adapters.missing.forests.objectives import Objective
from hiddenwood_adapters.missing.learning.labelled import LabelledRows

_HOW_TO_SKIP = "If y is right, pass trust_y=True or --trust-y."


class LabelChecks:
    """A model's answers for a sample of some labelled rows, and the checks on those."""

    def __init__(self, given: LabelledRows) -> None:
        rows = given.targets.typical_rows()
        rows = rows[sample_rows(len(rows), ENOUGH_ROWS, np.random.default_rng(0))]
        self._predictor, self._outcomes = given.predictor, given.targets.values[rows]
        self._predicted = given.predictor.for_rows(rows).answers(given.values[rows])
        self._is_whole = ~given.predictor.filled(given.values[rows]).any(axis=1)

    def check_agreement(self) -> None:
        classes, objective = self._predictor.classes, self._predictor.objective
        names = None if classes is None else classes.tolist()
        check_agreement(self._predicted, self._outcomes, names, objective)

    def check_unbiased(self) -> None:
        """Refuse a y whose mean the model misses, both on all rows and on the whole ones.

        Gaps that mean something can explain a miss on either alone.
        """
        predicted, outcomes, whole = self._predicted, self._outcomes, self._is_whole
        objective = self._predictor.objective
        if objective.has_no_offset or objective.quantiles or not whole.any():
            return
        if all(agreement.is_biased(predicted[own], outcomes[own]) for own in (whole, ...)):
            raise InputError(
                f"y averages {outcomes[:, -1].mean():.3g}, and the model's predictions "
                f"{predicted[:, -1].mean():.3g}. If it was trained with an offset or weights, pass "
                "them as offset= and sample_weight=. If its target was transformed, fitting the "
                f"mean of this y would give that up. {_HOW_TO_SKIP}"
            )

    def lifts_rare_classes(self) -> bool:
        """Whether a classifier's classes are more even than y's, as under class weights."""
        predicted, true = self._predicted.mean(axis=0), self._outcomes.mean(axis=0)
        return bool(predicted @ predicted < true @ true)


def check_agreement(
    predicted: Floats, outcomes: Floats, classes: Sequence[Hashable] | None, objective: Objective
) -> None:
    """Refuse another target, other units, shuffled rows, and classes in another order."""
    if classes is not None:
        order = agreement.best_order(predicted, outcomes)
        if agreement.fits_better(predicted, outcomes, order, than=sorted(order)):
            raise InputError(
                f"y contradicts the model: its classes {listing(classes)} behave as "
                f"{listing(classes[place] for place in order)}. Check their order. {_HOW_TO_SKIP}"
            )
        disagree = agreement.classes_disagree(predicted, outcomes)
    elif objective.quantiles:
        disagree = agreement.quantiles_disagree(predicted, outcomes, objective.quantiles)
    else:
        disagree = agreement.numbers_disagree(predicted, outcomes)
    if disagree:
        raise InputError(
            "y contradicts the model, whose predictions are far from it, or unrelated. Check that "
            "it is the model's target, in the same units and in the order of the rows, and that "
            f"any offset of its training is given. {_HOW_TO_SKIP}"
        )


def check_predicts_outcome(objective: Objective, step: str) -> None:
    """Refuse a model of a hazard, a rank or the like, for a `step` that compares it with y."""
    if not objective.predicts_outcome:
        raise InputError(
            f"The model was trained for {objective.trained_for}, so its predictions are not meant "
            f"to match y, as {step} needs."
        )
