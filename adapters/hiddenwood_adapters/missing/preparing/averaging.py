"""Finding out how to call a model that cannot be imported, and checking its answers."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from hiddenwood.arrays import Floats
from hiddenwood.errors import InputError
from hiddenwood.missing.expected.of_function import answers
from hiddenwood_adapters.labels import FLOAT_EXACT, Labels
from hiddenwood_adapters.missing.densities.base import DensityEstimator
from hiddenwood_adapters.missing.densities.fitted import TableDensity
from hiddenwood_adapters.missing.forests.importers import Unwrapped
from hiddenwood_adapters.missing.forests.inputs import calling, encoder_categories, unused_inside
from hiddenwood_adapters.missing.forests.interface import Categories
from hiddenwood_adapters.missing.forests.preprocessing import with_codes
from hiddenwood_adapters.missing.frames.frame import Frame
from hiddenwood_adapters.missing.frames.layout import Layout
from hiddenwood_adapters.missing.predictors.averaged import AveragingPredictor, Probes
from hiddenwood_adapters.missing.predictors.black_box import BlackBox, share_differing
from hiddenwood_adapters.missing.preparing.ignored_names import ignored_names
from hiddenwood_adapters.missing.preparing.keep_default import (
    KeepDefault,
    kept_columns,
    named_columns,
)
from hiddenwood_adapters.missing.preparing.training import Training

_PROBES, _ROWS_ALONE = 512, 32
# Rounding changes with the size of a batch, and may tip this share of rows over a split or a tie.
_MOST_TIPPED = 0.25
_LABELLING = ("classifier", "clusterer", "outlier_detector")  # scikit-learn's kinds of estimator


def averaging_predictor(
    model: Unwrapped,
    frame: Frame,
    density: DensityEstimator,
    keep_default: KeepDefault,
    reason: str,
    rng: np.random.Generator,
    done: Callable[[], object],
) -> AveragingPredictor:
    model = replace(model, unused=sorted({*model.unused, *unused_inside(model, frame)}))

    def checked(categories: Categories) -> tuple[Training, BlackBox, int]:
        training = Training.of(model, frame, density, rng, categories)
        box = _with_wide_integers(_black_box(model, training), training)
        return training, box, _checked_outputs(model, box, training).shape[1]

    try:
        training, box, n_outputs = checked({})
    except InputError:  # the model may need the last digits of its long numbers
        if not (long_ids := _long_ids(model, frame)):
            raise
        training, box, n_outputs = checked(long_ids)
    for column in named_columns(keep_default, training):
        _check_takes_gaps(box, training.sample, column)
    done()

    def predict(values: Floats) -> Floats:
        with calling(model.model):
            outputs = answers(box.outputs, values, n_outputs)
        return np.where(np.isfinite(outputs), outputs, np.nan)

    fitted = training.learn(density, predict, box.labels is not None, _coded(model, training), rng)
    done()

    def predict_or_refuse(values: Floats) -> Floats:
        with calling(model.model):
            return box.outputs(values)

    kept = kept_columns(
        keep_default,
        model,
        training,
        fitted,
        predict_or_refuse,
        is_classifier=box.labels is not None,
    )
    done()
    with calling(model.model):
        probes = Probes.of(box, _drawn_rows(fitted, kept, rng), n_outputs)
    named = box.labels if model.interface.classes is None else model.interface.classes
    classes = None if named is None else np.array(named)
    predictor = AveragingPredictor.of(fitted, classes, box, probes, kept, reason)
    with calling(model.model):
        averaged = predictor.expectation.minding_rare_values()
    ignored = ignored_names(box, fitted, training.filled(training.values, rng))
    trained_on = training.seen_rows(fitted)
    return replace(predictor, expectation=averaged, ignored=ignored, trained_on=trained_on)


def _long_ids(model: Unwrapped, frame: Frame) -> Categories:
    """The values of columns whose whole numbers a float would round, as categories."""
    found = {}
    for place in set(range(frame.n_columns)) - set(model.unused):
        if frame.column(place).dtype.kind in "iuO":
            values = frame.distinct(place)
            if any(isinstance(each, int) and abs(each) >= FLOAT_EXACT for each in values):
                found[place] = values
    return found


def _black_box(model: Unwrapped, training: Training) -> BlackBox:
    """With the first layout that the model takes."""
    failures = []
    for layout in _layouts(model, training):
        box = BlackBox(model.model, layout, training.columns)
        try:
            with calling(model.model):
                predicted = box.call(_main_method(box), training.sample)
        except InputError as error:
            failures.append(error)
        else:
            box.labels = _labels(model, box, training, predicted)
            return box
    raise failures[0]


def _with_wide_integers(box: BlackBox, training: Training) -> BlackBox:
    """A new row's values may overflow the table's narrow integers in one of the model's steps.

    They stay narrow only for a model that was trained on such overflow, or takes no others.
    """
    if (layout := box.layout.with_wide_integers()) == box.layout:
        return box
    wide = BlackBox(box.model, layout, box.columns, box.labels)
    rows = training.filled(training.values, np.random.default_rng(0))
    try:
        with calling(box.model):
            return box if share_differing(wide.outputs(rows), box.outputs(rows)) else wide
    except InputError:
        return box


def _main_method(box: BlackBox) -> str:
    return "predict" if box.has("predict") else "predict_proba"


def _layouts(model: Unwrapped, training: Training) -> Iterator[Layout]:
    """The table's own, and those that it may have had before it was saved or lost some cells."""
    given = Layout.of(training.frame, training.columns, training.column_at, model.codes)
    array, first = replace(given, container="numpy"), [*model.steps, model.last][0]
    has_names = all(isinstance(name, str) for name in training.frame.names or [0])
    knows_none = hasattr(first, "n_features_in_") and not hasattr(first, "feature_names_in_")
    if has_names and knows_none and type(first).__module__.startswith("sklearn"):
        yield array  # it would take the names too, with a warning at every call
    yield from (given, given.with_whole_numbers(training.values), array)


def _labels(model: Unwrapped, box: BlackBox, training: Training, predicted: Any) -> Any:
    """The classes, if the model predicts such, and None if its predictions are amounts."""
    classes = model.interface.classes
    if not box.has("predict"):
        return np.asarray(classes).tolist()
    kind = getattr(_tags(model.last), "estimator_type", None)
    is_amount = predicted.dtype.kind in "iuf" or (
        predicted.dtype == object and isinstance(predicted[0, 0], float)
    )
    gives_chances = box.has("predict_proba") and kind != "regressor"
    if classes is None and is_amount and not gives_chances and kind not in _LABELLING:
        return None
    if predicted.shape[1] > 1:
        raise InputError(
            f"The {model.name} predicts several classes a row. Give each output a model of its own."
        )
    if classes is not None:
        return np.asarray(classes).tolist()
    with calling(model.model):
        rows = np.vstack([training.sample, training.values[training.whole]])
        seen = sorted(set(box.call("predict", rows).ravel().tolist()))
        if not gives_chances:
            return seen
        width = box.call("predict_proba", training.sample).shape[1]
    if len(seen) != width and (Labels(range(width)).codes(seen) < 0).any():
        raise InputError(f"The {model.name} needs a classes_ that names its {width} classes.")
    return seen if len(seen) == width else list(range(width))


def _tags(model: Any) -> Any:
    try:
        return model.__sklearn_tags__()
    except AttributeError:  # also that of a mixin without scikit-learn's base class
        return None


def _checked_outputs(model: Unwrapped, box: BlackBox, training: Training) -> Floats:
    """Those of the sample. Completions of many rows share a call, so they must not interact."""
    with calling(model.model):
        outputs = box.outputs(training.sample)
        singles = training.sample[:_ROWS_ALONE, None]
        alone = np.vstack([answers(box.outputs, row, outputs.shape[1]) for row in singles])
    if (tipped := share_differing(alone, outputs[:_ROWS_ALONE])) > _MOST_TIPPED:
        raise InputError(
            f"The {model.name}'s prediction for a row changes from call to call, or with the other "
            "rows of the call. It must depend on that row alone."
        )
    if box.labels is not None and outputs.shape[1] != len(box.labels):
        raise InputError(
            f"The {model.name} has {len(box.labels)} classes, but gives {outputs.shape[1]} "
            "probabilities a row."
        )
    if _share_misread(model, box, training) > (_MOST_TIPPED if tipped else 0):
        raise InputError(
            f"The {model.name} predicts differently once the table's cells have been read as "
            "numbers and categories. Does a column mix types, or hold more digits than a float?"
        )
    return outputs


def _share_misread(model: Unwrapped, box: BlackBox, training: Training) -> float:
    """Our table went through our reading of the categories and dtypes. The user's has not."""
    method = "predict_proba" if box.labels and box.has("predict_proba") else "predict"
    given = with_codes(model, training.sample_as_given(), plain_only=True)
    try:
        with calling(model.model):
            return share_differing(box.call(method, training.sample), box.on_table(method, given))
    except InputError:  # a container or a dtype that only we take
        return 0.0


def _check_takes_gaps(box: BlackBox, sample: Floats, column: int) -> None:
    rows = sample.copy()
    rows[:, column] = np.nan
    try:
        with calling(box.model):
            if not np.isfinite(box.outputs(rows)).any():
                raise InputError("its predictions are not finite.")
    except InputError as error:
        name = box.columns.names[column]
        raise InputError(f"{name!r} has no default branch: the model refuses gaps.") from error


def _coded(model: Unwrapped, training: Training) -> set[int]:
    """The numeric columns that an encoder takes for categories."""
    return {
        column
        for place, known in encoder_categories(model, training.frame).items()
        if (column := training.column_at.get(place)) is not None
        and (Labels(known).codes(training.seen[column]) >= 0).all()
    }


def _drawn_rows(density: TableDensity, kept: tuple[int, ...], rng: np.random.Generator) -> Floats:
    """Rows like the table's, which a file may hold. Some keep their gaps where they may."""
    empty = np.full((1, len(density.columns)), np.nan)
    rows = density.completed(empty, _PROBES, rng)
    rows[::8, kept] = np.nan
    return rows
