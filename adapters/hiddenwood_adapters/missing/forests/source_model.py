"""The user's model, taken apart, and the importer for its library.

An importer is a module `from_<library>.py` with two functions. `interface(estimator)` says how to
call any estimator of that library, and `import_model(estimator)` reads its trees. A library with
files of its own also has `load_file(content)`.
"""

import copy
import os
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from importlib import import_module
from numbers import Real
from types import ModuleType
from typing import Any

import numpy as np

from hiddenwood.errors import HiddenwoodError, InputError
from hiddenwood.missing.expected.forest import Forest
from hiddenwood_adapters.files.source import MIB, Source, naming, opened
from hiddenwood_adapters.missing.forests import objectives
from hiddenwood_adapters.missing.forests.imported import ImportedModel, cannot_import
from hiddenwood_adapters.missing.forests.interface import Categories, Interface, by_convention

# In this order, since the others' wrappers derive from scikit-learn's classes.
_LIBRARIES = ("xgboost", "lightgbm", "catboost", "sklearn")
MAX_BYTES = 256 * MIB  # XGBoost takes ten times that to parse its JSON


@dataclass(frozen=True)
class SourceModel:
    """A model as the user gave it: some transformers, and then an estimator."""

    model: Any  # the whole
    steps: list[Any]  # the transformers, with nested pipelines flattened
    estimator: Any
    interface: Interface  # of the estimator
    # What `with_column_roles` finds out from a table, by the place of a column in it:
    codes: Categories = field(default_factory=dict)  # without steps, the categories that it codes
    unused: Sequence[int] = ()  # the columns that it never looks at

    @property
    def name(self) -> str:
        return type(self.model).__name__


def unwrap(model: Any, missing: float | None = None) -> SourceModel:
    """Any fitted model, or a booster's file. `missing` is XGBoost's option of that name."""
    whole = load_model_file(model) if isinstance(model, str | os.PathLike) else model
    steps, estimator = split_pipeline(whole)
    _check_fitted(estimator)
    library = library_of(estimator)
    read = by_convention if library is None else _importer(library).interface
    interface = read(estimator)
    objective = _objective_inside(estimator) or interface.objective
    if interface.classes is not None:  # The offset of a class is on the scale of its log-odds.
        has_odds = len(interface.classes) == 2 and (
            interface.is_bare or hasattr(whole, "predict_proba")
        )
        objective = replace(objective, offset_link="sigmoid" if has_odds else None)
    if interface.class_weights is not None:
        objective = replace(objective, trained_for="class weights")
    interface = replace(interface, objective=objective)
    if missing is not None:
        if library != "xgboost" or steps or not isinstance(missing, Real):
            raise InputError(
                "missing is the number that marked missing values in training an XGBoost model. "
                f"Got {missing!r:.40} for a {type(whole).__name__}."
            )
        interface = replace(interface, gap_marker=None if np.isnan(missing) else float(missing))
    return SourceModel(whole, steps, estimator, interface)


def _objective_inside(model: Any) -> objectives.Objective | None:
    """For one of scikit-learn's meta-estimators, that of the models which it predicts with."""
    if derives_from(model, "TransformedTargetRegressor"):
        inner, bounds = unwrap(model.regressor_).interface.objective, objectives.MEAN.bounds
        if isinstance(model.inverse_func, np.ufunc):
            with np.errstate(all="ignore"):
                low, high = model.inverse_func(inner.bounds).tolist()
            bounds = (low, high) if low < high else bounds
        # The transform biases the predictions, as an offset would.
        return replace(inner, bounds=bounds, has_no_offset=False, offset_link=None, power=0.0)
    if derives_from(model, "_BaseStacking"):
        members = [model.final_estimator_]
    elif derives_from(model, "BaseBagging"):
        members = model.estimators_[:1]
    elif derives_from(model, "_BaseVoting") or derives_from(model, "_MultiOutputEstimator"):
        members = model.estimators_
    elif derives_from(model, "RFE"):
        members = [model.estimator_]
    else:
        return None
    inside = (unwrap(member).interface.objective for member in members)
    return objectives.shared_by([replace(each, intercept=0.0) for each in inside])


def import_trees(model: SourceModel) -> ImportedModel:
    """The estimator's trees, or else `NotImportable`."""
    name = type(model.estimator).__name__
    if (library := library_of(model.estimator)) is None:
        raise cannot_import(f"a {name}: it is no tree model of {', '.join(_LIBRARIES)}")
    imported: ImportedModel = _importer(library).import_model(model.estimator)
    if not imported.trees:
        raise cannot_import(f"a {name} that has no trees")
    return imported


def split_pipeline(model: Any) -> tuple[list[Any], Any]:
    """A model's transformers, and the final estimator."""
    steps: list[Any] = []
    while (inner := _inside(model)) is not None:
        if derives_from(model, "Pipeline"):
            steps += [step for _, step in model.steps[:-1] if step not in (None, "passthrough")]
        model = inner
    return steps, model


def with_leaves(source: Any, forest: Forest, fingerprint: str) -> Any:
    """A copy of `source` whose leaves are those of `forest`, which was imported from it."""
    unwrapped = unwrap(source)
    imported = import_trees(unwrapped)
    if imported.fingerprint() != fingerprint:
        raise InputError(
            "This is not the source model, or it was trained again: its splits differ."
        )
    parts = np.split(forest.values, forest.leaf_starts[1:-1])
    leaves = [part / tree.scale for part, tree in zip(parts, imported.trees, strict=True)]
    return _rewrapped(unwrapped.model, imported.with_leaves(leaves))


def _rewrapped(model: Any, trees: Any) -> Any:
    """A copy of `model`, with `trees` in place of the tree model inside it."""
    if derives_from(model, "Pipeline"):
        *steps, (name, last) = model.steps
        changed = copy.copy(model)
        changed.steps = [*copy.deepcopy(steps), (name, _rewrapped(last, trees))]
        return changed
    inner = _inside(model)
    return trees if inner is None else _rewrapped(inner, trees)


def load_model_file(source: Source) -> Any:
    """The model in a file that XGBoost, LightGBM or CatBoost saved in its own format."""
    with naming(source):
        with opened(source, MAX_BYTES) as stream:
            content = stream.read()
        if content.startswith(b"CBM1") or b'"features_info"' in content[:200_000]:
            library = "catboost"
        elif content.startswith((b"tree\n", b"tree\r\n")):
            library = "lightgbm"
        elif content.lstrip().startswith(b"{") and b"learner" in content[:2000]:
            library = "xgboost"
        else:
            raise InputError(
                "this is not a model file of XGBoost (JSON or UBJ), LightGBM (text) or CatBoost. "
                "A pickle is never opened, since it can run code: load it yourself, and pass the "
                "model to hiddenwood.expect."
            )
        try:
            return _importer(library).load_file(content)
        except HiddenwoodError:
            raise
        except Exception as error:  # each library has errors of its own
            reason = str(error).partition("\n")[0][:200]
            raise InputError(f"{library} cannot read this model: {reason}") from error


def library_of(model: Any) -> str | None:
    """The first of `_LIBRARIES` that the model's class derives from."""
    packages = {kind.__module__.partition(".")[0] for kind in type(model).__mro__}
    return next((each for each in _LIBRARIES if each in packages), None)


def _importer(library: str) -> ModuleType:
    return import_module(f"hiddenwood_adapters.missing.forests.from_{library}")


def is_frozen(model: Any) -> bool:
    return derives_from(model, "FrozenEstimator")


def derives_from(model: Any, name: str) -> bool:
    """As `isinstance`, by the name of a class, which spares the import of its library."""
    return any(kind.__name__ == name for kind in type(model).__mro__)


def _inside(model: Any) -> Any:
    """The model that a pipeline, a frozen estimator or a parameter search predicts with."""
    if derives_from(model, "Pipeline"):
        return model.steps[-1][1]
    if is_frozen(model):
        return model.estimator
    return getattr(model, "best_estimator_", None) if derives_from(model, "BaseSearchCV") else None


def _check_fitted(model: Any) -> None:
    from sklearn.exceptions import NotFittedError
    from sklearn.utils.validation import check_is_fitted

    name = type(model).__name__
    # A class of the user's own need not mark that it is fitted, or have a `fit` at all. So it is
    # asked only if it inherits a `fit` from one of the libraries.
    is_marked = derives_from(model, "BaseEstimator") and any(
        kind.__module__.startswith(_LIBRARIES)
        for kind in type(model).__mro__
        if "fit" in vars(kind)
    )
    try:
        if library_of(model) == "catboost":
            fitted = model.is_fitted()
        else:
            fitted = not is_marked or check_is_fitted(model) is None
    except (NotFittedError, TypeError):
        fitted = False
    if not fitted:
        raise InputError(f"The {name} is not fitted. Fit it first.")
    if isinstance(model, type) or not callable(getattr(model, "predict", None)):
        raise InputError(f"Expected a fitted model with a predict method; got {model!r:.80}.")
