"""Saved models: arrays in a safetensors file, with JSON in its header. Nothing is pickled."""

import hashlib
import json
from collections.abc import Mapping
from typing import Any

import numpy as np
import safetensors.numpy
from safetensors import SafetensorError

from hiddenwood.arrays import Floats
from hiddenwood.errors import InputError
from hiddenwood.missing.density.encoding import Bins, Ragged
from hiddenwood.missing.expected.expectation import Expectation
from hiddenwood.missing.expected.forest import Forest
from hiddenwood.missing.expected.sides import Coupling
from hiddenwood_adapters.files.atomic import PathLike, write_bytes
from hiddenwood_adapters.files.source import MIB, Source, naming, opened
from hiddenwood_adapters.missing.densities.fitted import TableDensity
from hiddenwood_adapters.missing.densities.kinds import KINDS, kind_of
from hiddenwood_adapters.missing.densities.variables import Variables
from hiddenwood_adapters.missing.estimators.model import ExpectedModel, as_expected
from hiddenwood_adapters.missing.estimators.predictor import (
    PRECISIONS,
    Origin,
    Predictor,
    count_threads,
)
from hiddenwood_adapters.missing.estimators.validation import check_consistent
from hiddenwood_adapters.missing.frames.columns import Columns

FORMAT, VERSION = "hiddenwood-model", 2
MAX_BYTES = 8192 * MIB
_ADDED_IN_2: dict[str, Any] = {"unused": [], "domains": [], "threshold": None, "aim": None}

_FOREST = (
    *("roots", "column", "cut", "left", "right", "gap_goes"),
    *("members", "values", "output", "base"),
)


def save(model: ExpectedModel, path: PathLike) -> None:
    """Write a model from `expect`, or a fitted `ExpectedRegressor` or `ExpectedClassifier`.

    The file holds the trees, the density and the training columns' distinct values.

    Examples
    --------
    >>> import tempfile, hiddenwood as hw
    >>> from sklearn.tree import DecisionTreeRegressor
    >>> X, y = [[1.0], [2.0]] * 50, [0.0, 10.0] * 50
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     hw.save(hw.expect(DecisionTreeRegressor().fit(X, y), X), f"{folder}/model.hw")
    ...     hw.load(f"{folder}/model.hw")
    <ExpectedModel: regressor, 1 tree(s), 1 column(s)>
    """
    predictor = as_expected(model).predictor_
    arrays = {name: np.ascontiguousarray(array) for name, array in _arrays(predictor).items()}
    description = json.dumps(_description(predictor), default=_plain)
    header = {"format": FORMAT, "version": str(VERSION), "model": description}
    write_bytes(
        path, safetensors.numpy.save(arrays, header | {"sha256": _digest(description, arrays)})
    )


def load(source: Source, *, n_jobs: int | None = None) -> ExpectedModel:
    """Read a model that `save` wrote. It needs no torch, pgmpy or booster library to predict."""
    count_threads(n_jobs)
    with naming(source):
        with opened(source, MAX_BYTES) as stream:
            content = stream.read()
        try:
            header_size = int.from_bytes(content[:8], "little")
            header = json.loads(content[8 : 8 + header_size])["__metadata__"]
            if header["format"] != FORMAT:
                raise KeyError("format")
            if int(header["version"]) > VERSION:
                raise InputError(
                    f"a newer hiddenwood saved this model, in format {header['version']}. Upgrade."
                )
            arrays = safetensors.numpy.load(content)
            about, digest = header["model"], _digest(header["model"], arrays)
            if header["version"] not in ("1", "2") or header["sha256"] != digest:
                raise InputError("the model is damaged: its checksum does not match.")
            predictor = _predictor(_ADDED_IN_2 | json.loads(about), arrays)
            check_consistent(predictor)
        except InputError:
            raise
        except (LookupError, TypeError, ValueError, RecursionError, SafetensorError) as error:
            raise InputError(
                "this is not a hiddenwood model, or it is damaged or cut short."
            ) from error
        return ExpectedModel(predictor, n_jobs)


def _arrays(predictor: Predictor) -> dict[str, Floats]:
    expectation, bins = predictor.expectation, predictor.density.variables.bins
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


def _description(predictor: Predictor) -> dict[str, Any]:
    table, origin = predictor.density, predictor.origin
    return {
        "link": predictor.expectation.link,
        "precision": next(k for k, own in PRECISIONS.items() if own is predictor.expectation.dtype),
        "density": kind_of(table),
        "names": table.columns.names,
        "named": table.columns.named,
        "categories": table.columns.categories,
        "gap_marker": table.columns.gap_marker,
        "unused": list(table.columns.unused.items()),
        "domains": [(column, own.tolist()) for column, own in table.columns.domains.items()],
        "members": table.variables.members,
        "ordered": [each.ordered for each in table.variables.bins],
        "empty": table.empty,
        "classes": None if origin.classes is None else origin.classes.tolist(),
        "classes_dtype": None if origin.classes is None else origin.classes.dtype.str,
        "learning_rate": origin.learning_rate,
        "score_scale": origin.score_scale,
        "fingerprint": origin.fingerprint,
        "threshold": origin.threshold,
        "aim": origin.aim,
        "refit": predictor.refitted,
    }


def _predictor(about: Mapping[str, Any], arrays: Mapping[str, Floats]) -> Predictor:
    def ragged(name: str) -> Ragged:
        return Ragged(arrays[name], arrays[f"{name}.starts"])

    values, positions = ragged("bins.values"), ragged("bins.positions")
    bins = [Bins(values[i], positions[i], ordered) for i, ordered in enumerate(about["ordered"])]
    own = {
        name.removeprefix("density."): array
        for name, array in arrays.items()
        if name.startswith("density.")
    }
    density = KINDS[about["density"]].binned(bins, **own)
    columns = Columns(
        tuple(map(_name, about["names"])),
        about["named"],
        tuple(each and tuple(each) for each in about["categories"]),
        about["gap_marker"],
        {place: _name(name) for place, name in about["unused"]},
        {column: np.array(own, dtype=np.float64) for column, own in about["domains"]},
    )
    table = TableDensity(columns, Variables(about["members"], bins), density, tuple(about["empty"]))
    forest = Forest(
        **{name: arrays[f"forest.{name}"] for name in _FOREST}, edges=ragged("forest.edges")
    )
    coupling = Coupling(arrays["coupling.variable"], ragged("coupling.cells"))
    expectation = Expectation(
        forest, about["link"], density, coupling, PRECISIONS[about["precision"]]
    )
    classes = about["classes"] and np.array(about["classes"], dtype=about["classes_dtype"])
    origin = Origin(
        classes,
        about["learning_rate"],
        about["score_scale"],
        about["fingerprint"],
        about["threshold"],
        about["aim"],
    )
    method, l2 = about["refit"]
    return Predictor(expectation, table, origin, (method, l2))


def _name(stored: Any) -> Any:
    return tuple(stored) if isinstance(stored, list) else stored


def _plain(value: Any) -> Any:
    """Categories such as dates and intervals are stored as text, by which they still match."""
    return value.item() if isinstance(value, np.number | np.bool_) else str(value)


def _digest(description: str, arrays: Mapping[str, Floats]) -> str:
    digest = hashlib.sha256(description.encode())
    for name, array in sorted(arrays.items()):
        digest.update(f"{name}{array.dtype.str}{array.shape}".encode())
        digest.update(array.tobytes())
    return digest.hexdigest()
