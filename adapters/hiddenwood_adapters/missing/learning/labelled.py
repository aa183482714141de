"""Reading a table with its targets and weights, in the form in which a model predicts them."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from hiddenwood.arrays import Floats
from hiddenwood.errors import InputError, listing
from hiddenwood.missing.diagnostics.seen_rows import SeenRows, digest_of, fingerprints
from hiddenwood.missing.expected.losses import Targets
from hiddenwood_adapters.aliases import TableOrFile
from hiddenwood_adapters.labels import Labels
from hiddenwood_adapters.missing.frames.frame import loaded
from hiddenwood_adapters.missing.frames.targets import (
    ByRow,
    checked_offsets,
    checked_weights,
    split_named,
    split_target,
)
from hiddenwood_adapters.missing.predictors.base import Predictor
from hiddenwood_adapters.missing.predictors.unseen import read
from hiddenwood_adapters.rows import refusal_at


@dataclass(frozen=True)
class LabelledRows:
    predictor: Predictor  # the given one, with these rows' offsets and any unseen values
    # Their matrix, (rows, columns). A one-hot block's gaps are filled if the rest decides them.
    values: Floats
    targets: Targets

    def without_offsets(self) -> "LabelledRows":
        """An equivalent problem in which the offsets are taken off the targets, if they can be."""
        predictor = self.predictor
        if predictor.offsets is None or not predictor.has_separable_offsets:
            return self
        targets = self.targets.without_offsets(
            str(predictor.objective.offset_link), predictor.offsets
        )
        return LabelledRows(replace(predictor, offsets=None), self.values, targets)

    def as_seen(self) -> SeenRows:
        """A record of these rows, for a model that has learned from them."""
        return SeenRows.of(fingerprints(self.values), self._digest)

    def were_learned_from(self) -> bool:
        """Whether `expect`, `adapt` or `refit` was given many of these rows."""
        seen = self.predictor.trained_on | self.predictor.adapted_on
        return seen.include(fingerprints(self.values), self._digest)

    @property
    def _digest(self) -> int:
        """One hash of the whole table's bins, which does not depend on the order of the rows."""
        return digest_of(self.predictor.density.variables.settle(self.values))


def read_labelled(
    predictor: Predictor, X: TableOrFile, y: Any, sample_weight: ByRow = None, offset: ByRow = None
) -> LabelledRows:
    """A table or a file, and its targets. `y` and the last two may name columns."""
    columns, objective = predictor.columns, predictor.objective
    objective.check_has_offset(offset)
    with loaded(X, states_with_classes(predictor, y)) as table:
        frame, y = split_target(columns.frame(table), y)
        frame, (sample_weight, offset) = split_named(frame, columns.inputs, sample_weight, offset)
        extended, values = read(predictor, frame)
        extended = extended.with_offsets(checked_offsets(offset, frame))
        outcomes, weights = _outcomes(predictor, values, y), checked_weights(sample_weight, frame)
    targets = Targets(outcomes, weights, predictor.classes is not None, objective.loss)
    return LabelledRows(extended, values, targets)


def states_with_classes(predictor: Predictor, y: Any) -> dict[str, Any]:
    """The categories that a file is read with. If `y` names a column, it has the classes."""
    if np.ndim(y) == 0 and predictor.classes is not None:
        return predictor.columns.states | {str(y): predictor.classes.tolist()}
    return predictor.columns.states


def _outcomes(predictor: Predictor, values: Floats, y: Any) -> Floats:
    """(rows, outputs): the numbers in y, or its classes as one-hot rows."""
    labels, classes = np.asarray(y), predictor.classes
    if not len(values):
        raise InputError("X has no rows.")
    if classes is not None:
        codes = Labels(classes.tolist()).codes(labels.ravel())
        outcomes, is_valid = np.eye(len(classes))[np.maximum(codes, 0)], codes >= 0
        wanted = f"one of the classes {listing(classes)}"
    else:
        try:
            outcomes = labels.astype(np.float64).reshape(len(values), -1)
        except (TypeError, ValueError) as error:
            raise InputError(f"y must hold numbers: {error}.") from error
        is_in_range = outcomes == outcomes.clip(*predictor.bounds)
        is_valid = np.all(np.isfinite(outcomes) & is_in_range, axis=1)
        wanted = "a finite number that the model can predict"
    if outcomes.shape != (len(values), predictor.n_outputs):
        raise InputError(f"y has shape {labels.shape}, which is not what the model predicts.")
    if not is_valid.all():
        row = int(is_valid.argmin())
        raise refusal_at(y, row, f"{listing(np.ravel(labels[row]))}, in y, is not {wanted}.")
    return outcomes
