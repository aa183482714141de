"""Saved models: arrays in a safetensors file, with JSON in its header. Nothing is pickled."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Mapping
from importlib import import_module
from typing import Any

import numpy as np
import safetensors.numpy
from safetensors import SafetensorError

from hiddenwood.arrays import Floats
from hiddenwood.density.circuit import CircuitDensity
from hiddenwood.density.encoding import Bins, Ragged
from hiddenwood.density.mixture import MixtureDensity
from hiddenwood.density.network import NetworkModel
from hiddenwood.errors import InputError
from hiddenwood.expected.expectation import Expectation
from hiddenwood.expected.forest import Forest
from hiddenwood.expected.sides import Coupling
from hiddenwood_adapters.densities.columns import Columns
from hiddenwood_adapters.densities.fitted import TableDensity
from hiddenwood_adapters.densities.variables import Variables
from hiddenwood_adapters.estimators.model import PRECISIONS, ExpectedModel, Origin
from hiddenwood_adapters.estimators.soundness import check_soundness
from hiddenwood_adapters.formats.atomic import PathLike, write_bytes
from hiddenwood_adapters.formats.source import MIB, Source, naming, opened

FORMAT, VERSION = "hiddenwood-model", 1
MAX_BYTES = 8192 * MIB

# Each kind of density: its arrays' class, and the module and name of the class that users hold.
_DENSITIES: dict[str, tuple[Any, str, str]] = {
    "mixture": (MixtureDensity, "mixture", "Mixture"),
    "circuit": (CircuitDensity, "circuit", "Circuit"),
    "network": (NetworkModel, "network", "NetworkDensity"),
}
_FOREST = (
    "roots",
    "column",
    "cut",
    "left",
    "right",
    "gap_goes",
    "members",
    "values",
    "output",
    "base",
)


def save(model: Any, path: PathLike) -> None:
    """Write a model from `expect`, or a fitted `ExpectedRegressor` or `ExpectedClassifier`.

    The file holds the trees, the density and the training columns' distinct values.
    """
    model = getattr(model, "model_", model)
    if not isinstance(model, ExpectedModel):
        raise InputError(
            f"Expected a model from expect, or a fitted estimator of ours; got {model!r:.80}."
        )
    arrays = {name: np.ascontiguousarray(array) for name, array in _arrays(model).items()}
    description = json.dumps(_description(model), default=_plain)
    header = {"format": FORMAT, "version": str(VERSION), "model": description}
    write_bytes(
        path, safetensors.numpy.save(arrays, header | {"sha256": _digest(description, arrays)})
    )


def load(source: Source, *, n_jobs: int | None = None) -> ExpectedModel:
    """Read a model that `save` wrote. It needs no torch, pgmpy or booster library to predict."""
    with naming(source):
        with opened(source, MAX_BYTES) as stream:
            content = stream.read()
        try:
            header = json.loads(content[8 : 8 + int.from_bytes(content[:8], "little")])[
                "__metadata__"
            ]
            if header["format"] != FORMAT:
                raise KeyError("format")
            if int(header["version"]) > VERSION:
                raise InputError(
                    f"a newer hiddenwood saved this model, in format {header['version']}. Upgrade."
                )
            arrays = safetensors.numpy.load(content)
            if header["version"] != str(VERSION) or header["sha256"] != _digest(
                header["model"], arrays
            ):
                raise InputError("the model is damaged: its checksum does not match.")
            model = _model(json.loads(header["model"]), arrays, n_jobs)
            check_soundness(model._expectation, model._table)
        except InputError:
            raise
        except (LookupError, TypeError, ValueError, RecursionError, SafetensorError) as error:
            raise InputError(
                "this is not a hiddenwood model, or it is damaged or cut short."
            ) from error
        return model


def density_estimator(table: TableDensity) -> Any:
    """The class that users hold, around a loaded density."""
    _, module, name = _DENSITIES[_kind(table)]
    estimator = getattr(import_module(f"hiddenwood_adapters.densities.{module}"), name)
    return (estimator(None) if module == "network" else estimator())._adopt(table)


def _kind(table: TableDensity) -> str:
    return next(kind for kind, (own, *_) in _DENSITIES.items() if isinstance(table.model, own))


def _arrays(model: ExpectedModel) -> dict[str, Floats]:
    expectation, bins = model._expectation, model._table.variables.bins
    ragged = {
        "forest.edges": expectation.forest.edges,
        "coupling.cells": expectation.coupling.cells,
        "bins.values": Ragged.of([each.values for each in bins]),
        "bins.positions": Ragged.of([each.positions for each in bins]),
    }
    return {
        **{f"forest.{name}": getattr(expectation.forest, name) for name in _FOREST},
        **{f"density.{name}": array for name, array in expectation.density.arrays().items()},
        **{name: each.flat for name, each in ragged.items()},
        **{f"{name}.starts": each.starts for name, each in ragged.items()},
        "coupling.variable": expectation.coupling.variable,
    }


def _description(model: ExpectedModel) -> dict[str, Any]:
    table, origin = model._table, model._origin
    return {
        "link": model._expectation.link,
        "precision": next(k for k, own in PRECISIONS.items() if own is model._expectation.dtype),
        "density": _kind(table),
        "names": table.columns.names,
        "named": table.columns.named,
        "categories": table.columns.categories,
        "gap_marker": table.columns.gap_marker,
        "members": table.variables.members,
        "ordered": [each.ordered for each in table.variables.bins],
        "empty": table.empty,
        "classes": None if origin.classes is None else origin.classes.tolist(),
        "classes_dtype": None if origin.classes is None else origin.classes.dtype.str,
        "learning_rate": origin.learning_rate,
        "score_scale": origin.score_scale,
        "fingerprint": origin.fingerprint,
        "refit": [model.method_, model.l2_],
    }


def _model(
    about: Mapping[str, Any], arrays: Mapping[str, Floats], n_jobs: int | None
) -> ExpectedModel:
    def ragged(name: str) -> Ragged:
        return Ragged(arrays[name], arrays[f"{name}.starts"])

    values, positions = ragged("bins.values"), ragged("bins.positions")
    bins = [Bins(values[i], positions[i], ordered) for i, ordered in enumerate(about["ordered"])]
    own = {name[8:]: array for name, array in arrays.items() if name.startswith("density.")}
    density = _DENSITIES[about["density"]][0](bins, **own)
    names = tuple(tuple(name) if isinstance(name, list) else name for name in about["names"])
    categories = tuple(each and tuple(each) for each in about["categories"])
    columns = Columns(names, about["named"], categories, about["gap_marker"])
    table = TableDensity(columns, Variables(about["members"], bins), density, tuple(about["empty"]))
    forest = Forest(
        **{name: arrays[f"forest.{name}"] for name in _FOREST}, edges=ragged("forest.edges")
    )
    coupling = Coupling(arrays["coupling.variable"], ragged("coupling.cells"))
    expectation = Expectation(
        forest, about["link"], density, coupling, PRECISIONS[about["precision"]]
    )
    classes = about["classes"] and np.array(about["classes"], dtype=about["classes_dtype"])
    origin = Origin(classes, about["learning_rate"], about["score_scale"], about["fingerprint"])
    model = ExpectedModel(expectation, table, origin, n_jobs)
    model.method_, model.l2_ = about["refit"]
    return model


def _plain(value: Any) -> Any:
    """Categories such as dates and intervals are stored as text, by which they still match."""
    return value.item() if isinstance(value, np.number | np.bool_) else str(value)


def _digest(description: str, arrays: Mapping[str, Floats]) -> str:
    digest = hashlib.sha256(description.encode())
    for name, array in sorted(arrays.items()):
        digest.update(f"{name}{array.dtype.str}{array.shape}".encode())
        digest.update(array.tobytes())
    return digest.hexdigest()
