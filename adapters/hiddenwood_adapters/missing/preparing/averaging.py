"""The back end for a model that cannot be imported, and is called on completions of each row.

It finds a layout of the table that the model takes, and the model's classes if it has any. It
refuses a model whose answers would make the average wrong.
"""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from hiddenwood.arrays import Floats
from hiddenwood.errors import InputError
from hiddenwood.missing.density.quantiles import SMALLEST_GROUP
from hiddenwood.missing.expected.of_function import answers
from hiddenwood.missing.sampling import SPREAD_DRAWS
from hiddenwood.missing.selection import FEWEST_ROWS
from hiddenwood_adapters.labels import Labels
from hiddenwood_adapters.missing.densities.base import DensityEstimator
from hiddenwood_adapters.missing.densities.fitted import TableDensity
from hiddenwood_adapters.missing.forests.calling import ModelFailure, calling, share_differing
from hiddenwood_adapters.missing.forests.source_model import SourceModel
from hiddenwood_adapters.missing.frames.columns import has_long_integers
from hiddenwood_adapters.missing.frames.frame import Frame
from hiddenwood_adapters.missing.frames.layout import Layout
from hiddenwood_adapters.missing.frames.unnamed import made_up
from hiddenwood_adapters.missing.pipelines.steps import encoder_categories
from hiddenwood_adapters.missing.pipelines.unused_columns import unused_inside
from hiddenwood_adapters.missing.predictors.averaged import AveragingPredictor, Probes
from hiddenwood_adapters.missing.predictors.base import Predictor
from hiddenwood_adapters.missing.predictors.black_box import BlackBox
from hiddenwood_adapters.missing.preparing.training_table import TrainingTable, filled_at_random

# The share of rows whose prediction may differ between a call for one row and a call for many.
# Rounding depends on the size of a batch, and moves a few rows across a split. A model that is
# random, or whose rows interact, changes nearly all. This share lies well between the two.
_MOST_DIFFERING = 0.25


class Averaging:
    """A `preparation.BackEnd` that only calls the model. `reason` says why it was not imported."""

    def __init__(self, training: TrainingTable, reason: str, rng: np.random.Generator) -> None:
        self.training, self._model, self._reason, self._rng = training, training.model, reason, rng
        self._filled = filled_at_random(training.values, training.seen, rng)
        self._box = self._with_wide_integers(self._black_box())
        self._n_outputs = self._checked_outputs().shape[1]
        self.is_classifier = self._box.labels is not None
        self.coded = {
            column
            for place, known in encoder_categories(self._model, training.frame).items()
            if (column := training.column_at.get(place)) is not None
            and (Labels(known).codes(training.seen[column]) >= 0).all()
        }

    @classmethod
    def of(
        cls,
        model: SourceModel,
        frame: Frame,
        density: DensityEstimator,
        reason: str,
        rng: np.random.Generator,
    ) -> "Averaging":
        model = replace(model, unused=sorted({*model.unused, *unused_inside(model, frame)}))
        try:
            return cls(TrainingTable.of(model, frame, density, rng), reason, rng)
        except InputError:
            # The model may need the last digits of long ids. As categories, they keep those.
            long_ids = {
                place: frame.distinct(place)
                for place in set(range(frame.n_columns)).difference(model.unused)
                if frame.column(place).dtype.kind in "iuO"
                and has_long_integers(frame.distinct(place))
            }
            if not long_ids:
                raise
        return cls(TrainingTable.of(model, frame, density, rng, long_ids), reason, rng)

    def predict(self, values: Floats, box: BlackBox | None = None) -> Floats:
        with calling(self._model.model):
            return (box or self._box).outputs(values)

    def untrained_gaps(self, density: TableDensity) -> set[int]:
        """A model that is only called does not show what it was trained on."""
        return set()

    def check_rows(self, predictor: Predictor, frame: Frame, values: Floats) -> None:
        """Nothing can differ, since a whole row is answered by the model itself."""

    def predictor(self, density: TableDensity, kept: tuple[int, ...]) -> AveragingPredictor:
        for column in kept:
            self._check_takes_gaps(column)
        # The probes are saved, so they are drawn from the density and are no training rows.
        empty_row = np.full((1, len(density.columns)), np.nan)
        rows = density.completed(empty_row, SPREAD_DRAWS, self._rng)
        rows[::8, kept] = np.nan  # Some probes also record how the model answers the kept gaps.
        with calling(self._model.model):
            probes = Probes.of(self._box, rows, self._n_outputs)
        ignored = {}
        for column in density.categorical_columns():
            with suppress(InputError):  # If it refuses a made-up category, it needs the real ones.
                if len(density.rare(column)):
                    ignored[column] = self._ignored_values(density, column)
        classes = np.array(self._box.labels) if self.is_classifier else None
        if self._model.interface.classes is not None:
            classes = np.array(self._model.interface.classes)
        predictor = AveragingPredictor.of(density, classes, self._box, probes, kept, self._reason)
        return replace(predictor, ignored=ignored)

    def _black_box(self) -> BlackBox:
        """With the first layout that the model takes."""
        failures = []
        for layout in self._layouts():
            box = BlackBox(self._model.model, layout)
            try:
                with calling(box.model):
                    method = "predict" if box.has("predict") else "predict_proba"
                    predicted = box.call(method, self.training.sample)
            except ModelFailure as error:
                failures.append(error)
            else:
                return replace(box, labels=self._labels(box, predicted))
        raise failures[0]

    def _layouts(self) -> Iterator[Layout]:
        """The table's own, and those that it may have had before it was saved or got gaps."""
        given, first = self.training.layout(), [*self._model.steps, self._model.estimator][0]
        array = replace(given, container="numpy")
        has_names = all(isinstance(name, str) for name in self.training.frame.keys)
        knows_none = hasattr(first, "n_features_in_") and not hasattr(first, "feature_names_in_")
        if has_names and knows_none and type(first).__module__.startswith("sklearn"):
            yield array  # It would take the names too, but with a warning at every call.
        yield from (given, given.with_whole_numbers(self.training.values), array)

    def _with_wide_integers(self, box: BlackBox) -> BlackBox:
        """A new row's values may overflow the table's narrow integers in one of the model's steps.

        So they stay narrow only for a model that was trained on such overflow, or takes no others.
        """
        wide = replace(box, layout=box.layout.with_wide_integers())
        with suppress(ModelFailure):
            if wide.layout.fields != box.layout.fields and not share_differing(
                self.predict(self._filled, wide), self.predict(self._filled, box)
            ):
                return wide
        return box

    def _labels(self, box: BlackBox, predicted: Any) -> Any:
        """The model's classes, given its predictions for the sample. None if those are amounts."""
        classes, name, kind = self._model.interface.classes, self._model.name, None
        with suppress(AttributeError):  # A mixin without scikit-learn's base class raises that too.
            kind = self._model.estimator.__sklearn_tags__().estimator_type
        gives_chances = box.has("predict_proba") and kind != "regressor"
        gives_labels = kind in ("classifier", "clusterer", "outlier_detector") or not (
            predicted.dtype.kind in "iuf" or isinstance(predicted[0, 0], float)
        )
        if classes is None and not (gives_chances or gives_labels):
            return None
        if box.has("predict") and predicted.shape[1] > 1:
            raise InputError(
                f"The {name} predicts several classes a row. Give each output a model of its own."
            )
        if classes is not None:
            return np.asarray(classes).tolist()
        # It does not list its classes, so they are what it predicts for the training rows.
        sample = self.training.sample
        with calling(box.model):
            rows = np.vstack([sample, self.training.values[self.training.whole_rows()]])
            seen = sorted(set(box.call("predict", rows).ravel().tolist()))
            n_classes = box.call("predict_proba", sample).shape[1] if gives_chances else len(seen)
        if len(seen) == n_classes:
            return seen
        if (Labels(range(n_classes)).codes(seen) < 0).any():
            raise InputError(f"The {name} needs a classes_ that names its {n_classes} classes.")
        return list(range(n_classes))

    def _checked_outputs(self) -> Floats:
        """The outputs for the sample, if the model can be averaged over."""
        box, sample, name = self._box, self.training.sample, self._model.name
        outputs = self.predict(sample)
        # Completions of many rows share a call, so a row's answer must not depend on the others.
        singles = sample[:FEWEST_ROWS, None]
        with calling(box.model):
            alone = np.vstack([answers(box.outputs, row, outputs.shape[1]) for row in singles])
        differing = share_differing(alone, outputs[:FEWEST_ROWS])
        if differing > _MOST_DIFFERING:
            raise InputError(
                f"The {name}'s prediction for a row changes from call to call, or with the other "
                "rows of the call. It must depend on that row alone."
            )
        if box.labels is not None and outputs.shape[1] != len(box.labels):
            raise InputError(
                f"The {name} has {len(box.labels)} classes, but gives {outputs.shape[1]} "
                "probabilities a row."
            )
        method = "predict_proba" if box.labels and box.has("predict_proba") else "predict"
        given, misread = self.training.sample_as_given(), 0.0
        # The model may not take the user's container or dtypes.
        with suppress(ModelFailure), calling(box.model):
            misread = share_differing(box.call(method, sample), box.on_table(method, given))
        if misread > (_MOST_DIFFERING if differing else 0):
            raise InputError(
                f"The {name} predicts differently once the table's cells have been read as "
                "numbers and categories. Does a column mix types, or hold more digits than a float?"
            )
        return outputs

    def _check_takes_gaps(self, column: int) -> None:
        rows = self.training.sample.copy()
        rows[:, column] = np.nan
        with suppress(ModelFailure):
            if np.isfinite(self.predict(rows)).any():
                return
        name = self.training.columns.names[column]
        raise InputError(f"{name!r} has no default branch: the model refuses missing values.")

    def _ignored_values(self, density: TableDensity, column: int) -> Floats:
        """The column's rare values that the model answers as it does a made-up one.

        A saved model need not hold their names. A model that has learned something about a category
        shows that on the category's own rows, so each is tried on those, and on a few others.
        """
        rare, box = density.rare(column), self._box
        own_rows = self._filled[np.isin(self._filled[:, column], rare)]
        other_rows = np.tile(self._filled[:SMALLEST_GROUP], (len(rare), 1))
        other_rows[:, column] = np.repeat(rare, len(other_rows) // len(rare))
        real = np.vstack([own_rows, other_rows])

        replaced, categories = real.copy(), box.layout.columns.categories[column]
        if categories is None:
            replaced[:, column] = made_up(density.bins_of(column).values.tolist())
        else:
            replaced[:, column] = len(categories)
            box = replace(
                box, layout=box.layout.with_more_categories(column, [made_up(categories)])
            )
        outputs = self.predict(real), self.predict(replaced, box)
        is_same = np.isclose(*outputs, rtol=1e-9, atol=0).all(axis=1)
        return rare if is_same.all() else np.setdiff1d(own_rows[:, column], real[~is_same, column])
