"""What a saved model holds: a predictor as named arrays and a JSON description, and back.

An array's name is its path among the predictor's parts, such as "forest.left". The names and the
description's keys are the file format, so they must not change.
"""

from collections.abc import Mapping
from dataclasses import fields, is_dataclass, replace
from typing import Any

import numpy as np

from hiddenwood.arrays import Floats
from hiddenwood.errors import check_share
from hiddenwood.missing.density.bins import Bins, Ragged
from hiddenwood.missing.density.copula import CopulaMixture
from hiddenwood.missing.density.coupling import Coupling
from hiddenwood.missing.density.variables import Variables
from hiddenwood.missing.diagnostics.seen_rows import SeenRows
from hiddenwood.missing.expected.conformal import Calibration
from hiddenwood.missing.expected.correction import Booster, Correction
from hiddenwood.missing.expected.error_scale import ErrorScale
from hiddenwood.missing.expected.forest import LEAF, NO_DEFAULT, Forest
from hiddenwood.missing.expected.of_forest import expectation_of
from hiddenwood_adapters.aliases import Model
from hiddenwood_adapters.missing.densities.fitted import TableDensity
from hiddenwood_adapters.missing.densities.kinds import KINDS, kind_of
from hiddenwood_adapters.missing.forests.objectives import Objective
from hiddenwood_adapters.missing.frames.columns import Columns
from hiddenwood_adapters.missing.frames.unnamed import Unnamed
from hiddenwood_adapters.missing.predictors.base import Predictor
from hiddenwood_adapters.missing.predictors.trees import PRECISIONS, SourceInfo, TreePredictor
from hiddenwood_adapters.missing.saving import validation

Arrays = Mapping[str, Floats]
Description = Mapping[str, Any]

# The keys that formats 2 and 3 added, with the values that they have in an older file.
_ADDED_LATER = {
    **dict.fromkeys(["threshold", "aim", "noise", "offset_link"]),
    **dict.fromkeys(["unused", "domains", "corrections", "n_rare", "unnamed", "checksums"], ()),
    **dict.fromkeys(["others", "further_names", "trained_on", "adapted_on", "quantiles"], ()),
    **dict.fromkeys(["are_expectiles", "has_no_offset", "needs_offset", "is_monotone"], False),
    **dict.fromkeys(["intercept", "power"], 0.0),
    "predicts_outcome": True,
    "bounds": (None, None),
}


def arrays_of(predictor: Predictor) -> dict[str, Floats]:
    bins, expectation = predictor.density.variables.bins, predictor.expectation
    parts = {
        "density": predictor.density.binned.arrays(),
        "bins.values": Ragged.of([each.values for each in bins]),
        "bins.positions": Ragged.of([each.positions for each in bins]),
        "least_draws": expectation.least_draws,
        "calibration": predictor.calibration,
        "probes": getattr(predictor, "probes", None),
    }
    if isinstance(predictor, TreePredictor):
        parts["forest"] = predictor.expectation.forest
        parts["coupling.variable"] = expectation.coupling.variable
        parts["coupling.cells"] = expectation.coupling.held
    for place, correction in enumerate(predictor.corrections):
        for number, booster in enumerate(correction.boosters):
            parts[f"correction.{place}.{number}"] = booster.forest
    return _flattened(parts)


def _flattened(parts: Mapping[str, Any], prefix: str = "") -> dict[str, Floats]:
    """Every array inside some dicts and dataclasses, by its path. All else is left out."""
    arrays = {}
    for name, part in parts.items():
        path = prefix + name
        if isinstance(part, np.ndarray):
            arrays[path] = np.ascontiguousarray(part)
        elif isinstance(part, Ragged):
            arrays |= _flattened({path: part.flat, f"{path}.starts": part.starts})
        elif isinstance(part, dict):
            arrays |= _flattened(part, f"{path}.")
        elif is_dataclass(part):
            arrays |= _flattened({f.name: getattr(part, f.name) for f in fields(part)}, f"{path}.")
    return arrays


def description_of(predictor: Predictor) -> dict[str, Any]:
    """JSON has no integer keys, so a mapping by column is stored as a list of pairs."""
    density, columns, classes = predictor.density, predictor.columns, predictor.classes
    bins = density.variables.bins
    about = {
        "density": kind_of(density),
        "names": columns.names,
        "named": columns.named,
        "categories": columns.categories,
        "gap_marker": columns.gap_marker,
        "unused": list(columns.unused.items()),
        "domains": [(column, own.tolist()) for column, own in columns.domains.items()],
        "others": list(columns.others.items()),
        "unnamed": [(column, own.places) for column, own in columns.unnamed.items()],
        "checksums": [(column, own.checksums) for column, own in columns.unnamed.items()],
        "further_names": columns.further_names,
        "members": density.variables.members,
        "ordered": [each.ordered for each in bins],
        "n_rare": [(variable, each.n_rare) for variable, each in enumerate(bins) if each.n_rare],
        "empty": density.empty,
        "classes": None if classes is None else classes.tolist(),
        "classes_dtype": None if classes is None else classes.dtype.str,
        "threshold": predictor.threshold,
        "trained_on": predictor.trained_on.digests,
        "adapted_on": predictor.adapted_on.digests,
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
        "had_offsets": predictor.calibration and predictor.calibration.had_offsets,
    }
    if not isinstance(predictor, TreePredictor):
        # That module loads pandas and scikit-learn, which imported trees do without.
        from hiddenwood_adapters.missing.saving import averaged

        return about | {"averaged": averaged.description_of(predictor)}
    objective = vars(predictor.objective).copy()
    objective["aim"] = objective.pop("trained_for")
    objective["bounds"] = [end if np.isfinite(end) else None for end in objective["bounds"]]
    return {
        **about,
        **objective,
        **vars(predictor.source_info),
        "link": predictor.expectation.link,
        "precision": "double" if predictor.expectation.dtype is np.float64 else "single",
        "refit": predictor.refitted,
        "kept": predictor.kept,
    }


def restored(description: Description, arrays: Arrays, model: Model) -> Predictor:
    """The predictor, checked. `model` is needed only if it was averaged."""
    about = {**_ADDED_LATER, **description}
    density = _density(about, arrays)
    validation.check_density(density)
    classes = about["classes"] and np.array(about["classes"], dtype=about["classes_dtype"])
    predictor: Any
    if "averaged" in about:
        from hiddenwood_adapters.missing.saving import averaged

        predictor = averaged.restored(about, _under("probes", arrays), density, classes, model)
    else:
        predictor = _trees(about, arrays, density, classes)
    whole: Predictor = replace(
        predictor,
        expectation=replace(predictor.expectation, least_draws=arrays.get("least_draws")),
        corrections=tuple(
            _correction(each, _under(f"correction.{place}", arrays))
            for place, each in enumerate(about["corrections"])
        ),
        calibration=_calibration(about, arrays, len(density.variables.bins)),
        trained_on=SeenRows(digests=tuple(map(int, about["trained_on"]))),
        adapted_on=SeenRows(digests=tuple(map(int, about["adapted_on"]))),
    )
    validation.check_additions(whole)
    return whole


def _density(about: Description, arrays: Arrays) -> TableDensity:
    values, positions = _ragged("bins.values", arrays), _ragged("bins.positions", arrays)
    n_rare, checksums = dict(about["n_rare"]), dict(about["checksums"])
    bins = [
        Bins(values[variable], positions[variable], ordered, n_rare.get(variable, 0))
        for variable, ordered in enumerate(about["ordered"])
    ]
    kind, own = KINDS[about["density"]].binned, _under("density", arrays)
    binned = CopulaMixture.of_arrays(bins, own) if kind is CopulaMixture else kind(bins, **own)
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
    return TableDensity(columns, Variables(about["members"], bins), binned, tuple(about["empty"]))


def _trees(
    about: Description, arrays: Arrays, density: TableDensity, classes: Any
) -> TreePredictor:
    forest, dtype = _forest(_under("forest", arrays)), PRECISIONS[about["precision"]]
    coupling = Coupling(arrays["coupling.variable"], _ragged("coupling.cells", arrays))
    expectation = expectation_of(forest, about["link"], density.binned, coupling, dtype)
    validation.check_trees(expectation, len(density.columns))
    # The first format shows its kept columns only by the default branches of their splits.
    with_defaults = forest.column[(forest.column != LEAF) & (forest.gap_goes != NO_DEFAULT)]
    low, high = about["bounds"]
    objective = Objective(
        about["aim"],
        tuple(check_share("A quantile", level) for level in about["quantiles"]),
        about["predicts_outcome"],
        (-np.inf if low is None else float(low), np.inf if high is None else float(high)),
        about["are_expectiles"],
        about["has_no_offset"],
        about["needs_offset"],
        about["offset_link"],
        float(about["intercept"]),
        float(about["power"]),
        about["is_monotone"],
    )
    return TreePredictor(
        density,
        classes,
        about["threshold"],
        expectation,
        SourceInfo(about["learning_rate"], about["score_scale"], about["fingerprint"]),
        objective=objective,
        kept=tuple(sorted(set(about.get("kept", with_defaults.tolist())))),
        refitted=tuple(about["refit"]),
    )


def _correction(about: Description, arrays: Arrays) -> Correction:
    boosters = tuple(
        Booster(_forest(_under(str(number), arrays)), link, bool(is_stacked))
        for number, (link, is_stacked) in enumerate(about["boosters"])
    )
    required, allowed = np.array([about["required"], about["allowed"]], dtype=bool)
    return Correction(required, allowed, boosters, tuple(map(float, about["weights"])))


def _calibration(about: Description, arrays: Arrays, n_variables: int) -> Calibration | None:
    """An older file lacks the last six parts, and gets values for them that change nothing."""
    if about["noise"] is None:
        return None
    own = _under("calibration", arrays)
    outages = own.get("outages", np.zeros((0, n_variables))) > 0
    return Calibration(
        float(about["noise"]),
        own["n_gaps"],
        own["scores"],
        own.get("excess", np.zeros(n_variables)),
        outages,
        own.get("outage_scores", own["scores"][:0]),
        own.get("joint_excess", np.zeros(len(outages))),
        ErrorScale(**_under("error_scale", own)),
        about.get("had_offsets"),
    )


def _forest(arrays: Arrays) -> Forest:
    plain = {name: array for name, array in arrays.items() if not name.startswith("edges")}
    return Forest(**plain, edges=_ragged("edges", arrays))


def _ragged(name: str, arrays: Arrays) -> Ragged:
    return Ragged(arrays[name], arrays[f"{name}.starts"])


def _under(part: str, arrays: Arrays) -> dict[str, Floats]:
    """The arrays of one part, by the rest of their paths."""
    prefix = f"{part}."
    return {name[len(prefix) :]: own for name, own in arrays.items() if name.startswith(prefix)}


def _name(stored: Any) -> Any:
    """A name of several levels is a tuple, which JSON turns into a list."""
    return tuple(stored) if isinstance(stored, list) else stored
