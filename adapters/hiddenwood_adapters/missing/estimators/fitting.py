"""Training a copy of a user's estimator, with the weights and validation rows that it needs."""

import copy
import inspect
from typing import Any

import numpy as np
import sklearn
from sklearn.base import clone, is_classifier
from sklearn.pipeline import Pipeline

from hiddenwood.arrays import Floats, Ints
from hiddenwood.missing.selection import hold_out
from hiddenwood_adapters.missing.forests.source_model import is_frozen, library_of, split_pipeline
from hiddenwood_adapters.missing.frames.frame import Frame

_VALIDATION_SHARE = 0.1  # of the rows, as scikit-learn's own boosters take
# By library, the options that make a booster stop early, and so need an `eval_set`.
_STOPPING = {
    "xgboost": ("early_stopping_rounds", "callbacks"),
    "lightgbm": (
        "early_stopping_round",
        "early_stopping_rounds",
        "early_stopping",
        "n_iter_no_change",
    ),
    "catboost": ("early_stopping_rounds", "od_type", "od_wait", "use_best_model"),
}
# By library, the option of `fit` for the weights of those rows.
_VALIDATION_WEIGHTS = {"xgboost": "sample_weight_eval_set", "lightgbm": "eval_sample_weight"}


def cloned(estimator: Any) -> Any:
    """An unfitted copy."""
    try:
        return clone(estimator)
    except RuntimeError:  # CatBoost copies the lists among its options, which `clone` forbids.
        return copy.deepcopy(estimator)


def fitted(
    estimator: Any,
    X: Any,
    y: Any,
    weights: Floats | None,
    rng: np.random.Generator,
    n_copies: int = 1,
) -> Any:
    """The estimator itself, trained. X may hold each row `n_copies` times in succession."""
    last = split_pipeline(estimator)[1]
    stopping_options = _STOPPING.get(library_of(last) or "", ())
    stops_early = any(last.get_params().get(name) for name in stopping_options)
    # The weights are addressed to the last step by its name, which routing does not allow.
    routing = sklearn.get_config()["enable_metadata_routing"] and weights is None
    with sklearn.config_context(enable_metadata_routing=routing):
        if stops_early and not is_frozen(estimator):
            return _with_validation(estimator, X, y, weights, _split(y, last, n_copies, rng))
        prefix, step = "", estimator
        while isinstance(step, Pipeline):
            name, step = step.steps[-1]
            prefix += f"{name}__"
        options = {} if weights is None else {f"{prefix}sample_weight": weights}
        return estimator.fit(X, y, **options)


def _split(y: Any, last: Any, n_copies: int, rng: np.random.Generator) -> tuple[Ints, Ints]:
    """Rows to train on, with every class, and rows to stop by. A row's copies stay together."""
    labels = np.asarray(y)[::n_copies]
    _, held = hold_out(len(labels), _VALIDATION_SHARE, rng, labels if is_classifier(last) else None)
    is_held = np.isin(np.arange(len(y)) // n_copies, held)
    return np.flatnonzero(~is_held), np.flatnonzero(is_held)


def _with_validation(
    estimator: Any, X: Any, y: Any, weights: Floats | None, split: tuple[Ints, Ints]
) -> Any:
    """A pipeline cannot transform a booster's `eval_set`, so its steps are fitted one by one."""
    (train, held), y = split, np.asarray(y)
    X_train, X_held = Frame(X).take(train).native, Frame(X).take(held).native
    steps, booster = split_pipeline(estimator)
    for step in steps:
        X_train, X_held = step.fit_transform(X_train, y[train]), step.transform(X_held)
    options: dict[str, Any] = {"eval_set": [(X_held, y[held])]}
    if "eval_X" in inspect.signature(booster.fit).parameters:  # LightGBM's name from 4.7 on
        options = {"eval_X": (X_held,), "eval_y": (y[held],)}
    if (library := library_of(booster)) == "xgboost":
        options["verbose"] = False
    if weights is not None:
        options["sample_weight"] = weights[train]
        if library in _VALIDATION_WEIGHTS:
            options[_VALIDATION_WEIGHTS[library]] = [weights[held]]
    booster.fit(X_train, y[train], **options)
    return estimator
