"""What is saved of a model that was not imported: how to call it, and how to know it again."""

from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

import numpy as np

from hiddenwood.arrays import Floats
from hiddenwood.errors import InputError, listing
from hiddenwood_adapters.missing.densities.fitted import TableDensity
from hiddenwood_adapters.missing.forests.importers import unwrap
from hiddenwood_adapters.missing.forests.inputs import calling
from hiddenwood_adapters.missing.frames.layout import Field, Layout
from hiddenwood_adapters.missing.predictors.averaged import AveragingPredictor, Probes
from hiddenwood_adapters.missing.predictors.black_box import BlackBox, share_differing


def arrays_of(predictor: AveragingPredictor) -> dict[str, Floats]:
    return {f"probes.{name}": array for name, array in vars(predictor.probes).items()}


def description_of(predictor: AveragingPredictor) -> dict[str, Any]:
    for name, categories in zip(predictor.columns.names, predictor.columns.categories, strict=True):
        plain = str | int | float | np.number | np.bool_
        if odd := [each for each in categories or () if not isinstance(each, plain)]:
            raise InputError(
                f"The model takes values such as {listing(odd[:1])} in the column {name!r}, which "
                "a file cannot hand back to it. Train it on text or numbers."
            )
    return {
        "layout": asdict(predictor.box.layout),
        "labels": predictor.box.labels,
        "kept": predictor.kept,
        "reason": predictor.reason,
    }


def restored(
    about: Mapping[str, Any],
    arrays: Mapping[str, Floats],
    density: TableDensity,
    classes: Any,
    model: Any,
) -> AveragingPredictor:
    own = about["averaged"]
    if model is None:
        raise InputError(
            "this file holds a density, but not the model that is averaged over it. Give that "
            "model too: load(path, model=...), or --model for a booster's file."
        )
    fields = [
        Field(**each | {"name": tuple(name) if isinstance(name := each["name"], list) else name})
        for each in own["layout"]["fields"]
    ]
    box = BlackBox(
        unwrap(model).model,
        Layout(own["layout"]["container"], fields),
        density.columns,
        own["labels"],
    )
    probes = Probes(*(arrays[f"probes.{name}"] for name in ("values", "outputs", "places")))
    kept = tuple(range(len(density.columns))[column] for column in own["kept"])
    predictor = AveragingPredictor.of(
        density, classes, box, probes, kept, own["reason"], arrays.get("least_draws")
    )
    try:
        with calling(box.model):
            outputs = box.outputs(probes.values)
            places = box.places(probes.values) if len(probes.places) else probes.places
    except InputError as error:
        raise InputError(f"this was saved with another model. {error}") from error
    moved = predictor.threshold != about["threshold"]
    if moved or share_differing(outputs, probes.outputs) or (places != probes.places).any():
        raise InputError("this was saved with another model: the one given predicts differently.")
    return predictor
