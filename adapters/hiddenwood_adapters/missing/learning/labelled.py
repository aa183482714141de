"""Reading a table with its targets and weights, as a model predicts them."""

from dataclasses import dataclass
from typing import Any, Generic

import numpy as np

from hiddenwood.arrays import Floats
from hiddenwood.errors import InputError, listing, unknown_name
from hiddenwood.missing.expected.refit import Targets
from hiddenwood_adapters.aliases import TableOrFile
from hiddenwood_adapters.files.tables.reading import in_memory
from hiddenwood_adapters.labels import Labels, aligned, refusal_at
from hiddenwood_adapters.missing.frames.fingerprints import SeenRows, digest_of, fingerprints
from hiddenwood_adapters.missing.frames.frame import Frame
from hiddenwood_adapters.missing.frames.totals import check_no_totals
from hiddenwood_adapters.missing.predictors.base import Predictor
from hiddenwood_adapters.missing.predictors.unseen import AnyPredictor, read


@dataclass(frozen=True)
class LabelledRows(Generic[AnyPredictor]):
    predictor: AnyPredictor  # one that follows the unseen values among these rows
    values: Floats  # the settled matrix
    targets: Targets

    @property
    def rows(self) -> Any:
        """As the predictor's expectation takes them."""
        return self.predictor.rows(self.values)

    def as_seen(self) -> SeenRows:
        return SeenRows.of(fingerprints(self.values), self._digest)

    def are_among(self, seen: SeenRows) -> bool:
        return seen.include(fingerprints(self.values), self._digest)

    @property
    def _digest(self) -> int:
        return digest_of(self.predictor.density.variables.settle(self.values))


def read_labelled(
    predictor: AnyPredictor, X: TableOrFile, y: Any, sample_weight: Any = None
) -> LabelledRows[AnyPredictor]:
    """A table or a file, and its targets. `y` may name their column."""
    columns, states = predictor.columns, predictor.columns.states
    if np.ndim(y) == 0 and predictor.classes is not None:
        states |= {str(y): tuple(predictor.classes.tolist())}
    with in_memory(X, states) as table:
        check_no_totals(columns.frame(table))
        if np.ndim(y) == 0:
            if y not in (whole := Frame(table).to_pandas()):
                raise unknown_name("column", y, whole.columns)
            table, y = whole.drop(columns=[y]), whole[y]
        following, values = read(predictor, columns.frame(table))
        return LabelledRows(following, values, _targets(predictor, values, table, y, sample_weight))


def _targets(predictor: Predictor, rows: Floats, X: Any, y: Any, sample_weight: Any) -> Targets:
    y, sample_weight = aligned(y, X, "y"), aligned(sample_weight, X, "sample_weight")
    labels, classes = np.asarray(y), predictor.classes
    if not len(rows) or labels.shape[:1] != (len(rows),):
        raise InputError(
            f"X has {len(rows)} rows and y has shape {labels.shape}. Expected as many, and some."
        )
    bad: Any
    if classes is not None:
        codes = Labels(classes.tolist()).codes(labels.ravel())
        bad, values = codes < 0, np.eye(len(classes))[np.maximum(codes, 0)]
        wanted = f"one of the classes {listing(classes)}"
    else:
        try:
            values = labels.astype(np.float64).reshape(len(rows), -1)
        except (TypeError, ValueError) as error:
            raise InputError(f"y must hold numbers: {error}.") from error
        low, high = predictor.bounds
        bad = ~np.all(np.isfinite(values) & (values >= low) & (values <= high), axis=1)
        wanted = "a finite number that the model can predict"
    n_outputs = predictor.answers(rows[:0]).shape[1]
    if values.shape != (len(rows), n_outputs):
        raise InputError(f"y has shape {labels.shape}, which is not what the model predicts.")
    if bad.any():
        row = int(bad.argmax())
        raise refusal_at(
            y, row, f"{listing(labels[row : row + 1].ravel())}, in y, is not {wanted}."
        )
    return Targets(values, checked_weights(sample_weight, len(rows)), classes is not None)


def checked_weights(sample_weight: Any, n_rows: int) -> Floats:
    weights = (
        np.ones(n_rows) if sample_weight is None else np.asarray(sample_weight, dtype=np.float64)
    )
    if weights.shape != (n_rows,) or not (np.isfinite(weights) & (weights >= 0)).all():
        raise InputError(f"sample_weight must hold {n_rows} finite numbers, none of them negative.")
    if not weights.any():
        raise InputError(
            "Every sample_weight is zero. At least one weight must be a non-zero number."
        )
    return weights
