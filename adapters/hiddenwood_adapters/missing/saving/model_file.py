"""Saved models: arrays in a safetensors file, with JSON in its header. Nothing is pickled."""

import hashlib
import json
import os
from collections.abc import Mapping
from dataclasses import fields, replace
from importlib import import_module
from typing import Any

import numpy as np
import safetensors.numpy
from safetensors import SafetensorError

from hiddenwood.arrays import Floats
from hiddenwood.errors import InputError, check_share
from hiddenwood.missing.density.bins import Bins, Ragged
from hiddenwood.missing.density.copula import CopulaMixture
from hiddenwood.missing.density.coupling import Coupling
from hiddenwood.missing.density.variables import Variables
from hiddenwood.missing.expected.conformal import Calibration
from hiddenwood.missing.expected.correction import Booster, Correction
from hiddenwood.missing.expected.error_scale import ErrorScale
from hiddenwood.missing.expected.forest import BOTH_WAYS, LEAF, Forest
from hiddenwood.missing.expected.of_forest import expectation_of
from hiddenwood_adapters.aliases import Model
from hiddenwood_adapters.files.atomic import PathLike, write_bytes
from hiddenwood_adapters.files.source import MIB, Source, naming, opened
from hiddenwood_adapters.missing.densities.fitted import TableDensity
from hiddenwood_adapters.missing.densities.kinds import KINDS, kind_of
from hiddenwood_adapters.missing.estimators.model import ExpectedModel, as_expected
from hiddenwood_adapters.missing.forests.aims import Aim
from hiddenwood_adapters.missing.frames.columns import Columns
from hiddenwood_adapters.missing.frames.fingerprints import SeenRows
from hiddenwood_adapters.missing.frames.unnamed import Unnamed
from hiddenwood_adapters.missing.predictors.base import Predictor
from hiddenwood_adapters.missing.predictors.batches import count_threads
from hiddenwood_adapters.missing.predictors.trees import PRECISIONS, Origin, TreePredictor
from hiddenwood_adapters.missing.saving.privacy import without_rare_names
from hiddenwood_adapters.missing.saving.validation import (
    check_additions,
    check_density,
    check_trees,
)

FORMAT, VERSION = "hiddenwood-model", 3
MAX_BYTES = 512 * MIB
_MOST_BYTES_OF_1 = 8192 * MIB  # such files were allowed, and must still open
_MOST_HEADER_BYTES = 10**8  # safetensors' own limit
_ADDED_IN_2: dict[str, Any] = {"unused": [], "domains": [], "threshold": None, "aim": None}
_ADDED_IN_2 |= {"corrections": [], "noise": None}
_ADDED_IN_3: dict[str, Any] = {"n_rare": [], "unnamed": [], "checksums": [], "others": []}
_ADDED_IN_3 |= {"further_names": [], "trained_on": [], "adapted_on": [], "quantiles": []}
_ADDED_IN_3 |= {"predicts_outcome": True, "bounds": [None, None], "are_expectiles": False}
_ADDED_IN_3 |= {"has_no_offset": False}

_FOREST = (
    *("roots", "column", "cut", "left", "right", "gap_goes"),
    *("members", "values", "output", "base"),
)
_CALIBRATION = "n_gaps", "scores", "excess", "outages", "outage_scores", "joint_excess"


def save(model: ExpectedModel, path: PathLike) -> None:
    """Write a model from `expect`, or a fitted `ExpectedRegressor` or `ExpectedClassifier`.

    The file holds the density and imported trees. Of the training values, it has only those that
    are frequent or that the model tells apart. A model that is not imported is not in it: store
    that in your own way, and hand it to `load`.

    Examples
    --------
    >>> import tempfile, hiddenwood as hw
    >>> from sklearn.tree import DecisionTreeRegressor
    >>> X, y = [[1.0], [2.0]] * 50, [0.0, 10.0] * 50
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     hw.save(hw.expect(DecisionTreeRegressor().fit(X, y), X), f"{folder}/model.hw")
    ...     hw.load(f"{folder}/model.hw")
    <ExpectedModel: regressor, 1 tree(s) imported exactly, 1 column(s)>
    """
    predictor = without_rare_names(as_expected(model).predictor_)
    arrays = {name: np.ascontiguousarray(array) for name, array in _arrays(predictor).items()}
    description = json.dumps(_description(predictor), default=_plain)
    header = {"format": FORMAT, "version": str(VERSION), "model": description}
    content = safetensors.numpy.save(arrays, header | {"sha256": _digest(description, arrays)})
    if len(content) > MAX_BYTES:
        raise InputError(
            f"This model takes {len(content) / MIB:,.0f} MiB; the limit of a file is "
            f"{MAX_BYTES // MIB} MiB. Grow fewer or smaller trees, or pickle it."
        )
    write_bytes(path, content)


def load(source: Source, *, model: Model = None, n_jobs: int | None = None) -> ExpectedModel:
    """Read a model that `save` wrote. Imported trees need no torch, pgmpy or booster to predict.

    Parameters
    ----------
    source : path or file object
    model : fitted model, or path, optional
        The one that `expect` was given; another is refused. It is needed unless `imported_`, and
        otherwise only serves `to_native`.
    n_jobs : int, optional
    """
    count_threads(n_jobs)
    with naming(source):
        content = _content(source)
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
            del content
            about, digest = header["model"], _digest(header["model"], arrays)
            if header["version"] not in ("1", "2", "3") or header["sha256"] != digest:
                raise InputError("the model is damaged: its checksum does not match.")
            about = _ADDED_IN_2 | _ADDED_IN_3 | json.loads(about)
            predictor = _with_additions(_predictor(about, arrays, model), about, arrays)
        except InputError:
            raise
        except (LookupError, TypeError, ValueError, RecursionError, SafetensorError) as error:
            raise InputError(
                "this is not a hiddenwood model, or it is damaged or cut short."
            ) from error
        if model is not None and isinstance(predictor, TreePredictor):
            from hiddenwood_adapters.missing.preparing.import_check import check_source

            check_source(model, predictor)
        return ExpectedModel(predictor, n_jobs, model)


def _content(source: Source) -> bytes:
    with opened(source, _MOST_BYTES_OF_1) as stream:
        size, _ = stream.seek(0, os.SEEK_END), stream.seek(0)
        if size > MAX_BYTES:
            header = stream.read(min(int.from_bytes(stream.read(8), "little"), _MOST_HEADER_BYTES))
            if b'"version":"1"' not in header:
                raise InputError(f"the content is larger than the limit of {MAX_BYTES // MIB} MiB.")
            stream.seek(0)
        return stream.read()


def _arrays(predictor: Predictor) -> dict[str, Floats]:
    bins = predictor.density.variables.bins
    arrays = {f"density.{name}": array for name, array in predictor.density.binned.arrays().items()}
    ragged = {
        "bins.values": Ragged.of([each.values for each in bins]),
        "bins.positions": Ragged.of([each.positions for each in bins]),
    }
    if isinstance(predictor, TreePredictor):
        forest, coupling = predictor.expectation.forest, predictor.expectation.coupling
        arrays |= _forest_arrays("forest", forest)
        arrays["coupling.variable"] = coupling.variable
        ragged["coupling.cells"] = coupling.held
    else:
        arrays |= _averaging().arrays_of(predictor)
    if (least_draws := predictor.expectation.least_draws) is not None:
        arrays["least_draws"] = least_draws
    for place, correction in enumerate(predictor.corrections):
        for own, booster in enumerate(correction.boosters):
            arrays |= _forest_arrays(f"correction.{place}.{own}", booster.forest)
    if (calibration := predictor.calibration) is not None:
        arrays |= {f"calibration.{name}": getattr(calibration, name) for name in _CALIBRATION}
        curve = vars(calibration.error_scale)
        arrays |= {f"calibration.error_scale.{name}": array for name, array in curve.items()}
    for name, each in ragged.items():
        arrays |= {name: each.flat, f"{name}.starts": each.starts}
    return arrays


def _forest_arrays(prefix: str, forest: Forest) -> dict[str, Floats]:
    edges = {f"{prefix}.edges": forest.edges.flat, f"{prefix}.edges.starts": forest.edges.starts}
    return {f"{prefix}.{name}": getattr(forest, name) for name in _FOREST} | edges


def _forest(prefix: str, arrays: Mapping[str, Floats]) -> Forest:
    edges = Ragged(arrays[f"{prefix}.edges"], arrays[f"{prefix}.edges.starts"])
    return Forest(**{name: arrays[f"{prefix}.{name}"] for name in _FOREST}, edges=edges)


def _description(predictor: Predictor) -> dict[str, Any]:
    table, classes = predictor.density, predictor.classes
    about = {
        "density": kind_of(table),
        "names": table.columns.names,
        "named": table.columns.named,
        "categories": table.columns.categories,
        "gap_marker": table.columns.gap_marker,
        "unused": list(table.columns.unused.items()),
        "domains": [(column, own.tolist()) for column, own in table.columns.domains.items()],
        "members": table.variables.members,
        "ordered": [each.ordered for each in table.variables.bins],
        "n_rare": [
            (place, each.n_rare) for place, each in enumerate(table.variables.bins) if each.n_rare
        ],
        "unnamed": [(column, own.places) for column, own in table.columns.unnamed.items()],
        "checksums": [(column, own.checksums) for column, own in table.columns.unnamed.items()],
        "others": list(table.columns.others.items()),
        "further_names": table.columns.further_names,
        "trained_on": predictor.trained_on.digests,
        "adapted_on": predictor.adapted_on.digests,
        "empty": table.empty,
        "classes": None if classes is None else classes.tolist(),
        "classes_dtype": None if classes is None else classes.dtype.str,
        "threshold": predictor.threshold,
        "corrections": [
            {
                "required": each.required.tolist(),
                "allowed": each.allowed.tolist(),
                "boosters": [(booster.link, booster.is_stacked) for booster in each.boosters],
                "weights": each.weights,
            }
            for each in predictor.corrections
        ],
        "noise": predictor.calibration and predictor.calibration.noise,
    }
    if not isinstance(predictor, TreePredictor):
        return about | {"averaged": _averaging().description_of(predictor)}
    return about | {
        "link": predictor.expectation.link,
        "precision": next(k for k, own in PRECISIONS.items() if own is predictor.expectation.dtype),
        **vars(predictor.origin),
        "aim": predictor.aim.purpose,
        "quantiles": predictor.aim.quantiles,
        "are_expectiles": predictor.aim.are_expectiles,
        "has_no_offset": predictor.aim.has_no_offset,
        "predicts_outcome": predictor.aim.predicts_outcome,
        "bounds": [end if np.isfinite(end) else None for end in predictor.aim.bounds],
        "refit": predictor.refitted,
        "kept": predictor.kept,
    }


def _averaging() -> Any:
    """Imported on demand, as it loads pandas and scikit-learn."""
    return import_module(f"{__package__}.averaged")


def _predictor(about: Mapping[str, Any], arrays: Mapping[str, Floats], model: Model) -> Predictor:
    def ragged(name: str) -> Ragged:
        return Ragged(arrays[name], arrays[f"{name}.starts"])

    values, positions = ragged("bins.values"), ragged("bins.positions")
    n_rare = dict(about["n_rare"])
    bins = [
        Bins(values[i], positions[i], ordered, n_rare.get(i, 0))
        for i, ordered in enumerate(about["ordered"])
    ]
    own = {
        name.removeprefix("density."): array
        for name, array in arrays.items()
        if name.startswith("density.")
    }
    kind = KINDS[about["density"]].binned
    density = CopulaMixture.of_arrays(bins, own) if kind is CopulaMixture else kind(bins, **own)
    checksums = dict(about["checksums"])
    columns = Columns(
        tuple(map(_name, about["names"])),
        about["named"],
        tuple(each and tuple(each) for each in about["categories"]),
        about["gap_marker"],
        {place: _name(name) for place, name in about["unused"]},
        {column: np.array(own, dtype=np.float64) for column, own in about["domains"]},
        {column: float(other) for column, other in about["others"]},
        {column: Unnamed(own, checksums.get(column, ())) for column, own in about["unnamed"]},
        tuple(map(str, about["further_names"])),
    )
    table = TableDensity(columns, Variables(about["members"], bins), density, tuple(about["empty"]))
    check_density(table)
    classes = about["classes"] and np.array(about["classes"], dtype=about["classes_dtype"])
    if "averaged" in about:
        averaging: Predictor = _averaging().restored(about, arrays, table, classes, model)
        return averaging
    forest = _forest("forest", arrays)
    coupling = Coupling(arrays["coupling.variable"], ragged("coupling.cells"))
    dtype = PRECISIONS[about["precision"]]
    expectation = expectation_of(forest, about["link"], density, coupling, dtype)
    expectation = replace(expectation, least_draws=arrays.get("least_draws"))
    check_trees(expectation, len(columns))
    origin = Origin(**{field.name: about[field.name] for field in fields(Origin)})
    method, l2 = about["refit"]
    # The first format shows its kept columns only in their splits.
    shown = forest.column[(forest.column != LEAF) & (forest.gap_goes != BOTH_WAYS)].tolist()
    kept = tuple(sorted({range(len(columns))[each] for each in about.get("kept", shown)}))
    return TreePredictor(
        table,
        classes,
        about["threshold"],
        expectation,
        origin,
        (method, l2),
        aim=_aim(about),
        kept=kept,
    )


def _aim(about: Mapping[str, Any]) -> Aim:
    low, high = about["bounds"]
    bounds = -np.inf if low is None else float(low), np.inf if high is None else float(high)
    levels = tuple(check_share("A quantile", level) for level in about["quantiles"])
    return Aim(
        about["aim"],
        levels,
        about["predicts_outcome"],
        bounds,
        about["are_expectiles"],
        about["has_no_offset"],
    )


def _with_additions(
    predictor: Predictor, about: Mapping[str, Any], arrays: Mapping[str, Floats]
) -> Predictor:
    """With what `adapt` and `calibrate` learned."""
    corrections = tuple(
        Correction(
            np.array(each["required"], dtype=bool),
            np.array(each["allowed"], dtype=bool),
            tuple(
                Booster(_forest(f"correction.{place}.{own}", arrays), link, bool(is_stacked))
                for own, (link, is_stacked) in enumerate(each["boosters"])
            ),
            tuple(map(float, each["weights"])),
        )
        for place, each in enumerate(about["corrections"])
    )
    calibration = None
    if about["noise"] is not None:
        calibration = _calibration(about["noise"], arrays, len(predictor.density.variables.bins))
    predictor = replace(
        predictor,
        corrections=corrections,
        calibration=calibration,
        trained_on=SeenRows(digests=tuple(map(int, about["trained_on"]))),
        adapted_on=SeenRows(digests=tuple(map(int, about["adapted_on"]))),
    )
    check_additions(predictor)
    return predictor


def _calibration(noise: float, arrays: Mapping[str, Floats], n_variables: int) -> Calibration:
    """One that was saved without outages has none."""
    n_gaps, scores = arrays["calibration.n_gaps"], arrays["calibration.scores"]
    excess = arrays.get("calibration.excess", np.zeros(n_variables)).reshape(n_variables)
    outages = arrays.get("calibration.outages", np.zeros(0)).reshape(-1, n_variables) > 0
    joint = arrays.get("calibration.joint_excess", np.zeros(len(outages))).reshape(len(outages))
    out = arrays.get("calibration.outage_scores", scores[:0]).reshape(len(outages), scores.shape[1])
    if not all((np.isfinite(each) & (each >= 0)).all() for each in (excess, out, joint)):
        raise ValueError("calibration")
    prefix = "calibration.error_scale."
    curve = {name.removeprefix(prefix): own for name, own in arrays.items() if prefix in name}
    return Calibration(
        float(noise), n_gaps, scores, excess, outages, out, joint, ErrorScale(**curve)
    )


def _name(stored: Any) -> Any:
    return tuple(stored) if isinstance(stored, list) else stored


def _plain(value: Any) -> Any:
    """Categories such as dates and intervals are stored as text, by which they still match."""
    return value.item() if isinstance(value, np.number | np.bool_) else str(value)


def _digest(description: str, arrays: Mapping[str, Floats]) -> str:
    digest = hashlib.sha256(description.encode())
    for name, array in sorted(arrays.items()):
        digest.update(f"{name}{array.dtype.str}{array.shape}".encode())
        digest.update(np.ascontiguousarray(array).data if array.size else b"")
    return digest.hexdigest()
