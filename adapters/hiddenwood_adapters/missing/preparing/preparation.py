"""The steps of `expect` that are the same for every model, from its table to a predictor.

A *back end* supplies what differs. `importing.py` reads a model's trees, and `averaging.py` only
calls the model.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Protocol

import numpy as np

from hiddenwood.arrays import Floats
from hiddenwood.missing.diagnostics.seen_rows import SeenRows, digest_of, fingerprints
from hiddenwood.missing.expected.of_function import answers
from hiddenwood_adapters.missing.densities.base import Auxiliary, DensityEstimator, TrainingMatrix
from hiddenwood_adapters.missing.densities.fitted import TableDensity
from hiddenwood_adapters.missing.forests.calling import calling
from hiddenwood_adapters.missing.frames.frame import Frame
from hiddenwood_adapters.missing.predictors.base import Predictor
from hiddenwood_adapters.missing.preparing.keep_default import KeepDefault, kept_columns
from hiddenwood_adapters.missing.preparing.training_table import TrainingTable


class BackEnd(Protocol):
    training: TrainingTable
    is_classifier: bool
    coded: set[int]  # the numeric columns whose numbers the model takes for categories

    def predict(self, values: Floats) -> Floats:
        """The model's own outputs for rows of the matrix: (rows, outputs)."""

    def untrained_gaps(self, density: TableDensity) -> set[int]:
        """The columns whose gaps the model is known to have learned nothing from."""

    def predictor(self, density: TableDensity, kept: tuple[int, ...]) -> Predictor:
        """A predictor that leaves the gaps of the `kept` columns to the model."""

    def check_rows(self, predictor: Predictor, frame: Frame, values: Floats) -> None:
        """Refuse a predictor that differs from the model on these training rows."""


def prepare(
    back_end: BackEnd,
    density: DensityEstimator,
    keep_default: KeepDefault,
    rng: np.random.Generator,
    done: Callable[[], object],
) -> Predictor:
    """Fit the density, find the gaps to leave to the model, and build and check the predictor.

    `done` is called before the first of those steps and after the next two, to show progress.
    """
    training = back_end.training
    done()
    fitted = getattr(density, "fitted_", None) or _learn_density(back_end, density, rng)
    fitted = replace(fitted, columns=training.columns, joint=None)
    done()
    skipped = back_end.untrained_gaps(fitted)
    kept = kept_columns(
        keep_default, training, fitted, back_end.predict, back_end.is_classifier, skipped
    )
    done()
    predictor = back_end.predictor(fitted, kept)

    prints, digest = [], 0
    for frame, values in training.parts():
        back_end.check_rows(predictor, frame, values)
        digest += digest_of(fitted.variables.settle(values))
        prints.append(fingerprints(values))
    with calling(training.model.model):
        expectation = predictor.expectation.with_draws_for_rare_values()
    trained_on = SeenRows.of(np.concatenate(prints), digest % 2**64)
    return replace(predictor, expectation=expectation, trained_on=trained_on)


def _learn_density(
    back_end: BackEnd, density: DensityEstimator, rng: np.random.Generator
) -> TableDensity:
    """Fit the density, with the model's prediction for each whole row as an auxiliary variable."""
    training = back_end.training
    whole, n_outputs = training.whole_rows(), back_end.predict(training.sample).shape[1]

    def model(values: Floats) -> Floats:
        """NaN for a row that the model refuses, or has no finite answer to."""
        outputs = answers(back_end.predict, values, n_outputs)
        return np.where(np.isinf(outputs), np.nan, outputs)

    outputs = model(training.values[whole])
    # Of two classes, the second's probability says all. Of more, the likeliest class is taken.
    is_class = back_end.is_classifier and n_outputs > 2
    predicted = np.full(len(training.values), np.nan)
    predicted[whole] = outputs.argmax(axis=1) if is_class else outputs[:, -1]
    auxiliary = Auxiliary(predicted, is_class, model)
    matrix = TrainingMatrix(training.columns, training.values, back_end.coded, auxiliary)
    return density.fit_matrix(matrix, rng)
