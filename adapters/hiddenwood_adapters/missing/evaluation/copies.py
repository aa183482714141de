"""A copy of the user's model that has not seen the rows on which it is to be scored."""

from typing import Any

import numpy as np
from sklearn.pipeline import Pipeline

from hiddenwood.errors import InputError
from hiddenwood_adapters.missing.estimators.fitting import cloned, fitted
from hiddenwood_adapters.missing.estimators.prefitted import Prefitted
from hiddenwood_adapters.missing.forests.calling import ModelFailure, calling
from hiddenwood_adapters.missing.forests.source_model import SourceModel, is_frozen, library_of

_ADVICE = "Give rows that it has not seen as test=, or --test."


def retrained(model: SourceModel, X: Any, y: Any, weights: Any, rng: np.random.Generator) -> Any:
    """Clones of the model's pipeline steps and estimator, fitted to `X` and `y`.

    A hyperparameter search is not repeated: its best estimator is cloned.
    """
    parts = [*model.steps, model.estimator]
    # A bare booster has no scikit-learn interface by which to clone it.
    if model.interface.is_bare or not all(map(_clones_untrained, parts)):
        raise InputError(
            f"The {model.name} may have been trained on the rows that would be held out, and no "
            f"copy of it can be trained without them. {_ADVICE}"
        )
    try:
        with calling(model.model):
            *steps, last = map(cloned, parts)
            # LightGBM stops early by a callback that is passed to `fit`, which a clone lacks. So
            # the clone is given the number of trees at which the original stopped.
            if library_of(last) == "lightgbm" and model.estimator.best_iteration_:
                last.set_params(n_estimators=model.estimator.best_iteration_)
            named = [(f"step{place}", step) for place, step in enumerate([*steps, last])]
            return fitted(Pipeline(named) if steps else last, X, y, weights, rng)
    except ModelFailure as error:
        raise InputError(
            f"A copy of the model could not be trained without the held-out rows. "
            f"{error.reason.rstrip('.')}. {_ADVICE}"
        ) from error


def _clones_untrained(estimator: Any) -> bool:
    """Whether a clone of it starts untrained, with all that is inside it."""
    if not (hasattr(estimator, "fit") and hasattr(estimator, "get_params")):
        return False
    inside = [estimator, *estimator.get_params().values()]
    return not any(is_frozen(each) or isinstance(each, Prefitted) for each in inside)
