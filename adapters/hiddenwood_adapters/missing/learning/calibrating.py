"""`calibrate`: measuring a model's errors on held-out rows, under the gaps that it may meet.

The rows are masked in two ways: with several numbers of gaps at random, and with each of some
*outages*, which are sets of variables that are missing together. The toolkit's `conformal.py` turns
the errors into intervals, or into sets of classes.
"""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from hiddenwood.arrays import Bools, Floats
from hiddenwood.errors import InputError
from hiddenwood.missing.expected import conformal
from hiddenwood.missing.expected.conformal import Calibration, MaskedErrors
from hiddenwood.missing.expected.losses import Targets
from hiddenwood.missing.selection import ENOUGH_ROWS, FEWEST_ROWS
from hiddenwood_adapters.missing.learning.label_checks import LabelChecks, check_predicts_outcome
from hiddenwood_adapters.missing.learning.labelled import LabelledRows
from hiddenwood_adapters.missing.pipelines.unused_columns import PROBED_ROWS
from hiddenwood_adapters.missing.predictors.base import Predictor
from hiddenwood_adapters.missing.predictors.intervals import filled_variables, standard_deviation

# With this many rows, a 90% interval's coverage has a standard error of 0.4 points.
_MOST_ROWS = 5000
# Rows times masks, which bounds the time. A wide table has many masks, and so gets fewer rows.
_MOST_CASES = 50_000


def calibrate(given: LabelledRows, rng: np.random.Generator, trust_y: bool) -> Calibration:
    check_predicts_outcome(given.predictor.objective, "calibrate")
    (n_rows, n_outputs), are_classes = given.targets.values.shape, given.targets.are_classes
    if n_outputs > 1 and not are_classes:
        raise InputError("calibrate takes a model with one output.")
    if n_rows < FEWEST_ROWS:
        raise InputError(f"calibrate needs {FEWEST_ROWS} rows; got {n_rows}.")
    if given.were_learned_from():
        raise InputError(
            "Many of these rows are among those that expect, adapt or refit was given, so the "
            "intervals or sets would be too narrow. Calibrate on rows that were kept apart."
        )
    if not trust_y:
        LabelChecks(given).check_agreement()

    predictor, shuffled = given.predictor, rng.permutation(np.flatnonzero(given.targets.weights))
    variable_of_column = predictor.expectation.coupling.variable
    # The model takes a gap in a kept column as informative, which a random one is not. So those
    # columns are removed only in outages.
    removable = np.unique(np.delete(variable_of_column, predictor.kept))
    numbers_of_gaps = conformal.numbers_of_gaps(len(removable))
    outages = _outages(replace(predictor, offsets=None), given.values[shuffled[:PROBED_ROWS]])
    n_masks = len(numbers_of_gaps) + len(outages)
    rows = shuffled[: np.clip(_MOST_CASES // n_masks, ENOUGH_ROWS, _MOST_ROWS)]
    predictor = predictor.ranking.for_rows(rows)
    values, targets = given.values[rows], given.targets[rows]
    gaps = filled_variables(predictor, values)

    def with_gaps(n_gaps: int) -> tuple[Predictor, Floats]:
        removed = np.zeros_like(gaps)
        removed[:, removable] = conformal.with_more_gaps(gaps[:, removable], n_gaps, rng)
        return predictor, np.where(removed[:, variable_of_column], np.nan, values)

    def without(outage: Bools) -> tuple[Predictor, Floats]:
        is_out = outage[variable_of_column]
        return predictor.filling_in(np.flatnonzero(is_out)), np.where(is_out, np.nan, values)

    at_random = _errors(map(with_gaps, numbers_of_gaps), targets)
    in_outages = _errors(map(without, outages), targets)
    calibration_of = Calibration.of_classes if are_classes else Calibration.of
    found = calibration_of(numbers_of_gaps, at_random, outages, in_outages, targets.weights)
    return replace(found, had_offsets=predictor.offsets is not None)


def _outages(predictor: Predictor, values: Floats) -> Bools:
    """(outages, variables): each variable alone, the sets that were adapted to, and costly ones."""
    variable_of_column = predictor.expectation.coupling.variable
    alone = np.eye(len(predictor.density.variables.bins), dtype=bool)
    adapted = [
        alone[variable_of_column[each.required]].any(axis=0) for each in predictor.corrections
    ]
    from_each_alone = [
        predictor.filling_all.mean(np.where(known[variable_of_column], values, np.nan))[:, 0]
        for known in alone
    ]
    costly = [
        alone[each].any(axis=0) for each in conformal.costly_groups(np.array(from_each_alone))
    ]
    return np.unique([outage for outage in (*alone, *adapted, *costly) if outage.any()], axis=0)


def _errors(masked: Iterable[tuple[Predictor, Floats]], targets: Targets) -> MaskedErrors:
    """`masked` has the rows under each mask, with the predictor that fills that mask in."""
    by_mask = []
    for predictor, values in masked:
        expected, gaps = predictor.expected(values), filled_variables(predictor, values)
        answers = predictor.corrected(values, expected)
        if targets.are_classes:  # The error of the true class's probability is all that counts.
            output, spreads = targets.values.argmax(axis=1), np.zeros(len(values))
        else:
            output, spreads = 0, standard_deviation(predictor, values)[:, 0]
        own = np.arange(len(values)), output
        errors, plain_errors = (targets.values[own] - each[own] for each in (answers, expected))
        by_mask.append((gaps, answers[own], errors, plain_errors, spreads))
    return MaskedErrors(*map(np.array, zip(*by_mask, strict=True)))
