"""What is saved of a model that was not imported: how to call it, and how to know it again."""

from collections.abc import Mapping
from dataclasses import asdict, replace
from typing import Any

import numpy as np

from hiddenwood.arrays import Floats
from hiddenwood.errors import InputError, listing
from hiddenwood_adapters.missing.densities.fitted import TableDensity
from hiddenwood_adapters.missing.forests.calling import calling, share_differing
from hiddenwood_adapters.missing.forests.source_model import unwrap
from hiddenwood_adapters.missing.frames.layout import Field, Layout
from hiddenwood_adapters.missing.predictors.averaged import AveragingPredictor, Probes
from hiddenwood_adapters.missing.predictors.base import Predictor
from hiddenwood_adapters.missing.predictors.black_box import BlackBox


def description_of(predictor: Predictor) -> dict[str, Any]:
    assert isinstance(predictor, AveragingPredictor)
    layout = predictor.box.layout
    for name, categories in zip(predictor.columns.names, predictor.columns.categories, strict=True):
        plain = str | int | float | np.number | np.bool_
        if odd := [each for each in categories or () if not isinstance(each, plain)]:
            raise InputError(
                f"The model takes values such as {listing(odd[:1])} in the column {name!r}, which "
                "a file cannot hand back to it. Train it on text or numbers."
            )
    return {
        "layout": {"container": layout.container, "fields": list(map(asdict, layout.fields))},
        "labels": predictor.box.labels,
        "kept": predictor.kept,
        "reason": predictor.reason,
    }


def restored(
    about: Mapping[str, Any],
    probe_arrays: Mapping[str, Floats],
    density: TableDensity,
    classes: Any,
    model: Any,
) -> AveragingPredictor:
    """The predictor around the user's `model`, which must answer the probes as the saved one did.

    The *probes* are a few rows that were saved together with the model's answers to them.
    """
    own = about["averaged"]
    if model is None:
        raise InputError(
            "this file holds a density, but not the model that is averaged over it. Give that "
            "model too: load(path, model=...), or --model for a booster's file."
        )
    fields = [Field(**each) for each in own["layout"]["fields"]]
    # A name of several levels is a tuple, which JSON has turned into a list.
    fields = [replace(f, name=tuple(f.name)) if isinstance(f.name, list) else f for f in fields]
    layout = Layout(own["layout"]["container"], fields, density.columns)
    box, probes = BlackBox(unwrap(model).model, layout, own["labels"]), Probes(**probe_arrays)
    predictor = AveragingPredictor.of(
        density, classes, box, probes, tuple(own["kept"]), own["reason"]
    )
    try:
        with calling(box.model):
            outputs = box.outputs(probes.values)
            places = box.choices(probes.values) if len(probes.places) else probes.places
    except InputError as error:
        raise InputError(f"this was saved with another model. {error}") from error
    has_other_threshold = predictor.threshold != about["threshold"]
    if (
        has_other_threshold
        or share_differing(outputs, probes.outputs)
        or (places != probes.places).any()
    ):
        raise InputError("this was saved with another model: the one given predicts differently.")
    return predictor
